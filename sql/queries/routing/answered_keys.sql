-- One row per URI key that the bound table `dumps` has an answer for, and per failed lookup in those dumps.
select uri_key, null as file_name
from stored.dump_uris
where dataset = $dataset and split_part(dump, '/', 1) in (select dump from dumps)
union
select uri_key, if(uri_key is null, file_name, null)
from stored.dump_failures
where dataset = $dataset and split_part(dump, '/', 1) in (select dump from dumps)
