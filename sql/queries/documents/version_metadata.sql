-- One row per PDF of `pdfs`: its URL or path, the title and date in its metadata, and its first capture.
with locations as (
    select
        sha256,
        coalesce(min(url), min(concat_ws('/', source, member))) as location,
        min(captured_at) as captured_at
    from captures
    semi join pdfs using (sha256)
    group by sha256
),
dated as (
    select sha256, max(title) as title, max(created) as created
    from documents
    semi join pdfs using (sha256)
    group by sha256
)
select sha256, location, title, created, captured_at
from pdfs
left join locations using (sha256)
left join dated using (sha256)
