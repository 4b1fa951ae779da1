-- One row per PDF of the corpus that $mode (new, retry, ocr or full_ocr) selects for extraction, with the best capture
-- to fetch, in storage order. The bytes of a revisit can be in another corpus.
with pending as (
    select sha256
    from (select distinct sha256 from stored.captures where corpus = $corpus) as captured
    left join (select * from documents where corpus = $corpus) as extracted using (sha256)
    where case $mode
        when 'new' then status is null
        when 'retry' then status in ('too_large', 'timed_out', 'damaged') or starts_with(problem, 'OCR failed')
        when 'ocr' then if(is_ocr, ocr_page_count is null, status = 'no_text')
        when 'full_ocr' then if(is_ocr, ocr_page_count is null, status = 'no_text')
            or (status = 'ok' and ocr_page_count < page_count and page_count <= $max_ocr_pages)
    end
),
best as (
    select distinct on (sha256) *
    from stored.captures
    semi join pending using (sha256)
    where not is_revisit
    order by sha256, is_truncated, loaded_at desc, source_id, ordinal
)
select sha256, best.size_bytes, source, route, record_offset, skip_bytes, is_truncated
from best
join sources using (source_id)
order by source, ordinal
