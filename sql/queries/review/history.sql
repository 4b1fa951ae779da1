-- One row per decision on a PDF of $collection, with the fields of `Decision`.
select
    sha256,
    case in_scope when true then 'in' when false then 'out' else 'withdrawn' end as verdict,
    coalesce(decided_by, '') as decided_by,
    decided_at,
    coalesce(source, '') as source,
    coalesce(note, '') as note,
    case
        when decided_at in (select undone_at from stored.undone_uploads where collection = $collection) then 'undo'
        else 'chosen'
    end as route
from label_history
where collection = $collection
