-- One row per file of `listing` that is new to the corpus or has changed, with its id if it has one. With $needs_links,
-- a scan that omitted the pages does not count.
with existing as (
    select * from sources where corpus = $corpus
),
scanned as (
    select *
    from existing
    where not $needs_links or (source_id, size_bytes) in (select (source_id, size_bytes) from stored.linked_sources)
)
select distinct on (listing.source)
    listing.source, listing.size_bytes, listing.stamp, existing.source_id, existing.stamp is null as has_failed
from listing
anti join scanned as unchanged
    on unchanged.source = listing.source and unchanged.size_bytes = listing.size_bytes and unchanged.stamp = listing.stamp
left join existing on existing.source = listing.source
order by listing.source, existing.source_id
