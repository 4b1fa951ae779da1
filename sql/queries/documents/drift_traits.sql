-- One row per readable PDF of `corpora`, for at most $limit on each side of $since: the traits to test for drift.
with sampled_pdfs as (
    select sha256, min(loaded_at) > $since as is_new, bool_and(status = 'no_text') as lacks_text
    from documents semi join corpora using (corpus)
    where status in ('ok', 'no_text')
    group by sha256
    qualify row_number() over (partition by is_new order by sha256) <= $limit
)
select
    is_new,
    lacks_text::int as "lack of text",
    pgCount as "page count",
    avgNumWordsPerPage as "words a page",
    avgNumWordsPerLine as "words a line",
    symbolRatio as "share of symbols",
    ucaseRatio as "use of capitals",
    image_share as "share of images",
    (page_width > page_height)::int as "page orientation"
from sampled_pdfs
join structural_features using (sha256)
join layouts using (sha256)
