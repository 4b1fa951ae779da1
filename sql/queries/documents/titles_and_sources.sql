-- One row per PDF of `pdfs`: its title candidates, and its URL or path in $corpus or, if that is null, in any corpus.
with located as (
    select sha256, coalesce(min(url), min(concat_ws('/', source, member))) as source
    from captures semi join pdfs using (sha256)
    where corpus = coalesce($corpus, corpus)
    group by sha256
),
titled as (
    select sha256, min(title) as title from documents semi join pdfs using (sha256) group by sha256
)
select sha256, source, title, heading
from pdfs
left join located using (sha256)
left join titled using (sha256)
left join layouts using (sha256)
