-- One row per captured redirect. Both addresses are normalized for comparison,
-- and `link_key` is that of the links to the first.
create table redirects (
    corpus varchar,
    source_id varchar,
    address varchar,
    link_key uinteger,
    target varchar
)
