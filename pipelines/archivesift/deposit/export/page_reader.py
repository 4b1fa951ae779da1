"""Extracts the text that loading misses: scanned or garbled pages, and form fields. Runs in a subprocess."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from archivesift.crawls.extraction.garbled_text import is_garbled
from archivesift.crawls.extraction.ocr import recognize_page
from archivesift.crawls.extraction.result import DEFAULT_LIMITS, PAGE_BREAK
from archivesift.crawls.extraction.text import clean_text
from archivesift.crawls.subprocess_worker import ResourceLimits, apply_limits

OCR_LANGUAGE = "eng"
MAX_OCR_PAGES = 1000
MIN_IMAGE_FRACTION = 0.1
"""An image that covers less of the page is assumed to be a logo."""
MIN_PATH_COUNT = 100
"""Text that was converted to outlines has one path for each letter."""

_PAGE_LIMITS = ResourceLimits(DEFAULT_LIMITS.timeout_seconds, DEFAULT_LIMITS.max_memory_bytes)


class TextCheck(NamedTuple):
    """The extracted `text`, with the PDF's page breaks, and the `problem` if pages remain unread."""

    text: str | None = None
    problem: str | None = None


def read_missed_text(data: bytes, sparse_indices: Sequence[int], has_tesseract: bool) -> Iterator[TextCheck]:
    """Yield one result: the form fields of the PDF `data`, and OCR of the `sparse_indices` that need it."""
    with apply_limits(_PAGE_LIMITS):
        document = pypdfium2.PdfDocument(data)
        document.init_forms()
        texts = [_read_form_fields(document, index) for index in range(len(document))]
        ocr_indices = [index for index in sparse_indices if _needs_ocr(document[index])]
    problem = None
    if len(ocr_indices) > MAX_OCR_PAGES:
        problem = f"{len(ocr_indices):,} pages need OCR, and the limit is {MAX_OCR_PAGES:,}."
    elif ocr_indices and not has_tesseract:
        problem = f"Page {ocr_indices[0] + 1} needs OCR, and Tesseract is not installed."
    else:
        for index in ocr_indices:
            with apply_limits(_PAGE_LIMITS):
                page = recognize_page(document[index], OCR_LANGUAGE)
            texts[index] += "\n" + page.text
            if page.is_gibberish:
                problem = f"OCR could not read page {index + 1}."
    document.close()
    yield TextCheck(PAGE_BREAK.join(texts) if any(texts) else None, problem)


def _needs_ocr(page: pypdfium2.PdfPage) -> bool:
    """Return whether `page` may show text that its text layer lacks. A form XObject counts as an image."""
    image_area, path_count = 0.0, 0
    for item in page.get_objects(max_depth=1):
        if item.type in (pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_FORM):
            left, bottom, right, top = item.get_bounds()
            image_area += (right - left) * (top - bottom)
        path_count += item.type == pdfium.FPDF_PAGEOBJ_PATH
    has_image = image_area >= MIN_IMAGE_FRACTION * page.get_width() * page.get_height()
    return has_image or path_count >= MIN_PATH_COUNT or is_garbled([page.get_textpage().get_text_range()])


def _read_form_fields(document: pypdfium2.PdfDocument, index: int) -> str:
    """Return a line with the name and value of each filled field on page `index`."""
    if not document.formenv:
        return ""
    page, lines = document[index], []
    for number in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation, parts = pdfium.FPDFPage_GetAnnot(page, number), []
        for read in (pdfium.FPDFAnnot_GetFormFieldName, pdfium.FPDFAnnot_GetFormFieldValue):
            size_bytes = read(document.formenv, annotation, None, 0)
            buffer = (ctypes.c_ushort * (size_bytes // 2))()
            read(document.formenv, annotation, buffer, size_bytes)
            parts.append(bytes(buffer)[:-2].decode("utf-16-le", "ignore"))
        pdfium.FPDFPage_CloseAnnot(annotation)
        if parts[1]:
            lines.append(": ".join(parts))
    page.close()
    return clean_text("\n".join(lines))
