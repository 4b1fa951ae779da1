-- One row per capture that has the bytes of a PDF of `pdfs`, in storage order.
select sha256, captures.size_bytes, source, route, record_offset, skip_bytes, is_truncated
from stored.captures
semi join pdfs using (sha256)
join sources using (source_id)
where not is_revisit
order by source, ordinal
