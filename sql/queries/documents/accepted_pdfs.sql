-- One row per PDF that people accepted for $collection, or that its model accepts and nobody labelled.
select sha256
from (select sha256, in_scope from labels where collection = $collection) as label
full join (select sha256, in_scope from classifications where collection = $collection) as score using (sha256)
where coalesce(label.in_scope, score.in_scope)
