-- One row per corpus and status: its number of PDFs.
select corpus, status, count(*) as pdf_count
from documents
group by corpus, status
order by corpus, pdf_count desc
