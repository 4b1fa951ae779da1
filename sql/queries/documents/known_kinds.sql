-- One row per readable PDF of `requested`. `kind` is null until the model $model_key has classified its latest text.
with extractions as (
    select distinct on (sha256) sha256, is_ocr, ocr_page_count
    from documents semi join requested using (sha256)
    where status in ('ok', 'no_text')
    order by sha256, is_ocr desc, loaded_at desc
),
cached as (
    select distinct on (sha256, is_ocr, ocr_page_count) * from stored.kinds where model_key = $model_key
)
select extractions.sha256, kind, chances
from extractions
left join cached on cached.sha256 = extractions.sha256 and cached.is_ocr = extractions.is_ocr
    and cached.ocr_page_count is not distinct from extractions.ocr_page_count
order by extractions.sha256
