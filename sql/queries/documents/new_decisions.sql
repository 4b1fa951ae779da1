-- One row per decision of the label sheet $source, with its `outcome`:
--   new: it is to be recorded; one that agrees with the current label keeps the name and note that it lacks
--   known: it agrees with the current label and adds nothing
--   outdated: a sheet gave this label before, under any name, and the PDF was decided otherwise since
--   conflict: it contradicts a decision made on the review page
-- A row that was changed in this sheet is no repetition, even if the sheet once had that label.
with history as (
    select * from stored.labels where collection = $collection
),
sheet_labels as (
    select * from history
    where sheet_key is not null
        and not starts_with(source, $corpus_prefix)
        and decided_at not in (select uploaded_at from stored.undone_uploads where collection = $collection)
),
this_sheet_labels as (
    select distinct on (sha256) * from sheet_labels where source = $source order by sha256, decided_at desc
),
any_sheet_labels as (
    select sha256, in_scope, list(note) as notes, list(site) as sites from sheet_labels group by sha256, in_scope
),
page_labels as (
    -- An undo writes a sheet's label again under the sheet's name, which makes it no decision of the page.
    select distinct on (sha256) sha256, in_scope
    from history
    where sheet_key is null
        and coalesce(source, '') not in (select source from history where sheet_key is not null)
    order by sha256, decided_at desc
),
compared as (
    select
        sheet.*,
        current_label.in_scope = sheet.in_scope as is_same,
        current_label.decided_by as current_by,
        current_label.note as current_note,
        page.in_scope = current_label.in_scope as is_from_page,
        starts_with(current_label.source, $corpus_prefix) as is_from_corpus,
        coalesce(this_sheet.in_scope = sheet.in_scope, any_sheet.sha256 is not null) as is_repeated,
        (sheet.is_random and not current_label.is_random) or case
            when this_sheet.sha256 is not null
                then (sheet.note is not null and sheet.note is distinct from this_sheet.note)
                    or (sheet.site is not null and sheet.site is distinct from this_sheet.site)
            else not list_contains(any_sheet.notes, sheet.note) or not list_contains(any_sheet.sites, sheet.site)
        end as has_new_details
    from sheet
    left join (from labels where collection = $collection) as current_label on current_label.sha256 = sheet.sha256
    left join this_sheet_labels as this_sheet on this_sheet.sha256 = sheet.sha256
    left join any_sheet_labels as any_sheet on any_sheet.sha256 = sheet.sha256 and any_sheet.in_scope = sheet.in_scope
    left join page_labels as page on page.sha256 = sheet.sha256
)
select
    sha256, in_scope, site, is_random,
    coalesce(decided_by, case when is_same then current_by end) as decided_by,
    coalesce(note, case when is_same then current_note end) as note,
    case
        when is_same and (is_from_corpus or has_new_details or not is_repeated) then 'new'
        when is_same then 'known'
        when is_repeated then 'outdated'
        when is_from_page then 'conflict'
        else 'new'
    end as outcome
from compared
order by sha256
