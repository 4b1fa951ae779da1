"""The result of every reader: a link with its location and cited date."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from archivesift.files.dates import DateOrder
from archivesift.links.reading.cleaning import Link, clean_link
from archivesift.links.reading.dates import find_access_date, parse_cited_date
from archivesift.links.reading.finder import LinkMatch, find_links
from archivesift.links.rows import InputRow

_SHORT_URI_M = re.compile(
    r"https?://(?:www\.)?(?:perma\.cc/\w{4}-\w{4}|archive\.(?:today|ph|is)/\w{5}|webcitation\.org/\w{9})/?", re.I
)


class Citation(NamedTuple):
    link: Link
    text: str
    """The link as it is written."""
    location: str
    date: str | None = None
    insertion_offset: int | None = None
    """Where a rewriter adds the memento to the document's text. None if it has one, or cannot take one."""

    def to_row(self, date_order: DateOrder | None, *, default_date: str | None = None) -> InputRow:
        """Return the row. Its date is `date`, or else a URI-M's timestamp, or else `default_date`."""
        link = self.link
        if _SHORT_URI_M.fullmatch(link.uri_r):
            problem = "it is an archive's short link, which does not contain the original URI"
            return InputRow(None, None, problem, location=self.location)
        date = self.date or (None if link.memento_datetime else default_date)
        accept_datetime, date_problem = parse_cited_date(date, date_order) if date else (link.memento_datetime, None)
        return InputRow(link.uri_r, accept_datetime, date_problem, link.fragment, self.location, link.cleanings)


class Span(NamedTuple):
    """A range of text that is not searched for links, with the `target` that markup gives it."""

    start: int
    end: int
    target: str | None


def clean_target(target: str) -> Link | None:
    """Return the link in a hyperlink's `target`, or None if it is relative or has another scheme."""
    target = re.sub(r"[\t\r\n]", "", target.strip())
    return clean_link(target) if re.match(r"(?:https?|ftp):/|//|doi:|www\.", target, re.I) else None


def iter_citations(text: str, spans: Sequence[Span], location: str) -> Iterator[tuple[LinkMatch, Citation]]:
    """Yield the links of the sorted `spans`, and those in the rest of `text`, in order."""
    pieces, position = [], 0
    for span in spans:
        if span.end > position:
            pieces += [text[position : span.start], " " * (span.end - max(span.start, position))]
            position = span.end
    masked_text = "".join([*pieces, text[position:]])
    written = [(match, text[match.start : match.end]) for match in find_links(masked_text)]
    for start, end, target in spans:
        if target and (link := clean_target(target)):
            written.append((LinkMatch(start, end, link), target))
    written.sort(key=lambda pair: pair[0].start)
    dates = iter_access_dates(masked_text, (match for match, _ in written))
    for (match, link_text), date in zip(written, dates, strict=True):
        yield match, Citation(match.link, link_text, location, date)


def iter_access_dates(text: str, matches: Iterable[LinkMatch]) -> Iterator[str | None]:
    """Yield the access date that `text` gives for each of `matches`."""
    previous_end = 0
    for match in matches:
        date, previous_end = find_access_date(text, match.start, match.end, previous_end=previous_end)
        yield date


def to_citations(text: str, matches: Sequence[LinkMatch], location: str) -> list[Citation]:
    return [
        Citation(match.link, text[match.start : match.end], location, date)
        for match, date in zip(matches, iter_access_dates(text, matches), strict=True)
    ]
