-- One row per PDF of `requested` that a page links to: the link with the longest text.
select distinct on (sha256) sha256, page_url as linking_page, link_text
from links
semi join requested using (sha256)
order by sha256, length(link_text) desc nulls last, captured_at, page_url, link_text
