-- One row per extraction of a PDF with enough words to compare: the MinHash of its text.
create table signatures (
    sha256 varchar,
    signature blob
)
