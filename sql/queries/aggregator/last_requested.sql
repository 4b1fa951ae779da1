-- One row per URI in a dataset's lookups, with the time of the last client request for it.
-- That time is null if only re-polls and health checks remain, or only the URI itself.
select uri_r, max(looked_up_at) filter (purpose not in ('repoll', 'check')) as requested_at
from (
    select uri_r, purpose, looked_up_at from stored.attempts where dataset = $dataset
    union all
    select uri_r, null, null from stored.dump_uris where dataset = $dataset and dump is null
)
group by all
