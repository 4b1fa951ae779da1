-- One row per rejected input.
create table rejects (
    source varchar,
    position bigint,
    reason varchar,
    content varchar
)
