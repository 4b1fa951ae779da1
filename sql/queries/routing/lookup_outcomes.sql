-- One row per known outcome of a dataset. A hash replaces the URI, whose text would take gigabytes here.
select hash(uri_r) as uri_hash, archive_id, is_held, weight::float as weight, polled_at
from outcomes
where dataset = $dataset
