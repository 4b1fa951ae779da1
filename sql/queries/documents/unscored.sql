-- One row per readable PDF of $corpus that $version has not scored since its latest extraction.
with scored as (
    select sha256, max(loaded_at) as classified_at
    from stored.classifications
    where collection = $collection and version = $version
    group by sha256
)
select sha256
from documents
left join scored using (sha256)
where corpus = $corpus and status in ('ok', 'no_text') and coalesce(classified_at < loaded_at, true)
