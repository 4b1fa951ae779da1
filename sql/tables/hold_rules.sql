-- One row each time that a row of a hold sheet is loaded, or withdrawn by a release, with the names in its cells.
create table hold_rules (
    collection varchar,
    sha256 varchar,
    url varchar,
    file varchar,
    hyperlink varchar,
    doi varchar,
    title varchar,
    is_held boolean,
    reason varchar,
    note varchar,
    decided_by varchar,
    source varchar,
    line bigint,
    content varchar
)
