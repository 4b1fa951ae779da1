-- One row per loaded PDF of `requested`: its extraction inputs other than text, and the key of its last extraction.
-- `pdf_sites` is the result of the query of that name.
with best_document as (
    select distinct on (sha256) sha256, status, is_ocr, is_garbled, title, author, created, language, loaded_at
    from documents
    semi join requested using (sha256)
    order by sha256, status not in ('ok', 'no_text'), is_ocr desc, loaded_at desc
),
sites as (
    select site, count(*) as site_size, site in (select host from stored.page_issuers) as has_site_pages
    from pdf_sites
    group by site
),
linked as (
    select
        sha256,
        list(distinct link_text order by link_text) filter (link_text is not null)[:20] as link_texts,
        arg_min(heading, (link_text, heading)) filter (link_text is not null) as link_heading
    from links semi join requested using (sha256)
    group by sha256
),
landing_pages as (
    select sha256, page_url, list({'name': name, 'value': value} order by position, corpus) as tags
    from page_tags semi join requested using (sha256)
    where is_landing_page
    group by sha256, page_url
),
tagged as (
    select sha256, arg_max(tags, (len(tags), page_url)) as tags from landing_pages group by sha256
),
last_extraction as (
    select sha256, arg_max(inputs_key, loaded_at) as last_key from stored.record_readings group by sha256
)
select best_document.*, site, directory, file_name, site_size, has_site_pages, link_texts, link_heading, tags, last_key
from best_document
left join pdf_sites using (sha256)
left join sites using (site)
left join linked using (sha256)
left join tagged using (sha256)
left join last_extraction using (sha256)
order by site, loaded_at, sha256
