-- One row per location where a PDF was found.
--   corpus: the name that it was loaded under
--   sha256: the PDF
--   source: the file's present path or address; a relative path lies inside the workspace
--   member: the name inside a zip, WACZ or tar file
--   record_offset: where the WARC or ARC record (or the gzip member that holds it) starts in the file or member
--   url: the address that was crawled; null for a PDF that was not in a WARC or ARC
--   host: that address's host, in lower case
--   captured_at: when it was crawled, in UTC
--   record_id: the WARC-Record-ID
--   is_revisit: whether this record only points at an earlier capture, which holds the bytes
select
    corpus, sha256, source, member, record_offset, url,
    nullif(lower(regexp_extract(url, '^[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#@]*@)?(\[[^\]]*\]|[^/?#:]*)', 1)), '') as host,
    captured_at, record_id, is_revisit
from stored.captures
join sources using (corpus, source_id)
