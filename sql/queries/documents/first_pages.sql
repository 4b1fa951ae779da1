-- One row per PDF that opened: the fields that can contain its title or DOI.
with embedded as (
    select sha256, min(title) as title, min(concat_ws(' ', title, subject, keywords)) as metadata
    from documents
    group by sha256
),
addresses as (
    select sha256, regexp_replace(min(url), '%2f', '/', 'gi') as url from captures group by sha256
)
select sha256, title, heading, metadata, url, split_part(left(text, 6000), chr(12), 1) as first_page
from texts
join embedded using (sha256)
left join addresses using (sha256)
left join layouts using (sha256)
