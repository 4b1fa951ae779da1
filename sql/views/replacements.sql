-- One row per complete PDF that was captured at a URL: the PDF that it replaced there.
--   sha256: the PDF
--   replaces: the PDF that was captured at the same URL before this one; null if there was none
with first_seen as (
    select regexp_replace(url, '^https?://(www\.)?', '') as address, sha256, min(captured_at) as captured_at
    from stored.captures
    semi join (select sha256 from stored.documents where status in ('ok', 'no_text', 'locked')) as complete using (sha256)
    where url is not null and captured_at is not null
    group by all
),
with_previous as (
    select sha256, captured_at, lag(sha256) over (partition by address order by captured_at, sha256) as previous_sha256
    from first_seen
)
select sha256, arg_max(previous_sha256, (captured_at, previous_sha256)) as replaces from with_previous group by sha256
