-- One row per PDF of `pdfs` and value that can tell its work from another: of its record, addresses and links.
with locations as (
    select sha256, url, coalesce(url, concat_ws('/', source, member)) as location
    from captures
    semi join pdfs using (sha256)
)
-- Each revision of a work has another creation date, so only the year of that date counts.
select sha256, field, if(origin = 'metadata: creation date', left(value, 4), value) as value
from record_values
semi join pdfs using (sha256)
where field in ('title', 'date', 'series', 'number', 'doi', 'isbn') and value is not null
union
select sha256, 'file_name', regexp_extract(location, '[^/]*$') from locations
union
select sha256, 'url_year', regexp_extract(url, '/((?:19|20)\d\d)/', 1) from locations where url is not null
union
select sha256, 'link_text', link_text from links semi join pdfs using (sha256) where link_text is not null
