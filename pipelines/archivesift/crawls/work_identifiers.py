"""Distinguishes works by the years, numbers and dates in their records, file names and links.

Two volumes of a serial can have nearly the same text, as when their covers and tables are images.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import unquote

import polars as pl

from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader

type Tokens = tuple[str, ...]

_PERIOD_NAMES = {
    "1": "jan january janvier januar enero gennaio janeiro januari",
    "2": "feb february fevrier februar febrero febbraio fevereiro februari",
    "3": "mar march mars marz maerz marzo marco maart",
    "4": "apr april avril abril aprile",
    "5": "may mai mayo maggio maio mei maj",
    "6": "jun june juin juni junio giugno junho",
    "7": "jul july juillet juli julio luglio julho",
    "8": "aug august aout agosto augustus augusti",
    "9": "sep sept september septembre septiembre settembre setembro",
    "10": "oct october octobre oktober octubre ottobre outubro",
    "11": "nov november novembre noviembre novembro",
    "12": "dec december decembre dezember diciembre dicembre dezembro",
    "spring": "spring printemps fruhjahr primavera",
    "summer": "summer sommer verano",
    "autumn": "autumn fall automne herbst otono",
    "winter": "winter hiver invierno",
}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_TOKEN_BY_WORD = {
    **{name: token for token, names in _PERIOD_NAMES.items() for name in names.split()},
    **{word: str(number) for number, word in enumerate(_ORDINALS.split(), start=1)},
}
# Numbers that differ between the versions or copies of one work.
_IGNORED_NUMBER = re.compile(
    r"(?<![a-z])(?:v|ver|version|rev|revision|draft|final|copy)[ ._-]?\d{1,2}(?:\.\d+)*(?!\d)"
    r"|\b(?:first|second|third) draft\b"
    r"|\d[\d.,]* ?(?:[kmg]i?[bo]|pages|pp)\b"  # A link's "(PDF, 1.2 MB, 14 pages)".
    r"|(?: ?\(\d\)|_0)(?=\.pdf$)"  # A browser's or a CMS's suffix for a second copy.
    r"|(?<![a-z0-9])(?=\d*[a-f])[0-9a-f]{16,}(?![a-z0-9])"  # A hash.
)
_PART = r"(?:part|partie|vol|volume|tome|teil|band|annex|annexe|appendix|chapter)"
_TOKEN = re.compile(rf"{_PART}[ ._-]+([ivx]+|[a-z])(?![a-z])|(\d+|[a-z]+)")
_COMPACT_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([01]\d)([0-3]\d)(?!\d)")
_YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass(frozen=True)
class WorkIdentifiers:
    """A PDF's numbers by field. A PDF can have several file names and links, each with its own tokens."""

    tokens: frozenset[tuple[str, Tokens]] = frozenset()

    def conflicts_with(self, other: WorkIdentifiers) -> bool:
        """Return whether some field has numbers in both, and no value of one agrees with one of the other."""
        shared_fields = {field for field, _ in self.tokens} & {field for field, _ in other.tokens}
        agreeing_fields = {
            field
            for field, tokens in self.tokens
            for other_field, other_tokens in other.tokens
            if field == other_field and _is_subsequence(*sorted((tokens, other_tokens), key=len))
        }
        return shared_fields != agreeing_fields


def read_work_identifiers(reader: Reader, pdfs: pl.DataFrame) -> dict[str, WorkIdentifiers]:
    """Return the identifiers of each `sha256` in `pdfs`."""
    values = defaultdict[str, list[tuple[str, str]]](list)
    for sha256, field, value in reader.query(load_query("documents/work_identifiers"), pdfs=pdfs).iter_rows():
        values[sha256].append((field, value))
    return {sha256: parse_work_identifiers(values[sha256]) for sha256 in pdfs["sha256"]}


def parse_work_identifiers(values: list[tuple[str, str]]) -> WorkIdentifiers:
    """Return the identifiers in `values`, which are pairs of a field and its text."""
    tokens = {
        (field, (value.lower(),) if field in ("doi", "isbn") else _parse_tokens(value)) for field, value in values
    }
    # A year in the file name of one PDF can also conflict with a year in the record of another.
    years = {("year", (token,)) for _, field_tokens in tokens for token in field_tokens if _YEAR.fullmatch(token)}
    return WorkIdentifiers(frozenset((field, field_tokens) for field, field_tokens in tokens | years if field_tokens))


def _parse_tokens(value: str) -> Tokens:
    """Return the numbers, months and part letters of `value`, in order and without leading zeros."""
    decomposed = unicodedata.normalize("NFKD", unquote(value)).lower()
    text = "".join(char for char in decomposed if not unicodedata.combining(char))
    text = _COMPACT_DATE.sub(r"\1 \2 \3", _IGNORED_NUMBER.sub(" ", text))
    tokens = (
        part or (word.lstrip("0") or "0" if word.isdigit() else _TOKEN_BY_WORD.get(word))
        for part, word in _TOKEN.findall(text)
    )
    return tuple(filter(None, tokens))


def _is_subsequence(shorter: Tokens, longer: Tokens) -> bool:
    """Return whether `shorter` is a subsequence of `longer`, as 2024-03 is of 2024-03-04."""
    remaining = iter(longer)
    return all(token in remaining for token in shorter)
