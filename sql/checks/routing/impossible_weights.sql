-- A lookup's sampling rate must be above 0 and at most 1, or its weight would dominate the others.
-- Remove the dataset, or train on another.
select uri_r, archive_id, sampling_rate
from lookups
where dataset = $dataset and outcome in ('hit', 'miss') and not coalesce(sampling_rate > 0 and sampling_rate <= 1, false)
