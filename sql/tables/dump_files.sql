-- One row per file that was loaded. `fingerprint` covers its content and the options that it was read with.
-- `damage` says why it loaded only in part. `partial_content` identifies the bytes of a text file whose last line
-- had no end, so that its rows can be replaced if it grows.
create table dump_files (
    dataset varchar,
    dump varchar,
    source varchar,
    fingerprint varchar,
    damage varchar,
    partial_content varchar
)
