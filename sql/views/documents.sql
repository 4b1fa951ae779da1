-- One row per corpus and distinct PDF.
--   corpus: the name that the PDF was loaded under
--   sha256: the hash of its bytes, which is its identity
--   status: ok, no_text, locked, truncated, damaged, too_large or timed_out; only the first two can be scored
--   problem: why the status is not ok
--   size_bytes: its size; for a PDF over the size limit, the part that was read
--   page_count: its pages, if it opened
--   is_garbled: whether its own text is nonsense from a broken font map
--   is_ocr: whether Tesseract has read it
--   title: from the PDF's metadata, as it stands there
--   author: from the PDF's metadata
--   subject: from the PDF's metadata
--   keywords: from the PDF's metadata
--   creator: the program that it was written in
--   producer: the program that made the PDF
--   created: its creation date, as precise as the metadata gives it: 2004, 2004-05 or 2004-05-17
--   loaded_at: when it was read; PDFs that share this time lie together on disk
--   language: the language of most of its text, as an ISO 639-1 code such as en; null if the text does not show one
--   ocr_page_count: the pages that Tesseract has read; null if none, or if a release before 0.3 read them, in one orientation
--   is_fully_read: whether its status is ok and, if it is a scan, Tesseract has read every page legibly
select
    corpus, sha256, status, problem, size_bytes, page_count, is_garbled, is_ocr,
    title, author, subject, keywords, creator, producer, created, loaded_at, language, ocr_page_count,
    status = 'ok' and (is_ocr is not true or ocr_page_count is not distinct from page_count) as is_fully_read
from stored.documents
semi join (
    select corpus, sha256, max(loaded_at) as loaded_at from stored.documents group by corpus, sha256
) as latest using (corpus, sha256, loaded_at)
left join (
    select corpus, sha256, arg_max_null(language, loaded_at) as language from stored.languages group by corpus, sha256
) as detected using (corpus, sha256)
