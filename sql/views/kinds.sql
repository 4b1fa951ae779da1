-- One row per PDF whose kind has been predicted, which a search by description and the review page do.
--   sha256: the PDF
--   kind: the most probable kind of document, such as paper, report, slides, minutes or form
--   chance: the model's probability that the kind is right
select distinct on (sha256) sha256, kind, list_max(chances) as chance
from stored.kinds
order by sha256, loaded_at desc
