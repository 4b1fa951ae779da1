-- One row per distinct PDF of $corpora, sorted by hash, with the columns that the review page displays or filters on.
with pdfs as (
    select distinct on (sha256)
        sha256, status, size_bytes, page_count, is_ocr, ocr_page_count, language, title as stated_title
    from documents
    where list_contains($corpora::varchar[], corpus)
    order by sha256, status = 'ok' desc, status = 'no_text' desc, ocr_page_count desc nulls last
),
locations as (
    select
        sha256,
        arg_min(url, coalesce(captured_at, 'infinity')) as url,
        min(concat_ws('/', source, member)) as source,
        coalesce(list_sort(list_distinct(list(host))), []) as sites,
        coalesce(list_sort(list_distinct(list(captured_at::date))), []) as capture_days
    from captures
    where list_contains($corpora::varchar[], corpus)
    group by sha256
)
select
    sha256, status, size_bytes, page_count, coalesce(is_ocr, false) as is_ocr, ocr_page_count, stated_title, heading,
    language, url, source, sites, capture_days, dense_rank() over (order by cluster) as cluster
from pdfs
left join locations using (sha256)
left join layouts using (sha256)
left join clusters using (sha256)
order by sha256
