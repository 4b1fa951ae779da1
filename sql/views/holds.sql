-- One row per PDF and hold that it ever had. An active hold keeps it out of every export of the collection.
-- A hold on a corpus has a row for each of its PDFs. Their copies elsewhere are found by each export.
--   collection: the collection that it is held from
--   sha256: the PDF
--   reason: already held, rights, personal data, superseded or other
--   note: what the person wrote
--   held_by: the person, where known
--   source: the sheet, the review page or the command line
--   corpus: the corpus, if the hold is on all of it
--   held_at: when the hold was set, in UTC
--   is_standing: whether it is in force, and has been neither lifted nor replaced
--   released_by: who lifted or replaced it, where known
--   released_at: when, in UTC
with events as (
    select collection, sha256, corpus, is_held, reason, note, decided_by, source, loaded_at
    from stored.holds
    where sha256 is not null
    union all
    select collection, member.sha256, corpus, is_held, reason, note, decided_by, source, loaded_at
    from (select * exclude (sha256) from stored.holds where sha256 is null) as corpus_holds
    join (select distinct corpus, sha256 from stored.documents) as member using (corpus)
),
with_next_event as (
    select *, lead(decided_by) over by_time as released_by, lead(loaded_at) over by_time as released_at
    from events
    window by_time as (partition by collection, sha256, corpus order by loaded_at)
)
select
    collection, sha256, reason, note, decided_by as held_by, source, corpus, loaded_at as held_at,
    released_at is null as is_standing, released_by, released_at
from with_next_event
where is_held
