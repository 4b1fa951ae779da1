-- One row per PDF that a person or the current model accepts for $collection, with the inputs of the export plan.
-- `label` is the current decision, if there is one. A PDF whose corpus has been removed has a null status.
with accepted as (
    select
        sha256,
        label.in_scope as label,
        label.in_scope is not null as is_decided,
        label.decided_by,
        label.source as decision_source,
        label.decided_at,
        label.note,
        score.version,
        score.probability,
        score.unfamiliar
    from (select * from labels where collection = $collection) as label
    full join (select * from classifications where collection = $collection) as score using (sha256)
    where label.in_scope or score.in_scope
),
best_document as (
    select distinct on (sha256)
        sha256, status, size_bytes, page_count, title, author, created,
        list(corpus) over (partition by sha256) as corpora
    from documents
    semi join accepted using (sha256)
    order by sha256, status <> 'ok', loaded_at desc
),
first_capture as (
    select distinct on (sha256)
        sha256, url, captured_at, source, member, record_offset, record_id,
        list_distinct(list(host) over (partition by sha256)) as hosts
    from captures
    semi join accepted using (sha256)
    order by sha256, is_revisit, url is null, captured_at, source, member, record_offset
)
select accepted.*, best_document.* exclude (sha256), first_capture.* exclude (sha256), heading
from accepted
left join best_document using (sha256)
left join first_capture using (sha256)
left join (select distinct on (sha256) sha256, heading from layouts) as headings using (sha256)
order by sha256
