-- One row per scored PDF and feature that contributed most to its score, by the collection's current model.
--   collection: the collection that it was scored for
--   sha256: the PDF
--   version: the model's version
--   kind: word, trait, url, metadata, or overall for the sum of many small weights
--   reason: the word or trait; # stands for any digit
--   weight: above 0 for, below 0 against; a typical in-scope PDF totals 2 more than a typical other one
select collection, sha256, version, entry.kind as kind, entry.reason as reason, entry.weight as weight
from (select collection, sha256, version, unnest(reason_list) as entry from classifications)
