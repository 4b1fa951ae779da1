-- One row: the start of the corpus's latest crawl, which is its last capture after a gap of $gap_days, or null.
with timestamps as (
    select distinct coalesce(captured_at, loaded_at) as seen_at from stored.captures where corpus = $corpus
),
gaps as (
    select seen_at, seen_at - lag(seen_at) over (order by seen_at) as gap from timestamps
)
select max(seen_at) from gaps where gap > to_days($gap_days)
