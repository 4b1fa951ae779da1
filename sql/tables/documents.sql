-- One row per extraction of a PDF in a corpus. A later extraction (with OCR, or higher limits) supersedes an earlier one.
create table documents (
    corpus varchar,
    sha256 varchar,
    status varchar,
    problem varchar,
    size_bytes bigint,
    page_count integer,
    is_garbled boolean,
    is_ocr boolean,
    title varchar,
    author varchar,
    subject varchar,
    keywords varchar,
    creator varchar,
    producer varchar,
    created varchar,
    ocr_page_count integer
)
