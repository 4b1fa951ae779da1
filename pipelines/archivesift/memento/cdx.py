"""The rows of a CDX index, from a file or a CDX API: plain CDX, CDXJ, JSON Lines and Wayback's JSON."""

import json
import re
from typing import NamedTuple

import polars as pl

from archivesift.errors import InputError

PREFIX_PATTERN = re.compile(r'\s*(?:!.*\n)*(?:CDX( [A-Za-z]\b)+|[^\s<]\S* \d{12,17} (?:\{|\S+ \S+ )|\{"urlkey")')
"""Matches the start of a line-based index."""

JSON_PREFIX_PATTERN = re.compile(r'\s*(\[\s*){1,2}(?=[^\]\[{]*"original")(?=[^\]\[{]*"timestamp")')
"""Matches the field names that start Wayback's JSON, as one array or one row per line."""

IS_ROW = ~pl.col("text").str.contains(r"^(CDX |!|$)")
"""False for a legend, a line of metadata and an empty line."""

_DEFAULT_LEGEND = ["N", "b", "a", "m", "s"]  # The key, timestamp, original URI, media type and status.
_STATUS = r"^-?[0-9]*$"
_MEDIA_TYPE = r"(?i)^((application|audio|font|image|text|video|warc)/|unk$|no-type$)"
_RESUME_KEY = re.compile(r"\n\r?\n(\S+)\Z")
_IS_FUZZY = pl.col("text").str.contains(r'"is_fuzzy": ?"?(1|true)')  # pywb's capture of a similar URI.
_ROW_SCHEMA = {"uri_r": pl.String, "timestamp": pl.String}


class CdxFields(NamedTuple):
    """Expressions that extract the original URI and timestamp from a column `text` of trimmed lines."""

    uri_r: pl.Expr
    timestamp: pl.Expr


class CdxPage(NamedTuple):
    rows: pl.DataFrame
    """`uri_r` and `timestamp`, as text. They are null in a row that cannot be read."""
    resume_key: str | None
    """Wayback's pagination token, present if more rows follow."""
    is_pywb: bool
    """pywb has no resume key. It numbers its pages, and does not say whether another follows."""


def detect_fields(first_line: str, source: str = "The index") -> CdxFields:
    """Return the field expressions for the format of `first_line`. `source` names the index in errors."""
    text = pl.col("text")
    tokens = text.str.extract_all(r"\S+")
    if first_line.startswith("{"):
        uri_r = text.str.json_path_match("$.original" if '"original"' in first_line else "$.url")
        return CdxFields(uri_r, text.str.json_path_match("$.timestamp"))
    if first_line.startswith("!") or re.match(r"\S+ \d+ \{", first_line):
        uri_r = text.str.extract(r" (\{.*)").str.json_path_match("$.url")
        return CdxFields(uri_r, tokens.list.get(1, null_on_oob=True))
    return _detect_plain_fields(tokens, first_line.split(), source)


def _detect_plain_fields(tokens: pl.Expr, first_row: list[str], source: str) -> CdxFields:
    """Return the fields of plain CDX. The URI is null if it may be truncated or contain a space."""
    if first_row[:1] == ["CDX"]:
        legend, width = first_row[1:], pl.lit(len(first_row) - 1)
    else:
        has_status = any(re.match(_STATUS, token) for token in first_row[4:5])
        legend, width = _DEFAULT_LEGEND[: 5 if has_status else 3], tokens.list.len().mode().min()
    if not {"a", "b"} <= set(legend):
        raise InputError(t"{source} has no original URI (a) or date (b) in its CDX legend. Index it again.")
    field = {letter: tokens.list.get(index, null_on_oob=True) for index, letter in enumerate(legend)}
    is_complete = tokens.list.len() == width
    if "ams" in "".join(legend):  # A media type and a status show where the URI ends, whatever follows them.
        has_type = field["m"].str.contains(_MEDIA_TYPE)
        is_complete = (is_complete | has_type) & field["s"].str.contains(_STATUS)
    return CdxFields(pl.when(is_complete).then(field["a"]), field["b"])


def parse_timestamps(timestamp: pl.Expr) -> pl.Expr:
    """Parse `timestamp`, of 12 to 17 digits, as UTC to the second. A day or month of 00 gives null."""
    digits = timestamp.str.extract(r"^([0-9]{12,17})$").str.slice(0, 14).str.pad_end(14, "0")
    return digits.str.to_datetime("%Y%m%d%H%M%S", strict=False, time_unit="us")


def parse_page(text: str) -> CdxPage:
    """Parse the CDX API response `text`. Raise `InputError` for anything else, such as HTML."""
    text = text.strip()
    if not text or text.startswith("["):
        return _parse_json_table(text or "[]")
    if not (PREFIX_PATTERN.match(text[:65_536]) or text.startswith("{")):
        raise InputError("The answer is not a CDX index.")
    resume = _RESUME_KEY.search(text, max(len(text) - 65_536, 0))
    lines = pl.Series("text", (text[: resume.start()] if resume else text).split("\n")).str.strip_chars()
    rows = lines.to_frame().filter(IS_ROW, ~_IS_FUZZY).select(**detect_fields(lines[0])._asdict())
    return CdxPage(rows, resume[1] if resume else None, is_pywb=lines[0].endswith("}"))


def _parse_json_table(text: str) -> CdxPage:
    """Parse Wayback's JSON: a header row, the captures, and optionally an empty row and a resume key."""
    try:
        names, *rows = json.loads(text) or [["original", "timestamp"]]
        resume_key = str(rows.pop()[0]) if rows[-2:-1] == [[]] else None
        uri_r, timestamp = names.index("original"), names.index("timestamp")
        pairs = [(str(row[uri_r]), str(row[timestamp])) for row in rows if row]
        return CdxPage(pl.DataFrame(pairs, _ROW_SCHEMA, orient="row"), resume_key, is_pywb=False)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError("The answer is not a table of captures.") from error
