-- These labelled PDFs opened, but their layout or structural features are missing.
-- Check the workspace, then remove their corpus and load it again.
select corpus, sha256
from documents
semi join (select sha256 from labels where collection = $collection) as labelled using (sha256)
anti join (select sha256 from layouts intersect select sha256 from structural_features) as complete using (sha256)
where status in ('ok', 'no_text')
order by corpus, sha256
