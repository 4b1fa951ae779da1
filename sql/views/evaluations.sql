-- One row per model version, data, method and measure: the latest score.
--   name: the model's name
--   version: the model's version
--   dataset: the data that was scored
--   method: the model's method, or a baseline scored beside it
--   metric: what was measured
--   value: the score
--   low: the lower end of its 95% interval, where one was computed
--   high: the upper end of that interval
--   evaluated_at: when it was measured (UTC)
select name, version, dataset, method, metric, value, low, high, loaded_at as evaluated_at
from stored.evaluations
qualify loaded_at = max(loaded_at) over (partition by name, version, dataset, method, metric)
