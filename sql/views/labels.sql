-- One row per collection and PDF: the current decision.
--   collection: the collection that it was judged for
--   sha256: the PDF
--   in_scope: whether it belongs
--   decided_by: the person, where known
--   source: the label file, the review page, or "whole corpus" and its name
--   note: what the person wrote
--   site: the latest value that a label file's group column gave it
--   is_random: whether the PDF was ever drawn at random, rather than only chosen
--   decided_at: when the decision was made or loaded, in UTC
with latest_decisions as (
    select
        collection,
        sha256,
        arg_max({'in_scope': in_scope, 'decided_by': decided_by, 'source': source, 'note': note},
                (decided_at, loaded_at)) as latest,
        arg_max(site, decided_at) as site,
        coalesce(bool_or(is_random), false) as is_random,
        max(decided_at) as decided_at
    from stored.labels
    anti join (select collection, uploaded_at as decided_at from stored.undone_uploads) as undone
        using (collection, decided_at)
    group by collection, sha256
)
select
    collection, sha256, latest.in_scope as in_scope, latest.decided_by as decided_by, latest.source as source,
    latest.note as note, site, is_random, decided_at
from latest_decisions
where latest.in_scope is not null
