-- One row per link of the latest file lookup that wrote each output.
--   dataset: the dataset that the lookup's traffic feeds
--   output_path: the file that the lookup wrote
--   row_number: the link's row in that file, from 1 and without the header
--   uri_r: the URI that was looked up
--   cited_in: the link's location in the input
--   cited_datetime: the cited date, if any
--   archived: yes, no, unlikely (archives were skipped) or unknown (an archive failed)
--   verification: verified, or why no capture was accepted; null if there is no capture
--   uri_m: the selected capture
--   memento_datetime: when it was captured
--   days_away: the whole days between the two dates
--   archives: the archives that list a capture, separated by spaces
--   looked_up_at: when the lookup ended
select
    dataset,
    output_path,
    row_number,
    uri_r,
    cited_in,
    cited_datetime,
    archived,
    verification,
    uri_m,
    memento_datetime,
    days_away,
    archives,
    looked_up_at
from stored.link_results
qualify looked_up_at = max(looked_up_at) over (partition by output_path)
