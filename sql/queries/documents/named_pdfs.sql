-- One row per PDF that $name matches: by hash prefix, URL or path suffix.
select distinct sha256
from captures
where (length($name) >= 8 and starts_with(sha256, lower($name)))
    or url = $name
    or ends_with('/' || url, '/' || $name)
    or (url is null and ends_with('/' || concat_ws('/', source, member), '/' || $name))
order by sha256
