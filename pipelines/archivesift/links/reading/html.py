"""Reads the anchors of an HTML document, and the links in its visible text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from archivesift.links.reading.citations import Citation, Span, iter_citations

ROBUST_LINK_ATTRIBUTES = ("data-originalurl", "data-versionurl", "data-versiondate")

_INLINE_TAGS = frozenset(("b", "i", "u", "em", "strong", "span", "font", "wbr"))
_UNREAD_TAGS = frozenset(("script", "style"))


class _AnchorParser(HTMLParser):
    """Collects the visible text, with one space for each anchor. Unlike selectolax, it reports source positions."""

    def __init__(self, source: str, first_line: int) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.spans: list[Span] = []
        self.anchors: dict[int, tuple[int, dict[str, str | None]]] = {}
        """The source offset after `<a`, and the attributes, by offset in the visible text."""
        self._line_offsets = [0, *(match.end() for match in re.finditer("\n", source))]
        self._piece_offsets, self._piece_lines = [0], list[int]()
        self._first_line, self._base_uri = first_line, ""
        self._skipped_tag: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes, offset = dict(reversed(attrs)), self._piece_offsets[-1]
        target = attributes.get("data-originalurl") or attributes.get("href")
        if tag == "base":
            self._base_uri = self._base_uri or target or ""
        if tag == "a" and target and not target.startswith("#"):
            with suppress(ValueError):  # A malformed host is rejected later.
                target = urljoin(self._base_uri, target)
            line, column = self.getpos()
            self.spans.append(Span(offset, offset + 1, target))
            self.anchors[offset] = (self._line_offsets[line - 1] + column + len("<a"), attributes)
            self._skipped_tag = tag
        elif tag in _UNREAD_TAGS:
            self._skipped_tag = tag
        if tag not in _INLINE_TAGS:
            self._add_piece(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag in (self._skipped_tag, "p", "li", "td"):  # These also close an unclosed anchor.
            self._skipped_tag = None
        if tag not in _INLINE_TAGS:
            self._add_piece(" ")

    def handle_data(self, data: str) -> None:
        if not self._skipped_tag:
            for line_index, line in enumerate(data.split("\n")):
                self._add_piece(" " * bool(line_index) + line, line_index)

    def get_line_number(self, offset: int) -> int:
        return self._piece_lines[bisect_right(self._piece_offsets, offset) - 1]

    def _add_piece(self, text: str, line_index: int = 0) -> None:
        self.pieces.append(text)
        self._piece_offsets.append(self._piece_offsets[-1] + len(text))
        self._piece_lines.append(self._first_line + self.getpos()[0] - 1 + line_index)


def read_html(source: str, first_line: int = 1) -> Iterator[Citation]:
    """Yield the citations in `source`. Only an anchor without Robust Links attributes has an insertion offset."""
    parser = _AnchorParser(source, first_line)
    parser.feed(source)
    parser.close()
    for match, citation in iter_citations("".join(parser.pieces), parser.spans, ""):
        offset, attributes = parser.anchors.get(match.start, (None, {}))
        yield citation._replace(
            location=f"line {parser.get_line_number(match.start)}",
            date=attributes.get("data-versiondate") or citation.date,
            insertion_offset=None if attributes.keys() & ROBUST_LINK_ATTRIBUTES else offset,
        )
