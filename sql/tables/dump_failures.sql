-- One row per saved response without an outcome, such as an error page. Its URI must not become a miss.
-- `uri_key` is null when only the file's name can tell which URI was asked for.
create table dump_failures (
    dataset varchar,
    dump varchar,
    file_name varchar,
    uri_key varchar
)
