-- One row per location where a document in a format other than PDF was found. Such documents are not read.
--   corpus: the name that it was loaded under
--   format: word, powerpoint, excel, opendocument or epub; office if only the family is known
--   url: the address that was crawled; null for a file that was not in a WARC or ARC
--   captured_at: when it was crawled, in UTC
--   source: the present path or address of the file that holds it
--   member: the name inside a zip, WACZ or tar file
--   record_offset: where the WARC or ARC record starts in the file or member
select corpus, format, url, captured_at, source, member, record_offset
from stored.other_documents
join sources using (corpus, source_id)
