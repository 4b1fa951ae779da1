-- One row per dataset and archive: its hit rate over the URIs whose outcome is known.
select dataset, archive_id, count(*) as answered, count(*) filter (is_held) as held, avg(is_held::int) as hit_rate
from outcomes
group by all
order by dataset, held desc, archive_id
