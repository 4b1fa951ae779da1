-- One row per location whose PDF is new, changed or gone. A location is a URL without its scheme and www., or a path.
-- The earlier side is the corpus $against, or else the captures crawled before $since, or loaded by $loaded_after.
-- Neither a PDF that has only moved nor a truncated capture is a change.
with records as (
    select corpus, source_id, member, url, captured_at, loaded_at, sha256, is_truncated, true as is_document
    from stored.captures
    union all by name
    select corpus, url, captured_at, loaded_at, true as is_document from stored.revisits
    union all by name
    select corpus, url, captured_at, loaded_at, false as is_document from stored.pages
),
observations as (
    select
        sha256, is_truncated, is_document,
        coalesce(url, member, source) as url,
        coalesce(regexp_replace(url, '^https?://(www\.)?', '', 'i'), member, source) as location,
        nullif(lower(regexp_extract(url, '^[^/]*//(?:[^/?#@]*@)?(?:www\.)?(\[[^\]]*\]|[^/?#:]*)', 1, 'i')), '') as site,
        coalesce(captured_at, loaded_at) as seen_at,
        coalesce(corpus <> $against, coalesce(captured_at, loaded_at) >= $since, loaded_at > $loaded_after) as is_later
    from records
    left join sources using (corpus, source_id)
    where corpus in ($corpus, $against)
),
gaps as (
    select site, seen_at, seen_at - lag(seen_at) over (partition by site order by seen_at) as gap
    from (select distinct site, seen_at from observations where not is_later) as timestamps
),
-- Within one corpus, a PDF can be gone only from a site that was crawled again.
recrawled as (
    select site, coalesce(max(seen_at) filter (gap > to_days($gap_days)), min(seen_at)) as last_crawl_start
    from gaps
    semi join (select site from observations where is_later) as later using (site)
    group by site
),
locations as (
    select
        arg_max(url, seen_at) as url,
        any_value(site) as site,
        arg_max(sha256, (not is_truncated, seen_at, sha256)) filter (is_later and sha256 is not null) as later,
        arg_max(sha256, (not is_truncated, seen_at, sha256)) filter (not is_later and sha256 is not null) as earlier,
        bool_and(is_truncated) filter (is_later) or bool_and(is_truncated) filter (not is_later) as has_truncated_side,
        max(seen_at) filter (is_later) as captured_at,
        max(seen_at) filter (not is_later) as previous_captured_at
    from observations
    where is_document
    group by location
),
classified as (
    select
        case
            when later <> earlier then if(has_truncated_side, null, 'changed')
            when earlier is null and later is not null
                and later not in (select sha256 from observations where not is_later and sha256 is not null) then 'new'
            when captured_at is null and earlier is not null
                and earlier not in (select sha256 from observations where is_later and sha256 is not null)
                and ($against is not null or previous_captured_at >= if($has_since_date, timestamp '0001-01-01', last_crawl_start)
                    and last_crawl_start is not null) then 'gone'
        end as change,
        site, url, coalesce(later, earlier) as sha256, if(later <> earlier, earlier, null) as previous_sha256,
        captured_at, previous_captured_at
    from locations
    left join recrawled using (site)
),
scopes as (
    select sha256, coalesce(labelled.in_scope, scored.in_scope) as in_scope, probability
    from (select sha256, in_scope from labels where collection = $collection) as labelled
    full join (select sha256, in_scope, probability from classifications where collection = $collection) as scored
        using (sha256)
)
select classified.*, latest.in_scope, latest.probability
from classified
left join scopes as latest on latest.sha256 = classified.sha256
left join scopes as previous on previous.sha256 = previous_sha256
where change is not null and (latest.in_scope is not false or previous.in_scope)
order by site, list_position(['new', 'changed', 'gone'], change), url
