-- One row per PDF and citation or Dublin Core tag of a page that links to it.
--   corpus: the name that both were loaded under
--   sha256: the PDF
--   page_url: the page that has the tag
--   name: the tag's name in lower case, such as citation_title, dc.creator or dcterms.issued
--   value: its content
--   position: its index among the page's tags, counted from 1, which gives the order of authors
--   is_landing_page: whether the tags are about this PDF: the page's citation_pdf_url names it, or names no PDF of the corpus and the page links to no other
with linked as (
    select
        corpus, page_id, page_url, sha256, min(address) as address, bool_or(is_cited) as is_cited,
        min(abs(epoch(anchors.captured_at) - epoch(pdf_addresses.captured_at))) as seconds_apart
    from stored.anchors
    semi join (select corpus, page_id from stored.page_tags) as tagged using (corpus, page_id)
    join stored.pdf_addresses using (corpus, address)
    group by corpus, page_id, page_url, sha256
),
nearest as (
    select
        corpus, page_id, page_url, sha256,
        is_cited or min(address) over page = max(address) over page and not bool_or(is_cited) over page
            as is_landing_page
    from linked
    window page as (partition by corpus, page_id)
    qualify row_number() over (partition by corpus, sha256, page_url order by seconds_apart, page_id) = 1
)
select corpus, sha256, page_url, name, value, position, is_landing_page
from nearest
join stored.page_tags using (corpus, page_id)
