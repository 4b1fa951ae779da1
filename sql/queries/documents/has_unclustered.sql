-- One row if some PDF has been extracted since its last cluster assignment, and none otherwise.
select 1
from stored.signatures
anti join stored.clusters
    on clusters.sha256 = signatures.sha256 and clusters.loaded_at > signatures.loaded_at
limit 1
