-- One row per readable, labelled PDF of $collection: the inputs that can change between two training runs.
-- Manifests store a hash of these rows, so the OCR page count shares a column instead of adding one.
select sha256, in_scope, coalesce(max(ocr_page_count)::varchar, bool_or(is_ocr)::varchar) as is_ocr
from labels
join documents using (sha256)
where collection = $collection and status in ('ok', 'no_text')
group by sha256, in_scope
order by sha256
