-- One row per PDF of $corpus, by descending probability: its score by $version, which is null if it is unreadable.
with scored as (
    select distinct on (sha256) sha256, probability, in_scope, text_problem
    from stored.classifications
    where collection = $collection and version = $version
    order by sha256, loaded_at desc
)
select sha256, probability, in_scope, text_problem, status
from documents
left join scored using (sha256)
where corpus = $corpus
order by probability desc nulls last, sha256
