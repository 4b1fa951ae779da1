-- One row per PDF of the corpus and address that redirects to it, which `pdf_addresses` does not have yet.
with recursive hops as (
    select distinct address, link_key, target from stored.redirects where corpus = $corpus
),
reached as (
    select address, link_key, sha256, captured_at, 0 as redirects
    from stored.pdf_addresses
    where corpus = $corpus and url is not null and address in (select target from hops)
    union
    select hops.address, hops.link_key, sha256, captured_at, redirects + 1
    from reached
    join hops on hops.target = reached.address
    where redirects < $max_redirects
)
select $corpus as corpus, address, link_key, sha256, min(captured_at) as captured_at
from reached
anti join (select * from stored.pdf_addresses where corpus = $corpus) as existing using (address, link_key, sha256)
group by address, link_key, sha256
