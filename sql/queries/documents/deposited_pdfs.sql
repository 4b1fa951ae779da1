-- One row per PDF that an earlier export of $collection included: in $format, or in any deposit format if $new_only.
-- Two built-in mappings count as different formats. Any other mapping may be for the same repository as either.
select distinct sha256
from exports
where collection = $collection
    and format <> 'csv'
    and ($new_only or (format = $format and coalesce(mapping = $mapping::varchar, true)))
