-- One row per row of a label sheet that was rejected when the sheet was last loaded, with its cells.
-- `pdf` is the PDF that it matched, and `is_conflict` says that it contradicts the review page.
create table unapplied_labels (
    collection varchar,
    source varchar,
    tab varchar,
    line bigint,
    reason varchar,
    content varchar,
    sha256 varchar,
    url varchar,
    file varchar,
    label varchar,
    note varchar,
    pdf varchar,
    is_conflict boolean,
    in_scope boolean,
    decided_by varchar,
    site varchar,
    is_random boolean
)
