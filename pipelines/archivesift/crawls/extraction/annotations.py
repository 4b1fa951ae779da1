"""Extracts the text and the link annotations of each page of a PDF. It runs in a subprocess, as `pdf` does."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

from archivesift.crawls.extraction import pdf
from archivesift.crawls.extraction.result import PdfLimits
from archivesift.crawls.extraction.text import clean_text

# pdfium removes a hyphen at the end of a line, and marks its position. In a URI, that hyphen is nearly always real.
_HYPHEN_MARKS = str.maketrans(dict.fromkeys("\x02\ufffe", "-\n"))


class LinkedPages(NamedTuple):
    pages: list[tuple[str, list[str]]]
    """The text of each page, and the targets of its URI annotations."""
    created: str | None = None
    problem: str | None = None


def extract_linked_pages(data: bytes, limits: PdfLimits) -> LinkedPages:
    """Extract the PDF `data`. One that is unreadable or exceeds `limits` gets a `problem`; nothing is raised."""
    try:
        with pdf.open_document(data) as document:
            if (page_count := pdfium.FPDF_GetPageCount(document)) > limits.max_pages:
                return LinkedPages([], problem=f"It has {page_count:,} pages; the limit is {limits.max_pages:,}.")
            pages, character_count = [("", list[str]())] * page_count, 0
            for index, page, text_page in pdf.open_pages(document, page_count):
                text = clean_text(pdf.read_page_text(text_page).translate(_HYPHEN_MARKS))
                pages[index] = (text, targets := list(_iter_targets(document, page)))
                if (character_count := character_count + len(text) + sum(map(len, targets))) > limits.max_characters:
                    return LinkedPages([], problem=f"It has over {limits.max_characters:,} characters.")
            return LinkedPages(pages, pdf.read_metadata(document, data).created)
    except pdf.UnreadableError as error:
        return LinkedPages([], problem=error.problem)


def _iter_targets(document: Any, page: Any) -> Iterator[str]:
    position, link = ctypes.c_int(0), pdfium.FPDF_LINK()
    while pdfium.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        action = pdfium.FPDFLink_GetAction(link)
        if action and (size := pdfium.FPDFAction_GetURIPath(document, action, None, 0)) > 1:
            buffer = ctypes.create_string_buffer(1 << size.bit_length())
            pdfium.FPDFAction_GetURIPath(document, action, buffer, size)
            yield buffer.value.decode(errors="surrogateescape")
