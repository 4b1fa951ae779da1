-- One row per PDF with a signature: its current cluster, and whether it was extracted after that assignment.
with latest as (
    select sha256, arg_max(signature, loaded_at) as signature, max(loaded_at) as extracted_at
    from stored.signatures
    group by sha256
),
assigned as (
    select sha256, arg_max(cluster, loaded_at) as cluster, max(loaded_at) as assigned_at
    from stored.clusters
    group by sha256
)
select sha256, signature, cluster, coalesce(assigned_at < extracted_at, true) as is_new
from latest
left join assigned using (sha256)
order by sha256
