-- One row per corpus that is held from $collection, with the PDFs that were since released from its hold.
with latest as (
    select distinct on (corpus) corpus, is_held, reason, note, decided_by, source, loaded_at
    from stored.holds
    where collection = $collection and sha256 is null
    order by corpus, loaded_at desc
)
select
    corpus, reason, note, decided_by as held_by, source, loaded_at as held_at,
    coalesce(
        (
            select list(releases.sha256)
            from stored.holds as releases
            where releases.collection = $collection
                and releases.corpus = latest.corpus
                and releases.loaded_at > latest.loaded_at
        ),
        []
    ) as released
from latest
where is_held
order by corpus
