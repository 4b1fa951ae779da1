-- One row per assignment of a PDF to a near-duplicate cluster. A later row supersedes an earlier one when clusters merge.
create table clusters (
    sha256 varchar,
    cluster varchar
)
