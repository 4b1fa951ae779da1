-- One row per PDF in an export. `mapping` is set if the format folder used a shipped mapping.
create table exports (
    collection varchar,
    sha256 varchar,
    format varchar,
    output varchar,
    mapping varchar
)
