-- One row per time that an archive returned a miss for a URI that it is known to hold. Its misses since it
-- last returned a memento (`trusted_until`) count as errors.
create table denials (
    archive_id varchar,
    trusted_until timestamp,
    caught_at timestamp
)
