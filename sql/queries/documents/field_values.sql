-- One row per row of `record_values` for $fields and the PDFs $sha256s, or for all PDFs if that is null.
-- `is_corrected` says whether a person edited the field, and `author_kinds` has the kinds that they set.
with corrections as (
    select sha256, field, author_kinds, is_check from record_corrections where is_standing
)
select record_values.*, author_kinds, coalesce(not is_check, false) as is_corrected
from record_values
left join corrections using (sha256, field)
where field in $fields and ($sha256s::varchar[] is null or sha256 in $sha256s::varchar[])
