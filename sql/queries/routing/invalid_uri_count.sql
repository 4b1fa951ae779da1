-- One row: how many distinct URIs of a dataset's dumps were rejected for $reason. A batch has one `loaded_at`.
select count(distinct content)
from stored.rejects
where reason = $reason and loaded_at in (select loaded_at from stored.dump_files where dataset = $dataset)
