-- One row per PDF of `requested` that has readable text: its first five pages, and its last.
with paged as (
    select sha256, string_split(text, chr(12)) as pages
    from stored.texts
    semi join (select sha256, loaded_at from requested where status = 'ok' or is_ocr) as readable using (loaded_at, sha256)
)
select distinct on (sha256) sha256, pages[:5] as first_pages, pages[-1] as last_page, len(pages) as page_count
from paged
