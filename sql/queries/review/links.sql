-- One row per captured page of $corpora that links to the PDF $sha256, with its longest link text, longest first.
select distinct on (page_url) page_url, page_title, link_text, heading, context
from links
where sha256 = $sha256 and list_contains($corpora::varchar[], corpus)
order by length(link_text) desc nulls last, page_url
