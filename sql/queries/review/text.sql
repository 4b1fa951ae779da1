-- At most one row: the text that the view `texts` has for $sha256. The view would first group every PDF.
select text
from (select * from stored.texts where sha256 = $sha256)
join (select * from stored.documents where sha256 = $sha256 and status in ('ok', 'no_text'))
    using (sha256, loaded_at, corpus)
order by is_ocr desc, loaded_at desc, corpus desc
limit 1
