-- One row per router version in the aggregator's last seven days of traffic: the share of held
-- (URI, archive) pairs that it picked, estimated from the URIs for which the skipped archives were asked too.
--   dataset: the dataset that the traffic feeds
--   name: the router
--   version: its version
--   recall: found / (found + missed); null until a URI has been explored
--   low: lower end of the 95% interval
--   high: upper end of the 95% interval
--   found: hits at the archives that it picked, counted
--   missed: hits at the archives that it skipped, estimated
--   explored_uris: URIs for which a skipped archive answered
--   unanswered_share: share of exploring lookups that failed or were rate-limited
--   last_lookup_at: the latest lookup that counts
select dataset, name, version, recall, low, high, found, missed, explored_uris, unanswered_share, last_lookup_at
from recall_estimates
where version is not null
