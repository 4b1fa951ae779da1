-- One row per PDF of `pdfs` that opened: its text up to $length characters, and whether OCR supplied it.
with extractions as (
    select sha256, max(page_count) as page_count, coalesce(bool_or(is_ocr), false) as is_ocr
    from documents
    semi join pdfs using (sha256)
    group by sha256
)
select sha256, coalesce(left(text, $length), '') as text, page_count, is_ocr
from texts
join extractions using (sha256)
