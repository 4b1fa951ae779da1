-- One row per readable PDF without a label for $collection: the $limit lowest hashes, a random sample.
select distinct sha256
from documents
where status in ('ok', 'no_text') and sha256 not in (select sha256 from labels where collection = $collection)
order by sha256
limit $limit
