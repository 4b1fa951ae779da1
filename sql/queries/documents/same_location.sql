-- One row per PDF of `requested` that has the URL or path of a PDF of `others`.
-- The scheme, a leading www., a fragment and the spelling of escaped spaces are ignored.
with locations as (
    select distinct
        sha256,
        coalesce(
            replace(regexp_replace(url, '^https?://(www\.)?|#.*', '', 'gi'), '%20', ' '),
            concat_ws('/', source, member)
        ) as location
    from captures
    where url is not null or record_offset is null
),
other_locations as (
    select location, min(sha256) as other from locations semi join others using (sha256) group by location
)
select sha256, min(other) as other
from locations
semi join requested using (sha256)
join other_locations using (location)
where sha256 <> other
group by sha256
