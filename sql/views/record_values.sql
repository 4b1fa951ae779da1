-- One row per PDF and field of its record that was read or corrected: where the value comes from, and its confidence.
--   sha256: the PDF
--   field: the field, named as in the view `records`
--   value: the current value; null if a person cleared it, or if the reading was too unsure
--   origin: a page and line, the link, a landing page's tag, the metadata, the text, the group's or the confirmed issuing body, or person
--   confidence: from 0 to 1, where 1 means that a person gave or checked it
--   as_read: what was read from the PDF, however unsure, and whatever a person made of it
--   read_from: the origin of `as_read`
with latest as not materialized (
    -- DuckDB pushes a filter on `sha256` down to here. A full join or a materialized step would prevent that.
    select sha256, arg_max(readings, loaded_at) as readings, arg_max(directory, loaded_at) as directory
    from stored.record_readings
    group by sha256
),
extracted as (
    select sha256, unnest(readings, recursive := true) from latest
),
confirmations as (
    select group_key, arg_max_null(issuer, loaded_at) as issuer from stored.issuer_confirmations group by group_key
),
directory_issuers as (
    select directory, arg_max_null(issuer, length(group_key)) as issuer
    from (select distinct directory from stored.record_readings)
    join confirmations
        on split_part(directory, '/', 1) = split_part(group_key, '/', 1) and starts_with(directory || '/', group_key || '/')
    group by directory
),
confirmed as (
    select sha256, unnest(['publisher', 'authors']) as field, issuer
    from latest
    join directory_issuers using (directory)
    where issuer is not null
),
inputs as (
    select sha256, field, value as as_read, origin, confidence, is_sure from extracted
    union all by name
    select sha256, field, value as corrected_value, is_check from record_corrections where is_standing
    union all by name
    select sha256, field, issuer from confirmed
),
merged as (
    select sha256, field, any_value(columns(* exclude (sha256, field))) from inputs group by sha256, field
),
candidates as (
    select
        *,
        case when is_sure then as_read end as sure_value,
        coalesce(origin = 'the group''s issuing body', false) as is_proposed,
        -- A correction outranks the confirmed body. It outranks a checked publisher, but no named person.
        issuer is not null and case
            when corrected_value is not null then is_check and field = 'publisher' and issuer <> ''
            else is_proposed or (issuer <> '' and (field = 'publisher' or sure_value is null))
        end as is_confirmed
    from merged
),
chosen as (
    select
        *,
        nullif(case when is_confirmed then issuer else coalesce(corrected_value, sure_value) end, '') as chosen_value,
        case when is_confirmed or (corrected_value is null and (field = 'publisher' or is_proposed))
            then regexp_replace(strip_accents(lower(chosen_value)), '^the |[[:punct:] ‘’“”–—]+', '', 'g') end as name_key
    from candidates
    where as_read is not null or corrected_value is not null or is_confirmed
)
select
    sha256,
    field,
    coalesce(preferred, chosen_value) as value,
    case when is_confirmed then 'the confirmed issuing body' when corrected_value is null then origin else 'person' end as origin,
    case when is_confirmed or corrected_value is not null then 1.0 else confidence end as confidence,
    as_read,
    chosen.origin as read_from
from chosen
left join authority_names using (name_key)
