import io
import shutil

import polars as pl
import pypdfium2
import pytest
from PIL import ImageOps

from archivesift.crawls.extraction.pdf import extract_row
from archivesift.crawls.extraction.result import PdfLimits
from archivesift.crawls.pdf_extraction import run_full_ocr
from archivesift.documents.synthetic.typesetting import PageLayout

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")]

LINES = ["Application for a water permit", "Social Security Number: 536-90-4399", "Signed at the county office"]


def render_page():
    sheets = PageLayout(size=14, width=420, height=220)
    for line in LINES:
        sheets.write(line)
    with pypdfium2.PdfDocument(sheets.to_pdf()) as document:
        return document[0].render(scale=2, grayscale=True).to_pil().copy()


def build_scan(*images):
    images[0].save(file := io.BytesIO(), "PDF", save_all=True, append_images=images[1:], resolution=144)
    return file.getvalue()


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_scan_is_read(degrees):
    row = extract_row(build_scan(render_page().rotate(degrees, expand=True)), ocr_language="eng")
    assert (row["status"], row["text"].splitlines()) == ("ok", LINES)


def test_a_scan_with_a_page_of_gibberish_keeps_its_legible_text_and_is_not_ok():
    row = extract_row(build_scan(render_page(), ImageOps.mirror(render_page())), ocr_language="eng")
    assert (row["status"], row["text"]) == ("no_text", "\n".join(LINES) + "\f")


def test_a_scan_is_fully_read_only_if_ocr_read_every_page(workspace, load):
    page = render_page()
    scans = {"one.pdf": build_scan(page), "two.pdf": build_scan(page, page)}
    load(scans, ocr=True, limits=PdfLimits(max_ocr_pages=1))
    query = "select page_count, status, is_fully_read from documents order by 1"
    assert workspace.query(query).rows() == [(1, "ok", True), (2, "ok", False)]
    run_full_ocr(workspace, workspace.query("select sha256 from documents")["sha256"].to_list())
    assert workspace.query(query).rows() == [(1, "ok", True), (2, "ok", True)]


def test_ocr_text_of_an_earlier_release_is_not_fully_read_until_it_is_read_again(workspace, load):
    load({"scan.pdf": build_scan(render_page().rotate(180))})
    stored = workspace.query("select corpus, sha256, page_count from documents")
    with workspace.open_batch({"corpus": "crawl"}) as batch:
        batch.write("documents", stored.with_columns(status=pl.lit("ok"), is_ocr=True))
        batch.write("texts", stored.select("corpus", "sha256", text=pl.lit("aolyo Ayunoo ay} ye paubis")))
    query = "select is_fully_read, text from documents join texts using (sha256)"
    assert workspace.query(query).row(0) == (False, "aolyo Ayunoo ay} ye paubis")
    load(ocr=True)
    assert workspace.query(query).row(0) == (True, "\n".join(LINES))
