-- One row per archive that a dump answers for, or one with no archive if the dump names none.
-- `lists_misses` is true if the dump lists this archive's misses or failures.
create table dump_archives (
    dataset varchar,
    dump varchar,
    archive_id varchar,
    lists_misses boolean
)
