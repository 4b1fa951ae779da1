-- One row per waiting group of $collection and PDF that a release of that group covers.
select distinct wait_group, sha256
from stored.group_samples
semi join stored.group_releases using (sample_id)
where collection = $collection
