-- One row per location where a document in a format other than PDF was found.
create table other_documents (
    corpus varchar,
    source_id varchar,
    member varchar,
    route varchar,
    record_offset bigint,
    skip_bytes bigint,
    url varchar,
    captured_at timestamp,
    format varchar
)
