-- The 20 unlabelled PDFs with the highest probability in each collection, and their positively weighted words.
select
    collection, sha256, round(probability, 3) as probability,
    [entry.reason for entry in reason_list if entry.kind = 'word' and entry.weight > 0] as words
from classifications
anti join labels using (collection, sha256)
qualify row_number() over (partition by collection order by classifications.probability desc, sha256) <= 20
order by collection, probability desc
