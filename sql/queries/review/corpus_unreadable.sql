-- One row per PDF of $corpus that could not be opened, with one of its locations.
select status, min(coalesce(url, concat_ws('/', source, member))) as location, problem
from documents
join captures using (corpus, sha256)
where corpus = $corpus and status not in ('ok', 'no_text')
group by sha256, status, problem
order by status, location
