-- One row per archive: its hit rate, error rate and latency over the last seven days.
select
    archive_id,
    count(*) as lookups,
    round(avg((outcome = 'hit')::int), 3) as hit_rate,
    round(avg((outcome = 'error')::int), 3) as error_rate,
    mode(reason) as most_frequent_failure,
    round(median(seconds), 3) as median_seconds,
    round(quantile_cont(seconds, 0.95), 3) as p95_seconds
from lookups
where looked_up_at > (select max(looked_up_at) - interval 7 days from lookups)
group by archive_id
order by lookups desc, archive_id
