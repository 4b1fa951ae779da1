-- One row per dataset, URI and archive that a dump or a lookup names, by the newest poll.
-- `outcomes` adds the misses that dumps only imply.
--   dataset: the dataset
--   uri_r: the URI, as given
--   archive_id: the archive
--   is_held: whether the archive has a memento
--   memento_count: how many; null if the dump does not say
--   first_datetime: the earliest of them
--   last_datetime: the latest of them
--   polled_at: when the archive was asked, or the time of loading if the dump gives no date
--   weight: how many lookups this one represents: 1, unless the aggregator made it as a random sample
with observations as (
    select
        dataset, uri_r, archive_id, is_held, memento_count, first_datetime, last_datetime,
        coalesce(polled_at, loaded_at) as polled_at, 1::double as weight, loaded_at
    from stored.dump_answers
    union all
    select
        dataset, uri_r, archive_id, outcome = 'hit', memento_count, first_datetime, last_datetime,
        looked_up_at, 1 / sampling_rate, looked_up_at
    from lookups
    where outcome in ('hit', 'miss')
),
newest as not materialized (
    select * from observations
    qualify row_number() over (
        partition by dataset, uri_r, archive_id
        order by polled_at desc, loaded_at desc, is_held desc, memento_count desc, first_datetime
    ) = 1
),
-- A later poll that covers the archive and does not name it is a miss. The rows of one table may be
-- dated archive by archive, so they do not supersede each other.
superseded as (
    select dataset, uri_r, archive_id, max(coalesce(poll.polled_at, poll.loaded_at)) as missed_at
    from newest
    join stored.dump_polls as poll using (dataset, uri_r)
    join coverage using (dataset, dump)
    where (is_complete or poll.loaded_at <> newest.loaded_at)
        and (coalesce(poll.polled_at, poll.loaded_at), poll.loaded_at) > (newest.polled_at, newest.loaded_at)
        and list_contains(case when is_complete then archive_ids else hits_only_ids end, archive_id)
    group by all
)
select
    dataset,
    uri_r,
    archive_id,
    is_held and missed_at is null as is_held,
    case when missed_at is null then memento_count else 0 end as memento_count,
    case when missed_at is null then first_datetime end as first_datetime,
    case when missed_at is null then last_datetime end as last_datetime,
    coalesce(missed_at, polled_at) as polled_at,
    case when missed_at is null then weight else 1 end as weight
from newest
left join superseded using (dataset, uri_r, archive_id)
