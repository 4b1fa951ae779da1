-- One row per file or record of $corpus that its load rejected.
select distinct source, position, reason, content
from rejects
where source in (select source from stored.sources where corpus = $corpus)
order by source, position
