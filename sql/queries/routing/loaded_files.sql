-- One row per file that the dataset has loaded: its first load time, and the most common reject reason of its
-- latest load. A batch has one `loaded_at`. The source of an archive entry is the archive's, then "!" and its name.
with loads as (
    select fingerprint, dump, source, damage, partial_content, loaded_at, split_part(source, '!', 1) as file
    from stored.dump_files
    where dataset = $dataset
),
rejected as (
    select loaded_at, split_part(source, '!', 1) as file, mode(reason) as reason
    from stored.rejects
    semi join loads using (loaded_at)
    group by all
)
select
    fingerprint, arg_max(dump, loaded_at) as dump, arg_max_null(reason, loaded_at) as reason,
    arg_max_null(damage, loaded_at) as damage, max(partial_content) as partial_content, max(source) as source,
    min(loaded_at) as loaded_at
from loads
left join rejected using (loaded_at, file)
group by fingerprint
