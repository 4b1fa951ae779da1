-- One row per waiting group of $collection whose latest sample is not released, and loaded PDF in that sample's
-- population. `is_accepted` is null until a person decides on that PDF itself, and false if it is held.
with latest as (
    select arg_max(sample_id, loaded_at) as sample_id
    from stored.group_samples
    where collection = $collection
    group by wait_group
),
decisions as (
    select sha256, in_scope
    from labels
    where collection = $collection and not starts_with(coalesce(source, ''), $whole_corpus)
)
select
    wait_group, sample_id, sha256, is_sampled,
    case when sha256 in (select sha256 from held) then false else in_scope end as is_accepted
from stored.group_samples
semi join latest using (sample_id)
anti join stored.group_releases using (sample_id)
semi join documents using (sha256)
left join decisions using (sha256)
order by sha256
