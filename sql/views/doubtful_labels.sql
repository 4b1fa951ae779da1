-- One row per current label that the current model finds more likely wrong than right.
--   collection: the collection that it was judged for
--   sha256: the PDF
--   version: the model's version
--   in_scope: the label
--   probability: the probability that it is in scope, from folds that saw neither it nor its near-duplicates
--   doubt: the probability that those folds give to the other label
select collection, sha256, version, in_scope, probability, abs(in_scope::int - probability) as doubt
from stored.held_out_probabilities
semi join (select name as collection, version from models where is_current) as current using (collection, version)
join labels using (collection, sha256)
where abs(in_scope::int - probability) > 0.5
