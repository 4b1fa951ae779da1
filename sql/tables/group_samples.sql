-- One row per random sample of a waiting group and PDF that was in the group when the sample was drawn.
create table group_samples (
    collection varchar,
    wait_group varchar,
    sample_id varchar,
    sha256 varchar,
    is_sampled boolean
)
