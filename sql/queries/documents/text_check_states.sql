-- One row per PDF of `requested`: its best extraction, and the `problem` unless all of its text has been read.
-- `has_tesseract` is null if its pages have not been checked, and else says whether Tesseract was installed then.
with best_document as (
    select distinct on (sha256) sha256, corpus, status, is_ocr, is_fully_read, problem,
        if(status = 'ok', not is_fully_read, status = 'no_text' and ocr_page_count is null) as needs_ocr
    from documents
    semi join requested using (sha256)
    order by sha256, not is_fully_read, status <> 'ok', status <> 'no_text', loaded_at desc
),
checks as (
    select distinct on (sha256) sha256, problem, has_tesseract
    from stored.text_checks
    semi join requested using (sha256)
    order by sha256, loaded_at desc
)
select
    sha256, corpus, status, is_ocr, is_fully_read, needs_ocr, has_tesseract,
    sha256 in (select sha256 from layouts where has_form) as has_form,
    case
        when status <> 'ok' then coalesce(best_document.problem, 'Its status is ' || status || '.')
        when not is_fully_read then 'OCR has read only some of its pages.'
        when has_tesseract is null then 'Its source file could not be read.'
        else checks.problem
    end as problem
from best_document
left join checks using (sha256)
