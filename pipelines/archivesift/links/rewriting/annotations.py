"""Formats a memento in each document format's convention, and inserts it into a document."""

import html
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from archivesift.files.dates import DateOrder
from archivesift.links.reading.documents import DocumentText, read_text_citations
from archivesift.links.rows import InputRow


class ArchivedCopy(NamedTuple):
    uri_m: str
    memento_datetime: datetime


Copies = Mapping[tuple[str | None, str | None, datetime | None], ArchivedCopy]
"""By `get_copy_key`."""


def get_copy_key(row: InputRow) -> tuple[str | None, str | None, datetime | None]:
    return row.uri_r, row.fragment, row.accept_datetime


def annotate_document(data: bytes, format_name: str, copies: Copies, date_order: DateOrder | None) -> tuple[bytes, int]:
    """Return `data` with `copies` inserted, and the number of insertions. No byte of `data` is changed or removed."""
    document = DocumentText.from_bytes(data)
    text, insertions = document.text, dict[int, str]()
    newline = "\r\n" if "\r\n" in text else "\n"
    for citation in read_text_citations(text, format_name):
        row = citation.to_row(date_order)
        copy = copies.get(get_copy_key(row))
        if copy and citation.insertion_offset is not None and "memento" not in row.cleanings:
            insertions[citation.insertion_offset] = FORMATTERS[format_name](row, copy).replace("\n", newline)
    pieces, position = [], 0
    for offset in sorted(insertions):
        pieces += [text[position:offset], insertions[offset]]
        position = offset
    return document.encode("".join([*pieces, text[position:]])), len(insertions)


def _escape_uri(uri: str) -> str:
    """Percent-encode the characters of `uri` that are not printable ASCII or are invalid in a URI."""
    return re.sub(r'[^!-~]|["<>\\`{|}]', lambda match: quote(match[0], safe=""), uri)


def _format_html(row: InputRow, copy: ArchivedCopy) -> str:
    """Return the attributes of the Robust Links specification."""
    original_uri = f"{row.uri_r}#{row.fragment}" if row.fragment else row.uri_r or ""
    return (
        f' data-originalurl="{html.escape(_escape_uri(original_uri))}"'
        f' data-versionurl="{html.escape(_escape_uri(copy.uri_m))}"'
        f' data-versiondate="{row.accept_datetime or copy.memento_datetime:%Y-%m-%d}"'
    )


def _format_markdown(row: InputRow, copy: ArchivedCopy) -> str:
    destination = re.sub(r"[()]|&(?=#?\w+;)", r"\\\g<0>", _escape_uri(copy.uri_m))
    return f" ([archived]({destination}))"


def _format_bibtex(row: InputRow, copy: ArchivedCopy) -> str:
    return f"\n  archiveurl = {{{_escape_uri(copy.uri_m)}}},\n  archivedate = {{{copy.memento_datetime:%Y-%m-%d}}},"


FORMATTERS: dict[str, Callable[[InputRow, ArchivedCopy], str]] = {
    "html": _format_html,
    "markdown": _format_markdown,
    "bibtex": _format_bibtex,
}
