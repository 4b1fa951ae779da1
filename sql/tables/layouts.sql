-- One row per extraction of a PDF that opened.
create table layouts (
    sha256 varchar,
    page_width double,
    page_height double,
    column_count double,
    line_width_share double,
    centred_line_share double,
    font_count integer,
    font_names varchar,
    font_size double,
    heading_size double,
    heading varchar,
    bold_share double,
    image_share double,
    images_per_page double,
    paths_per_page double,
    annotations_per_page double,
    has_outline boolean,
    has_form boolean,
    is_tagged boolean,
    pdf_version double
)
