-- One row each time that a model version scores an out-of-distribution PDF.
create table unfamiliar_pdfs (
    collection varchar,
    version integer,
    sha256 varchar,
    unfamiliar varchar
)
