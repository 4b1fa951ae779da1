-- One row per stored row of a table, leaving out the batches that a later one has replaced.
--
-- The listing stands first in the join, so it is taken first. A batch that is committed between the
-- two listings is then ignored, and the batches that it replaces still count: no row is doubled or lost.
-- A column that the table gained after a batch was written is null in that batch's rows.
with listing as materialized (
    select file, parse_filename(file) as name, parse_filename(parse_dirpath(file)) as batch
    from glob({all_files})
),
live as (
    select file
    from listing
    where name like '{table}.%.parquet' and batch || '.replaced' not in (select name from listing)
)
select {columns}
from live
join read_parquet({table_files}, filename = 'stored_in', hive_partitioning = false, union_by_name = true) as parts
    on parts.stored_in = live.file
