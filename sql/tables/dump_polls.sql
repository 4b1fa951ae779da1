-- One row per lookup of a URI in all the archives of a dump: those with no hit for it missed.
-- `is_complete` marks a complete response (a TimeMap, or "held nowhere"), as against one row of a table.
create table dump_polls (
    dataset varchar,
    dump varchar,
    uri_r varchar,
    polled_at timestamp,
    is_complete boolean
)
