-- One row per distinct PDF that opened.
--   sha256: the PDF
--   text: its text, with a newline after each line and a form feed, chr(12), between pages
with preferred as (
    -- Choosing among the small rows lets the texts stream past without being held in memory.
    select sha256, max((is_ocr, loaded_at, corpus)) as extraction
    from stored.documents
    where status in ('ok', 'no_text')
    group by sha256
)
select sha256, text
from stored.texts
semi join (select sha256, extraction[2] as loaded_at, extraction[3] as corpus from preferred) as latest
    using (sha256, loaded_at, corpus)
