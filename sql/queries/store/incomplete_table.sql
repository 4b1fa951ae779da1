-- No rows: the view of a table that has a missing or damaged batch. It keeps the columns, and raises an error.
select {columns}
from (values ('{table}')) as incomplete (name)
left join read_parquet({table_files}, hive_partitioning = false, union_by_name = true) as parts on true
where error('A batch of the table ' || incomplete.name || ' is missing or damaged. Run `archivesift check`.')
