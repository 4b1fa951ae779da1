-- One row per estimate of a router's recall in the aggregator's last seven days of traffic: one for each
-- version, one across versions, and one for each archive, also across versions. Recall is the
-- share of held (URI, archive) pairs that the router picked. `live_recall` has the rows of single versions.
--   dataset: the dataset that the traffic feeds
--   name: the router
--   version: its version, or null for all versions together
--   archive_id: the archive, or null for all archives together
--   recall: found / (found + missed); null until a URI has been explored
--   low: lower end of the 95% interval
--   high: upper end of the 95% interval
--   found: hits at the archives that it picked, counted
--   missed: hits at the archives that it skipped, estimated
--   explored_uris: URIs for which a skipped archive answered
--   unanswered_share: share of exploring lookups that failed or were rate-limited
--   last_lookup_at: the latest lookup that counts
with attempts as (
    select dataset, name, version, uri_r, archive_id, purpose, outcome, sampling_rate, looked_up_at
    from lookups
    union all
    select dataset, name, version, uri_r, archive_id, purpose, outcome, sampling_rate, looked_up_at
    from stored.attempts
    where outcome = 'held_back'
),
pairs as (
    -- A pair counts once, however often it was asked for.
    select
        dataset, name, version, uri_r, archive_id,
        bool_and(purpose = 'explored') as is_explored,
        bool_or(outcome = 'hit') as is_held,
        bool_or(outcome in ('hit', 'miss')) as is_answered,
        max(sampling_rate) as sampling_rate,
        max(looked_up_at) as looked_up_at
    from attempts
    where purpose in ('routed', 'explored')
        and looked_up_at > (select max(looked_up_at) - interval 7 days from stored.attempts where purpose = 'routed')
    group by all
),
weighted as (
    -- An archive's answered explorations are weighted up for those that it left unanswered.
    select *, 1 / (sampling_rate * avg(is_answered::int) over archive) as weight
    from pairs
    window archive as (partition by dataset, name, version, archive_id, is_explored)
),
sampled as (
    -- The URI is the sampling unit, so its pairs are correlated.
    select
        dataset, name, version, archive_id,
        count(*) filter (is_held and not is_explored) as found,
        coalesce(sum(weight) filter (is_held and is_explored), 0) as missed,
        avg(weight) filter (is_answered and is_explored) as weight,
        count(*) filter (is_explored) as exploration_count,
        count(*) filter (is_explored and not is_answered) as unanswered_count,
        max(looked_up_at) as looked_up_at
    from weighted
    group by dataset, name, uri_r, grouping sets ((version), (archive_id), ())
),
totals as (
    select
        dataset, name, version, archive_id,
        sum(found)::bigint as found,
        sum(missed) as missed,
        coalesce(sum((1 - 1 / weight) * missed * missed), 0) as variance,
        coalesce(avg(weight) - 1, 0) as unobserved_weight,
        count(weight) as explored_uris,
        sum(unanswered_count) / nullif(sum(exploration_count), 0) as unanswered_share,
        max(looked_up_at) as last_lookup_at
    from sampled
    group by all
),
gamma as (
    -- Few misses are seen, so their total gets a gamma interval (Fay and Feuer, 1997). Its upper end
    -- allows for one more miss than was seen. `spread` is 1 / (9 * shape).
    select
        *,
        -- An archive that no explored URI skipped has missed nothing.
        max(explored_uris) over (partition by dataset, name, version) > 0 as has_explored,
        coalesce(variance / nullif(9 * missed * missed, 0), 0) as low_spread,
        coalesce((variance + unobserved_weight * unobserved_weight) / nullif(9 * pow(missed + unobserved_weight, 2), 0), 0) as high_spread
    from totals
),
bounded as (
    -- Quantiles of the gamma distribution by the Wilson-Hilferty cube.
    select
        *,
        missed * pow(greatest(1 - low_spread - 1.96 * sqrt(low_spread), 0), 3) as min_missed,
        (missed + unobserved_weight) * pow(1 - high_spread + 1.96 * sqrt(high_spread), 3) as max_missed
    from gamma
)
select
    dataset,
    name,
    version,
    archive_id,
    case when has_explored then found / nullif(found + missed, 0) end as recall,
    case when recall is not null then found / (found + max_missed) end as low,
    case when recall is not null then coalesce(found / nullif(found + min_missed, 0), 1) end as high,
    found,
    missed,
    explored_uris,
    unanswered_share,
    last_lookup_at
from bounded
