-- One row per source of `sampled_sources` that has a PDF under 100 MB: the location of the first.
select distinct on (source_id) sha256, size_bytes, source, route, record_offset, skip_bytes, is_truncated
from stored.captures
join sampled_sources using (source_id)
where not is_revisit and size_bytes < 100e6
order by source_id, loaded_at desc, ordinal
