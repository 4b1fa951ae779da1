-- One row per export of $collection, oldest first. Details that were not recorded are null.
with totals as (
    select loaded_at as exported_at, format, output, count(*) as pdfs
    from stored.exports
    where collection = $collection
    group by all
)
select
    row_number() over (order by exported_at) as number,
    exported_at, format, output, pdfs, options, by_people, left_out, exported_by,
    exported_at in (select exported_at from stored.withdrawn_exports where collection = $collection) as is_withdrawn
from totals
left join (from stored.export_details where collection = $collection) as details on details.loaded_at = exported_at
order by number
