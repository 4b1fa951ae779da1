-- One row per lookup that the aggregator or a probe sent to an archive.
--   dataset: the dataset that the traffic feeds
--   uri_r: the URI, as it was sent
--   archive_id: the archive
--   outcome: hit, miss or error; a miss becomes an error if the archive was denying URIs that it holds
--   reason: why it is an error, or why a hit's TimeMap is incomplete
--   looked_up_at: when the answer or the failure came
--   seconds: the archive's response time, without the wait for the rate limiter
--   sampling_rate: the probability that this lookup was made: 1, or the exploration rate for a skipped archive
--   purpose: routed, explored, everyone (no router was used), repoll, check or probe
--   name: the router that picked or skipped the archive
--   version: that router's version
--   memento_count: mementos in the answer
--   first_datetime: the earliest of them
--   last_datetime: the latest of them
with with_denials as (
    select attempt.*, coalesce(outcome = 'miss' and looked_up_at > denial.trusted_until, false) as is_denial
    from stored.attempts as attempt
    asof left join stored.denials as denial
        on attempt.archive_id = denial.archive_id and attempt.looked_up_at <= denial.caught_at
    where outcome <> 'held_back'
)
select
    dataset,
    uri_r,
    archive_id,
    case when is_denial then 'error' else outcome end as outcome,
    case when is_denial then 'denies_known_uris' else reason end as reason,
    looked_up_at,
    seconds,
    sampling_rate,
    purpose,
    name,
    version,
    memento_count,
    first_datetime,
    last_datetime
from with_denials
