-- One row per row of a hold sheet that is in force for $collection. Those that give a reason come first, newest first.
with latest as (
    select distinct on (sha256, url, file, hyperlink, doi, title) *
    from stored.hold_rules
    where collection = $collection
    order by loaded_at desc, line
)
select sha256, url, file, hyperlink, doi, title, reason, note, decided_by, source, line, content, loaded_at
from latest
where is_held
order by reason = 'other', loaded_at desc, line
