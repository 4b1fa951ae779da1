-- One row per collection and PDF that its current model has scored. People's decisions are in `labels`.
--   collection: the collection that it was scored for
--   sha256: the PDF
--   version: the model's version
--   probability: the calibrated probability that it is in scope
--   in_scope: whether that reaches the model's cut-off
--   text_problem: missing or garbled, if the score rests on what remains without the text
--   reason_list: the list that the view `reasons` spreads into rows
--   similar_list: the list that the view `similar_documents` spreads into rows
--   chosen: for a dynamic selection method, the classifiers that decided
--   neighbours: for a dynamic selection method, the labelled PDFs on which their competence was judged
--   classified_at: when it was scored, in UTC
--   unfamiliar: language, kind, size or site, if it differs in that way from every PDF that the model learned from
with latest as (
    -- Choosing among the small columns lets the lists stream past without being held in memory.
    select collection, version, sha256, max(loaded_at) as loaded_at
    from stored.classifications
    semi join (select name as collection, version from models where is_current) as current using (collection, version)
    group by all
)
select
    collection, sha256, version, probability, in_scope, text_problem,
    reason_list, similar_list, chosen, neighbours, loaded_at as classified_at, unfamiliar
from stored.classifications
semi join latest using (collection, version, sha256, loaded_at)
left join stored.unfamiliar_pdfs using (collection, version, sha256, loaded_at)
