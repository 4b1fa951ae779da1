-- One row per archive that the dumps in the bound table `dumps` cover.
select distinct archive_id
from stored.dump_archives
where dataset = $dataset and archive_id is not null and split_part(dump, '/', 1) in (select dump from dumps)
order by archive_id
