-- One row per URI of `requested` and dataset that has stored its features.
select * exclude (dataset, loaded_at)
from requested
join stored.uri_features using (uri_r)
where list_contains($datasets, dataset)
