-- One row per time that a file was searched for PDFs, or was found at a new path.
-- `damage` is the first error that the search found in the file: empty if there was none, null if not recorded.
create table sources (
    corpus varchar,
    source_id varchar,
    source varchar,
    size_bytes bigint,
    stamp varchar,
    damage varchar
)
