"""Selects the reader for each document, and builds a table with one row for each link."""

import codecs
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import polars as pl
import webencodings

from archivesift.errors import InputError
from archivesift.files.containers import list_files
from archivesift.files.dates import DateOrder
from archivesift.files.paths import is_directory, is_file
from archivesift.links.reading.citations import Citation
from archivesift.links.reading.cleaning import escape_undecodable
from archivesift.links.reading.pdf import read_pdf_pages
from archivesift.links.rows import InputRow, InputTable, check_row_count
from archivesift.messages import Message, Renderer

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 32 << 20
MAX_BINARY_BYTES = 512 << 20
FORMATS = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".bib", ".bibtex"), "bibtex"),
    ".ris": "ris",
    ".docx": "docx",
    ".pdf": "pdf",
}

PdfExtractor = Callable[[bytes], tuple[Sequence[tuple[str, Sequence[str]]], str | None]]
"""Returns each page's text and annotation targets, and the PDF's date. Raises `InputError` for an unreadable PDF."""

_READER_MODULES = {"bibtex": "bibliographies", "ris": "bibliographies"}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Document(NamedTuple):
    cells: Mapping[str, str | None]
    """The output columns that identify the document."""
    citations: Sequence[Citation] = ()
    date: str | None = None
    problem: str | None = None
    """Why the document cannot be read."""


class DocumentText(NamedTuple):
    """Decoded text in which invalid bytes are surrogates, so that `encode` restores them."""

    text: str
    codec: codecs.CodecInfo
    byte_order_mark: bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> DocumentText:
        byte_order_mark = next(filter(data.startswith, _BYTE_ORDER_MARKS), b"")
        try:
            text, encoding = webencodings.decode(data, "utf-8", errors="surrogateescape")
        except UnicodeDecodeError as error:
            raise InputError(t"It is damaged ({error}).") from error
        return cls(text, encoding.codec_info, byte_order_mark)

    def encode(self, text: str) -> bytes:
        return self.byte_order_mark + self.codec.encode(text, "surrogateescape")[0]


def get_format(path: Path) -> str | None:
    """Return the document format of `path`, or None if it is a sheet or a list."""
    if (format_name := FORMATS.get(path.suffix.lower())) or not is_file(path):
        return format_name
    with path.open("rb") as file:
        return "pdf" if file.read(5) == b"%PDF-" else None


def list_documents(path: Path) -> list[Path]:
    """Return the documents at or under `path`. Raise `InputError` if a part of it cannot be listed."""
    files, errors = list_files([path])
    if errors:
        raise InputError(errors[0])
    return [file for file in files if get_format(file)]


def read_text_citations(text: str, format_name: str) -> list[Citation]:
    """Return the citations in `text`. The parser for `format_name` is imported on first use."""
    module = import_module(f"{__package__}.{_READER_MODULES.get(format_name, format_name)}")
    return list(getattr(module, f"read_{format_name}")(text))


def read_document_bytes(path: Path) -> bytes:
    max_bytes = MAX_BINARY_BYTES if get_format(path) in ("pdf", "docx") else MAX_TEXT_BYTES
    if path.stat().st_size > max_bytes:
        raise InputError(t"It is larger than the limit of {max_bytes >> 20} MiB.")
    return path.read_bytes()


def iter_documents(path: Path, extract_pdf: PdfExtractor) -> Iterator[Document]:
    """Yield each document at or under `path`. An unreadable one has a `problem`."""
    documents = list_documents(path)
    if is_directory(path) and (other_count := len(list_files([path])[0]) - len(documents)):
        log.warning(Message(t"Files in {path} that are skipped, as they have no document format: {other_count:,}."))
    for file in documents:
        cells = {"file": escape_undecodable(str(file))}
        try:
            yield Document(cells, *_read_document(file, extract_pdf))
        except InputError as error:
            yield Document(cells, problem=Renderer().render(error.message))


def _read_document(path: Path, extract_pdf: PdfExtractor) -> tuple[list[Citation], str | None]:
    data, format_name = read_document_bytes(path), get_format(path) or ""
    if format_name == "pdf":
        pages, date = extract_pdf(data)
        return list(read_pdf_pages(pages)), date
    if format_name == "docx":
        from archivesift.links.reading.docx import read_docx

        return list(read_docx(data)), None
    return read_text_citations(DocumentText.from_bytes(data).text, format_name), None


def build_table(documents: Iterable[Document], source: str, date_order: DateOrder | None) -> InputTable:
    """Return one row for each citation in `documents`, and one for each document that has none."""
    cells, rows = list[dict[str, str | None]](), list[InputRow]()
    for document in documents:
        for citation in document.citations:
            cells.append({**document.cells, "link": escape_undecodable(citation.text)})
            row = citation.to_row(date_order, default_date=document.date)
            rows.append(row._replace(location=escape_undecodable(citation.location)))
        if not document.citations:
            cells.append({**document.cells, "link": None})
            rows.append(InputRow(None, None, document.problem or "No link was found in the document."))
        check_row_count(len(rows), source)
    if not any(row.uri_r for row in rows):
        cause = rows[0].problem if rows else "It has no PDF, DOCX, HTML, Markdown, BibTeX or RIS file."
        raise InputError(t"{source} has no link to look up. {cause}")
    return InputTable(pl.DataFrame(cells, dict.fromkeys(cells[0], pl.String)), rows)
