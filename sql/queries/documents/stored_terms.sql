-- One row per `inputs_key` of `requested` whose terms of $kind have been counted.
select inputs_key, terms
from stored.document_terms
where kind = $kind and coalesce(inputs_key in (select inputs_key from requested), false)
