-- One row per PDF, extraction of its text and kind model. `chances` follows the order of `KINDS`.
create table kinds (
    sha256 varchar,
    is_ocr boolean,
    model_key varchar,
    kind varchar,
    chances float[],
    ocr_page_count integer
)
