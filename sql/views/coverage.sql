-- One row per dump: the archives that it answers for. A dump says nothing about an archive that it never
-- names, except that one made of nothing but misses answers for all the archives of its dataset's dumps.
--   dataset: the dataset that the dump was loaded into
--   dump: identifies a table file, a tar or zip archive, or a directory of TimeMaps
--   archive_ids: the archives
--   hits_only_ids: those whose misses it does not list, so that an absent row is a miss
with dump_archive_pairs as (
    select dataset, dump, archive_id, bool_or(lists_misses) as lists_misses from stored.dump_archives group by all
),
dumps as (
    select
        dataset,
        dump,
        list(archive_id order by archive_id) filter (archive_id is not null) as archive_ids,
        list(archive_id order by archive_id) filter (archive_id is not null and not lists_misses) as hits_only_ids
    from dump_archive_pairs
    group by all
),
datasets as (
    select dataset, list(distinct archive_id order by archive_id) as all_ids
    from dump_archive_pairs
    where archive_id is not null
    group by all
)
select
    dataset,
    dump,
    coalesce(archive_ids, all_ids) as archive_ids,
    case when archive_ids is null then all_ids else hits_only_ids end as hits_only_ids
from dumps
join datasets using (dataset)
