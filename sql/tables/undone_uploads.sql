-- One row per upload of labels that was undone. `uploaded_at` is the `decided_at` of its labels, and
-- `undone_at` that of the labels which restored the previous ones.
create table undone_uploads (
    collection varchar,
    uploaded_at timestamp,
    undone_at timestamp,
    undone_by varchar
)
