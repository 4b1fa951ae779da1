-- One row per rejected input. Of a dump that was read again, the latest reading counts,
-- and a crawl's record is no longer listed once a later reading has found its PDF.
--   source: the file, or the member of an archive file
--   position: the line, or the byte offset in a crawl file; null for a whole file
--   reason: why it could not be used
--   content: the start of what was read there
--   loaded_at: when it was read (UTC)
with superseded as (
    select loaded_at, split_part(source, '!', 1) as file
    from stored.dump_files
    qualify loaded_at < max(loaded_at) over (partition by dataset, fingerprint)
),
recovered as (
    select source, record_offset, nullif(concat_ws(' ', member, url), '') as content, captures.loaded_at
    from stored.captures
    join stored.sources using (source_id)
    where not is_revisit and record_offset in (select position from stored.rejects)
)
select source, position, reason, content, loaded_at
from stored.rejects
anti join superseded on superseded.loaded_at = rejects.loaded_at and file = split_part(source, '!', 1)
anti join recovered
    on recovered.source = rejects.source
    and recovered.record_offset = rejects.position
    and recovered.content is not distinct from rejects.content
    and recovered.loaded_at > rejects.loaded_at
