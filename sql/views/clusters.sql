-- One row per distinct PDF, in any corpus: its group of near-duplicates.
--   sha256: the PDF
--   cluster: the hash of one of the group's first members; a PDF without near-duplicates has its own
with assigned as (
    select sha256, arg_max(cluster, loaded_at) as cluster from stored.clusters group by sha256
)
select sha256, coalesce(cluster, sha256) as cluster
from (select distinct sha256 from stored.documents) as loaded
left join assigned using (sha256)
