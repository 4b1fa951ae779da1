-- One row each time that an export looks for text that loading missed in a PDF.
-- `text` is what it found, with the PDF's page breaks. `problem` says why some pages remain unread.
create table text_checks (
    sha256 varchar,
    text varchar,
    problem varchar,
    has_tesseract boolean
)
