-- One row per link whose key is that of a PDF's address. A row without an address records that the page was parsed
-- for that key, and had no such link. `is_cited` marks the address that the page's citation_pdf_url gives.
create table anchors (
    corpus varchar,
    page_id bigint,
    link_key uinteger,
    page_url varchar,
    page_title varchar,
    captured_at timestamp,
    address varchar,
    link_text varchar,
    heading varchar,
    context varchar,
    is_cited boolean
)
