-- One row per corpus and scanned file that is at or under $path.
select corpus, source_id, source, size_bytes, damage
from sources
join (select source_id, arg_max(damage, loaded_at) as damage from stored.sources group by source_id) using (source_id)
where stamp is not null and (source = $path or starts_with(source, $path || '/'))
order by source, corpus
