-- One row per PDF that has been described: its catalogue record, with people's corrections. A field that is unknown
-- or too unsure is null. The view `record_values` gives each value's origin and confidence.
--   sha256: the PDF
--   title: the title, and any subtitle after a colon
--   authors: the people or bodies who wrote it, separated by semicolons
--   date: the printed date, as exact as it is printed: 2004, 2004-05 or 2004-05-17; else the file's creation date, if nothing contradicts it
--   publisher: the issuing body or publisher
--   language: an ISO 639 code such as en
--   abstract: the abstract or summary
--   doi: its own DOI
--   isbn: its own ISBN, without hyphens
--   issn: its own ISSN
--   series: the series or periodical that it belongs to
--   number: its number there
--   rights: a statement of rights, which only a person gives
--   type: the kind of document, which only a person gives
--   confidence: the lowest among its title, authors, date and publisher; 0 if it has no title
--   serial: one name for all the issues of a serial, which share an ISSN or the words of their series
--   replaces: the PDF that was captured at the same URL before this one
--   subjects: its subjects, separated by semicolons, which only a person gives
--   is_checked: whether a person gave or checked its title, and its authors, date and publisher, other than a proposed issuing body
with described as (
    select distinct sha256 from (select sha256 from stored.record_readings union all select sha256 from record_corrections)
),
fields as (
    select
        sha256,
        any_value(value) filter (field = 'title') as title,
        any_value(value) filter (field = 'authors') as authors,
        any_value(value) filter (field = 'date') as date,
        any_value(value) filter (field = 'publisher') as publisher,
        any_value(value) filter (field = 'language') as language,
        any_value(value) filter (field = 'abstract') as abstract,
        any_value(value) filter (field = 'doi') as doi,
        any_value(value) filter (field = 'isbn') as isbn,
        any_value(value) filter (field = 'issn') as issn,
        any_value(value) filter (field = 'series') as series,
        any_value(value) filter (field = 'number') as number,
        any_value(value) filter (field = 'rights') as rights,
        any_value(value) filter (field = 'type') as type,
        min(confidence) filter (field in ('title', 'authors', 'date', 'publisher') and value is not null) as min_confidence,
        any_value(value) filter (field = 'subjects') as subjects,
        bool_and(confidence = 1 or origin = 'the group''s issuing body')
            filter (field in ('title', 'authors', 'date', 'publisher') and value is not null) as is_all_checked
    from described
    left join record_values using (sha256)
    group by sha256
),
with_series_key as (
    select *, trim(regexp_replace(strip_accents(lower(series)), '^the |[^\pL\pN]+', ' ', 'g')) as series_key from fields
),
with_serial_key as (
    -- An issue that prints no ISSN takes that of the issues with the same series name.
    select *, coalesce(issn, case when series_key is not null then min(issn) over (partition by series_key) end, series_key) as serial_key
    from with_series_key
)
select
    sha256, title, authors, date, publisher, language, abstract, doi, isbn, issn, series, number, rights, type,
    case when title is null then 0 else min_confidence end as confidence,
    case when serial_key is not null
        then coalesce(min(series) over (partition by serial_key), 'ISSN ' || serial_key) end as serial,
    replaces, subjects, title is not null and is_all_checked as is_checked
from with_serial_key
left join replacements using (sha256)
