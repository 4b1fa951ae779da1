-- One row per extraction of a PDF that has text. The language is null where the text does not show one.
create table languages (
    corpus varchar,
    sha256 varchar,
    language varchar
)
