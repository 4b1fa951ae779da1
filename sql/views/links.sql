-- One row per link from a captured HTML page to a PDF of the same corpus. Of a page that was captured several
-- times, the capture nearest in time to the PDF's counts.
--   corpus: the name that both were loaded under
--   sha256: the PDF
--   page_url: the page that links to it
--   page_title: that page's title
--   link_text: the words of the link, or else its image's alt text; null for an embedded or cited PDF
--   heading: the last heading before the link
--   context: the text around the link, from its paragraph, list item or table row
--   captured_at: when the page was crawled, in UTC
select distinct corpus, sha256, page_url, page_title, link_text, heading, context, anchors.captured_at
from stored.anchors
join stored.pdf_addresses using (corpus, address)
qualify rank() over (
    partition by corpus, sha256, page_url
    order by abs(epoch(anchors.captured_at) - epoch(pdf_addresses.captured_at)), page_id
) = 1
