-- One row per number in the latest `routing study` of three datasets.
--   train: the dataset that the routers were trained on
--   calibrate: the dataset that set their thresholds
--   test: the dataset that they were scored on
--   exhibit: the table or figure, such as 'table 9', 'figure 5' or 'equal requests'
--   variant: the policy, learner, ranking or feature set
--   archive_id: the archive; null for a number that covers all of them
--   x: where on the exhibit's axis: a TPR, an FPR, a recall, a number of requests or a number of archives
--   y: the recall of a URI, in figure 6 only
--   metric: what was measured
--   value: the number
--   low: the lower end of its 95% interval by bootstrap over domains, where one was computed
--   high: the upper end of that interval
--   paper_value: the same number in Bornand, Balakireva and Van de Sompel (2016), where they give it
--   studied_at: when the study ran (UTC)
select
    train, calibrate, test, exhibit, variant, archive_id, x, y, metric, value, low, high, paper_value,
    loaded_at as studied_at
from stored.routing_study
