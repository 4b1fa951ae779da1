"""Parsing dates in common formats into naive UTC datetimes."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import polars as pl
from dateutil import parser

from archivesift.errors import InputError
from archivesift.messages import MessageLike

DateOrder = Literal["dmy", "mdy"]

_DAY_AND_MONTH = r"^(\d{1,2})[/-](\d{1,2})[/-](?:\d{4}|\d{2})(?:\D|$)"
_COMMON_FORMATS = ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_MAX_CHARACTERS = 64


def parse_date(text: str, *, order: DateOrder | None = None) -> datetime | None:
    """Parse `text`. Return None if it is not a complete date, or is ambiguous without `order`.

    Accepts ISO 8601, HTTP dates, month names, archive timestamps, Unix times and spreadsheet day numbers. A time
    without a zone is UTC.
    """
    text = text.strip()
    try:
        timestamp = _parse_any_format(text, order) if len(text) <= _MAX_CHARACTERS else None
        return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp and timestamp.tzinfo else timestamp
    except ValueError, ArithmeticError, parser.UnknownTimezoneWarning:
        return None


def is_order_ambiguous(text: str) -> bool:
    """Return whether `text` depends on the order of day and month, as 01/02/2024 does."""
    match = re.match(_DAY_AND_MONTH, text)
    return match is not None and int(match[1]) != int(match[2]) and max(map(int, match.groups())) <= 12


def find_date_order(cells: pl.Series) -> DateOrder | None:
    """Infer the order from the days above 12 in `cells`. Return None if there are none, or they conflict."""
    parts = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int8, strict=False)
    is_day_first, is_month_first = ((part > 12).any() for part in parts)
    return None if is_day_first == is_month_first else "dmy" if is_day_first else "mdy"


@dataclass
class DateReader:
    """Parses the date columns of one table in chunks. An ambiguous day and month order raises `InputError`."""

    source: str
    order: DateOrder | None = None
    """If None, it is inferred from the first chunk with a day above 12."""
    advice: MessageLike = "Write the dates as YYYY-MM-DD."

    def read(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Parse the columns `names` of `frame`, a chunk from `tabular`. Invalid dates become null."""
        if self.order is None and names:
            self.order = self._infer_order(frame.unpivot(list(names), index="line"))
        return frame.with_columns(self._read_column(frame[name]) for name in names)

    def _infer_order(self, cells: pl.DataFrame) -> DateOrder | None:
        parts = pl.col("value").str.extract_groups(_DAY_AND_MONTH).struct
        first, second = (parts.field(group).cast(pl.Int8, strict=False) for group in "12")
        dates = cells.filter(first != second)
        if dates.is_empty():
            return None
        if order := find_date_order(dates["value"]):
            return order
        line, value = dates.select("line", "value").row(0)
        raise InputError(
            t"{self.source}, line {line}: cannot tell whether dates like {value!r} "
            t"put the day or the month first. {self.advice}"
        )

    def _read_column(self, cells: pl.Series) -> pl.Series:
        # Polars would parse "24-01-02" as the year 24.
        iso = pl.when(pl.lit(cells).str.contains(r"^\d{4}-")).then(cells)
        common = (iso.str.to_datetime(date_format, strict=False, time_unit="us") for date_format in _COMMON_FORMATS)
        timestamps = pl.select(pl.coalesce(common)).to_series()
        others = cells.filter(timestamps.is_null()).drop_nulls().unique()
        if not others.is_empty():
            parsed = pl.Series([parse_date(text, order=self.order) for text in others], dtype=timestamps.dtype)
            timestamps = timestamps.fill_null(cells.replace_strict(others, parsed, default=None))
        return timestamps.alias(cells.name)


def _parse_any_format(text: str, order: DateOrder | None) -> datetime | None:
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        return _parse_number(text.replace(",", "."))
    if match := re.match(_DAY_AND_MONTH, text):
        first, second = int(match[1]), int(match[2])
        day, month = (first, second) if order == "dmy" or (not order and first > 12) else (second, first)
        is_unambiguous = order is not None or day > 12 or day == month
        return _parse_free_form(text, is_day_first=day == first) if is_unambiguous and month <= 12 else None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_free_form(text, is_day_first=bool(re.match(r"\d{1,2}\.", text)))


def _parse_number(text: str) -> datetime | None:
    digit_count = len(text.partition(".")[0])
    if digit_count in (8, 10, 12, 14) and re.fullmatch(r"(199|20)\d+", text):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:].ljust(6, '0')}")
    if digit_count == 5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    if digit_count in (9, 10, 12, 13):
        return datetime.fromtimestamp(float(text) / (1000 if digit_count > 10 else 1), UTC)
    return None


def _parse_free_form(text: str, *, is_day_first: bool) -> datetime | None:
    # dateutil fills missing fields from `default`, so two defaults agree only on a complete date.
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        one, other = (
            parser.parse(text, dayfirst=is_day_first, default=default)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    return one if one == other else None
