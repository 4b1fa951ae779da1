-- One row per dataset, URI and archive whose answer is known: what training reads.
-- An archive that failed or was not asked has no row.
--   dataset: the dataset
--   uri_r: the URI, as given
--   archive_id: the archive
--   is_held: whether the archive had a memento at the newest poll
--   polled_at: when the archive was asked, or the time of loading if the dump gives no date
--   weight: how many lookups this one represents: 1, unless the aggregator made it as a random sample
with polls as not materialized (
    select *, count(*) over (partition by dataset, uri_r) > 1 as is_repeated
    from (
        select dataset, uri_r, dump, is_complete, max(coalesce(polled_at, loaded_at)) as polled_at
        from stored.dump_polls
        group by all
    )
),
explicit_answers as (
    select dataset, uri_r, list(archive_id) as explicit_ids
    from (
        select dataset, uri_r, archive_id from stored.dump_answers
        union all
        select dataset, uri_r, archive_id from lookups where outcome in ('hit', 'miss')
    )
    group by all
),
-- Pairs outnumber URIs many times, and joining or grouping them would take gigabytes. So the archives
-- stay in lists until the last step, and only the pairs of URIs with several polls are grouped.
implied as not materialized (
    select dataset, uri_r, archive_id, polled_at, is_repeated
    from (
        select
            dataset, uri_r, polled_at, is_repeated, explicit_ids,
            unnest(case when is_complete then archive_ids else hits_only_ids end) as archive_id
        from polls
        left join explicit_answers using (dataset, uri_r)
        join coverage using (dataset, dump)
    )
    where not coalesce(list_contains(explicit_ids, archive_id), false)
)
select dataset, uri_r, archive_id, is_held, polled_at, weight from answers
union all
select dataset, uri_r, archive_id, false, polled_at, 1 from implied where not is_repeated
union all
select dataset, uri_r, archive_id, false, max(polled_at), 1 from implied where is_repeated group by all
