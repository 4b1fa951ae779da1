-- One row per lookup that the rate limiter held back. Those of which no request was sent are not in `lookups`.
--   dataset: the dataset that the traffic feeds
--   uri_r: the URI
--   archive_id: the archive
--   reason: rate_limit, quota, backing_off, or unlisted (the archive had left the list)
--   looked_up_at: when it was held back
--   purpose: as in `lookups`
select dataset, uri_r, archive_id, reason, looked_up_at, purpose
from stored.attempts
where reason in ('rate_limit', 'quota', 'backing_off', 'unlisted')
