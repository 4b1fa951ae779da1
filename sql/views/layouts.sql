-- One row per distinct PDF that opened: its layout, from a sample of its first, second and middle pages.
--   sha256: the PDF
--   page_width: of the first page, in points
--   page_height: of the first page, in points
--   column_count: mean number of text columns
--   line_width_share: the median line's share of the page's width
--   centred_line_share: share of the first page's opening lines that are centred
--   font_count: distinct fonts in the sampled lines
--   font_names: the most frequent of them, separated by spaces
--   font_size: the median line's type size, in points
--   heading_size: the largest type size among the first page's opening lines
--   heading: the words in that size, which are often the title
--   bold_share: share of lines that start in bold
--   image_share: mean share of the page that images cover
--   images_per_page: mean number of images
--   paths_per_page: mean number of drawn lines and shapes
--   annotations_per_page: mean number of links, comments and form fields
--   has_outline: whether it has bookmarks
--   has_form: whether it is a form to fill in
--   is_tagged: whether it is tagged for accessibility
--   pdf_version: such as 1.4
select distinct on (sha256)
    sha256, page_width, page_height, column_count, line_width_share, centred_line_share,
    font_count, font_names, font_size, heading_size, heading, bold_share,
    image_share, images_per_page, paths_per_page, annotations_per_page,
    has_outline, has_form, is_tagged, pdf_version
from stored.layouts
