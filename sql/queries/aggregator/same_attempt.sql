-- One row if this attempt has reached the warehouse. Its time, in microseconds, distinguishes it from retries.
select 1 as is_stored
from stored.attempts
where looked_up_at = $looked_up_at and dataset = $dataset and archive_id = $archive_id and uri_r = $uri_r
