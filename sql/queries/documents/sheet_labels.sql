-- One row per current label of $collection that came from a label sheet, and the name of that sheet.
select sha256, source
from labels
semi join (select * from stored.labels where sheet_key is not null) as rows using (collection, sha256, decided_at)
where collection = $collection
