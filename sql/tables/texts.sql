-- One row per extraction of a PDF that opened.
create table texts (
    corpus varchar,
    sha256 varchar,
    text varchar
)
