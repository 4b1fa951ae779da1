-- One row per readable PDF of `requested`: every classifier input except the text.
with extractions as (
    select distinct on (sha256) * exclude (corpus, problem, loaded_at)
    from documents semi join requested using (sha256)
    where status in ('ok', 'no_text')
    order by sha256, is_ocr desc, loaded_at desc
),
urls as (
    select sha256, min(url) as url from captures semi join requested using (sha256) group by sha256
),
link_texts as (
    -- A PDF in a site's menu has a link on every page, so only a few distinct link texts are used.
    select sha256, array_to_string(min(anchor_text, 5), ' ') as link_text
    from (select distinct sha256, concat_ws(' ', link_text, page_title) as anchor_text from links semi join requested using (sha256))
    group by sha256
)
select *
from extractions
join clusters using (sha256)
join layouts using (sha256)
join structural_features using (sha256)
left join urls using (sha256)
left join link_texts using (sha256)
order by sha256
