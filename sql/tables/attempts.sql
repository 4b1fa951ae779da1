-- One row per lookup that the aggregator or a probe attempted. Those that the rate limiter blocked
-- have the outcome 'held_back': the `lookups` view omits them, and `live_recall` corrects for them.
create table attempts (
    dataset varchar,
    uri_r varchar,
    archive_id varchar,
    outcome varchar,
    reason varchar,
    looked_up_at timestamp,
    seconds double,
    sampling_rate double,
    purpose varchar,
    name varchar,
    version integer,
    memento_count bigint,
    first_datetime timestamp,
    last_datetime timestamp
)
