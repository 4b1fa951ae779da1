-- One row per collection that has a standing hold on the whole corpus $corpus.
select collection
from stored.holds
where corpus = $corpus and sha256 is null
group by collection
having arg_max(is_held, loaded_at)
order by collection
