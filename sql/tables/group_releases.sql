-- One row per release of a waiting group. It covers the PDFs of `sample_id` in `group_samples`.
create table group_releases (
    collection varchar,
    sample_id varchar,
    released_by varchar
)
