-- One row per capture of a loaded PDF: its URL, or else its path, and whether it opened.
select
    sha256,
    coalesce(url, concat_ws('/', source, member)) as location,
    status in ('ok', 'no_text') as is_opened
from captures
join documents using (corpus, sha256)
