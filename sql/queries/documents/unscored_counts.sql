-- One row per corpus that is not among $scored: its readable PDFs with no label, hold or score in $collection.
select corpus, count(*) as pdf_count
from documents
anti join (select sha256 from labels where collection = $collection) as labelled using (sha256)
anti join (select sha256 from holds where collection = $collection and is_standing) as held using (sha256)
anti join (select sha256 from documents where list_contains($scored::varchar[], corpus)) as scored using (sha256)
where status in ('ok', 'no_text')
group by corpus
order by corpus
