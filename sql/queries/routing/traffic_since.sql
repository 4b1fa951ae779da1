-- One row: how many URIs the aggregator or a probe got an answer for after $since.
select count(distinct uri_r) as uris
from stored.attempts
where list_contains($datasets, dataset) and loaded_at > $since and outcome in ('hit', 'miss')
