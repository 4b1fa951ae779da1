-- One row per evaluated router and archive: the requests that it sent there, and the holdings that it missed.
select
    name,
    version,
    dataset,
    archive_id,
    count(*) filter (ask) as requests,
    count(*) filter (ask and is_held) as hits,
    count(*) filter (not ask and is_held) as missed
from routing_predictions
group by all
order by name, version desc, dataset, missed desc
