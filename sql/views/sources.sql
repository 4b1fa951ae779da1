-- One row per corpus and file that was searched for PDFs.
--   corpus: the name that it was loaded under
--   source_id: an id that is stable when it moves or changes
--   source: its present path or address; a relative path lies inside the workspace
--   size_bytes: its size when last searched
--   stamp: its modification time or ETag then; null if it could not be read
select corpus, source_id, unnest(arg_max({'source': source, 'size_bytes': size_bytes, 'stamp': stamp}, loaded_at))
from stored.sources
group by corpus, source_id
