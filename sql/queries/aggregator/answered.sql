-- One row per probed URI and archive that has answered a lookup of this dataset, or has refused the URI.
-- `is_held` is null if the archive has only refused it.
select uri_r, archive_id, arg_max(outcome = 'hit', looked_up_at) filter (outcome <> 'error') as is_held
from lookups
semi join probed_uris using (uri_r)
where dataset = $dataset and (outcome in ('hit', 'miss') or reason = 'refused_uri')
group by all
