-- One row per PDF of the corpus that was read since $since and did not open, with one URL or path that has it.
select min(coalesce(url, concat_ws('!', source, member))) as "PDF", status
from documents
join captures using (corpus, sha256)
where corpus = $corpus and loaded_at >= $since and status not in ('ok', 'no_text')
group by sha256, status
order by status, "PDF"
