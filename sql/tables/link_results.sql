-- One row per link of each file lookup. `looked_up_at` is the same in all rows of one run.
create table link_results (
    dataset varchar,
    output_path varchar,
    row_number bigint,
    uri_r varchar,
    cited_in varchar,
    cited_datetime timestamp,
    archived varchar,
    verification varchar,
    uri_m varchar,
    memento_datetime timestamp,
    days_away bigint,
    archives varchar,
    looked_up_at timestamp
)
