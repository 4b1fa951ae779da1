-- One row per location where a PDF was found. `route` names the archive members and compression layers
-- that lead to it, `skip_bytes` is a record's distance from the start of its gzip member, and `ordinal`
-- counts the captures of one source in the order that is quickest to read.
create table captures (
    corpus varchar,
    source_id varchar,
    ordinal bigint,
    sha256 varchar,
    size_bytes bigint,
    member varchar,
    route varchar,
    record_offset bigint,
    skip_bytes bigint,
    url varchar,
    captured_at timestamp,
    record_id varchar,
    payload_digest varchar,
    is_truncated boolean,
    is_revisit boolean
)
