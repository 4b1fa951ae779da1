"""Parses cited dates, which may be partial or inside a phrase such as "(last visited Mar. 4, 2015)"."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from archivesift.files.dates import DateOrder, is_order_ambiguous, parse_date
from archivesift.memento.datetimes import parse_timestamp

UNREADABLE_DATE = "the date cannot be read, so the latest memento is given"
AMBIGUOUS_DATE = "the order of the date's day and month is ambiguous, so the latest memento is given"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = (
    rf"\b(?:{_MONTH}\s+{_DAY},?\s+\d{{4}}|(?:{_DAY}\.?[\s-]+(?:of\s+)?)?{_MONTH},?[\s-]+\d{{4}}"
    rf"|\d{{4}},?\s+{_MONTH}\s+{_DAY}|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d))(?!\d)"
)
_ACCESS = rf"(?:last\s+|date\s+)?(?:visited|accessed|retrieved|viewed|consulted|cited)(?:\s+on)?:?\s+({_DATE})"
_ACCESS_AFTER_LINK = re.compile(rf"\W*+{_ACCESS}", re.I)
_ACCESS_BEFORE_LINK = re.compile(rf"{_ACCESS}\W*+(?:available\s+)?(?:from|at)?\W*+$", re.I)
_MAX_PHRASE_CHARACTERS = 100


def find_access_date(text: str, start: int, end: int, *, previous_end: int) -> tuple[str | None, int]:
    """Return the access date next to the link `text[start:end]`, and the end of the text that was consumed.

    The text before `previous_end` belongs to the previous link.
    """
    if match := _ACCESS_AFTER_LINK.match(text, end, end + 10 * _MAX_PHRASE_CHARACTERS):
        return match[1], match.end()
    match = _ACCESS_BEFORE_LINK.search(text, max(previous_end, start - _MAX_PHRASE_CHARACTERS), start)
    return match[1] if match else None, end


def extract_date(text: str) -> str:
    """Return the only date in the phrase `text`, or else `text`."""
    dates = re.findall(_DATE, text[: 10 * _MAX_PHRASE_CHARACTERS], re.I)
    return dates[0] if len(dates) == 1 else text


@lru_cache(maxsize=2**14)
def parse_cited_date(text: str, order: DateOrder | None) -> tuple[datetime | None, str | None]:
    """Return the UTC datetime of `text`, or None and the reason. A year or a month means its start."""
    date = " ".join(extract_date(text).split())
    parsed = parse_date(text, order=order) or parse_date(date, order=order) or _parse_period(date)
    if parsed:
        return parsed.replace(microsecond=0, tzinfo=UTC), None
    return None, AMBIGUOUS_DATE if is_order_ambiguous(date) else UNREADABLE_DATE


def _parse_period(text: str) -> datetime | None:
    if re.fullmatch(rf"{_MONTH},?[\s-]+\d{{4}}", text, re.I):
        return parse_date(f"1 {text}")
    if match := re.fullmatch(r"(\d{4})[-/](\d\d?)/*|(\d\d?)[-/.](\d{4})", text):
        return parse_timestamp(f"{match[1] or match[4]}{match[2] or match[3]:0>2}")
    return parse_timestamp(text.strip("()[]./"))
