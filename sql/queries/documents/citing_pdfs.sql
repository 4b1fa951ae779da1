-- One row per PDF in `pdfs`: the date in its record, and whether it is held from $collection for personal data.
select
    sha256,
    date,
    sha256 in (
        select sha256 from holds where collection = $collection and is_standing and reason = 'personal data'
    ) as has_personal_data
from pdfs
left join records using (sha256)
order by sha256
