"""Derives a rule from one corrected value, and applies it to the other PDFs of the same template."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

import polars as pl

from archivesift.crawls.workers import Workers
from archivesift.deposit.records.dates import iter_dates
from archivesift.deposit.records.extract_metadata import iter_extraction_inputs, read_pdf_inputs, start_layout_workers
from archivesift.deposit.records.extraction_input import ExtractionInput, join_lines
from archivesift.deposit.records.identifiers import IDENTIFIER_PARSERS
from archivesift.deposit.records.line_features import is_continued
from archivesift.deposit.records.lines import PrintedLine
from archivesift.deposit.records.name_parser import normalize_name_case, parse_names
from archivesift.deposit.records.titles import MAX_TITLE_LINES
from archivesift.deposit.records.word_lists import normalize_text
from archivesift.progress import track_progress
from archivesift.store.definitions import load_query
from archivesift.store.reader import build_hash_frame
from archivesift.store.workspace import Workspace

MAX_SIBLINGS = 200
MAX_OFFSET = 0.08
"""The maximum vertical distance between corresponding lines of two PDFs, as a fraction of the page."""

_SHARED_FIELDS = ("publisher", "series", "issn", "language", "rights", "type", "subjects")
"""The fields in which siblings commonly have the same value."""


def suggest_sibling_values(
    workspace: Workspace,
    sha256: str,
    values: Mapping[str, str],
    *,
    among: Iterable[str],
    workers: Workers | None = None,
) -> dict[str, dict[str, str]]:
    """Map fields of `values` to their value for each sibling in `among`, read as it was from the PDF `sha256`.

    A sibling is omitted if a person corrected that field, if the rule does not match, or if its value would not change.
    A field is omitted if no sibling is left.
    """
    query, requested = load_query("documents/record_siblings"), build_hash_frame(set(among))
    with workspace.open_reader() as reader:
        rows_by_field = {
            field: reader.query(query, requested=requested, sha256=sha256, field=field, max_count=MAX_SIBLINGS)
            for field, value in values.items()
            if value
        }
    rows_by_field = {field: rows for field, rows in rows_by_field.items() if rows.height > 1}
    if not rows_by_field:
        return {}
    documents = _read_documents(workspace, pl.concat(rows_by_field.values()).select("sha256").unique(), workers)
    return {
        field: suggestions
        for field, rows in rows_by_field.items()
        if (suggestions := dict(_iter_suggestions(field, values[field], rows, documents)))
    }


def _read_documents(
    workspace: Workspace, requested: pl.DataFrame, workers: Workers | None
) -> dict[str, ExtractionInput]:
    with workspace.open_reader() as reader:
        inputs, _ = read_pdf_inputs(reader, requested)
    documents = {}
    with (
        nullcontext(workers) if workers else start_layout_workers(inputs.height) as pool,
        track_progress("Reading similar PDFs", total=inputs.height) as task,
    ):
        for pdf, document in iter_extraction_inputs(workspace, inputs, None, pool):
            documents[pdf["sha256"]] = document
            task.advance()
    return documents


def _iter_suggestions(
    field: str, value: str, rows: pl.DataFrame, documents: Mapping[str, ExtractionInput]
) -> Iterator[tuple[str, str]]:
    """Yield each sibling's hash and new value. `rows` is the result of `record_siblings.sql` for `field`."""
    corrected, *siblings = rows.iter_rows(named=True)
    rule = ReadingRule.from_correction(documents[corrected["sha256"]], field, value)
    for sibling in siblings:
        is_shared = field in _SHARED_FIELDS and sibling["as_read"] == corrected["as_read"]
        suggestion = rule.apply(documents[sibling["sha256"]]) if rule else value if is_shared else None
        if suggestion and suggestion != sibling["value"]:
            yield sibling["sha256"], suggestion


@dataclass(frozen=True)
class ReadingRule:
    """The position of a corrected `value` in one PDF: its lines, and the text before and after it in those lines."""

    field: str
    value: str
    lines: Sequence[PrintedLine]
    prefix: str
    suffix: str
    is_whole_block: bool
    """No line continues the last of `lines`, so a sibling's value may have more lines or fewer."""

    @classmethod
    def from_correction(cls, document: ExtractionInput, field: str, value: str) -> Self | None:
        """Return the rule for the most prominent occurrence of `value` in `document`, or None if it is not printed."""
        lines, rules = document.lines, []
        for start, first in enumerate(lines):
            for stop in range(start + 1, min(start + MAX_TITLE_LINES, len(lines)) + 1):
                if lines[stop - 1].page == first.page and (affixes := _find_affixes(field, value, lines[start:stop])):
                    is_whole_block = stop == len(lines) or not is_continued(lines[stop - 1], lines[stop])
                    if len(affixes[0]) < len(join_lines([first])):
                        rules.append(cls(field, value, lines[start:stop], *affixes, is_whole_block))
                    break
        return min(rules, key=lambda rule: (rule.lines[0].page, -rule.lines[0].size), default=None)

    def apply(self, document: ExtractionInput) -> str | None:
        """Return the value at the corresponding position of `document`, or None if its layout differs."""
        starts = [index for index, line in enumerate(document.lines) if self._is_corresponding(line)]
        for start in sorted(starts, key=lambda index: self._measure_offset(document.lines[index])):
            if value := self._parse_lines(self._select_lines(document.lines, start)):
                return self.value if normalize_text(value) == normalize_text(self.value) else value
        return None

    def _is_corresponding(self, line: PrintedLine) -> bool:
        first = self.lines[0]
        is_same_font = line.font == first.font and not abs(line.size / first.size - 1) > 0.1
        has_label = any(map(str.isalpha, self.prefix))  # A label identifies the line at any position.
        return line.page == first.page and is_same_font and (has_label or self._measure_offset(line) <= MAX_OFFSET)

    def _measure_offset(self, line: PrintedLine) -> float:
        """Return the distance from the rule's first line. Without a layout, only the same line number is near."""
        return abs(line.top - self.lines[0].top) if line.font else abs(line.number - self.lines[0].number)

    def _select_lines(self, lines: Sequence[PrintedLine], start: int) -> Sequence[PrintedLine]:
        """Return the lines from `start` that span as many blocks as the rule's, or else as many lines."""
        if not (self.is_whole_block and lines[start].font):
            return lines[start : start + len(self.lines)]
        break_count = sum(not is_continued(*self.lines[index : index + 2]) for index in range(len(self.lines) - 1))
        stop = start + 1
        while stop < min(len(lines), start + MAX_TITLE_LINES) and lines[stop].page == lines[start].page:
            break_count -= not is_continued(lines[stop - 1], lines[stop])
            if break_count < 0:
                break
            stop += 1
        return lines[start:stop]

    def _parse_lines(self, lines: Sequence[PrintedLine]) -> str | None:
        text = join_lines(lines)
        if self.field == "authors":
            return "; ".join(_parse_authors(lines))
        if self.field == "date":
            return next((value for value, _ in iter_dates(text)), None)
        if self.field in IDENTIFIER_PARSERS:
            return IDENTIFIER_PARSERS[self.field](text)
        match = re.fullmatch(rf"(?i){_to_affix_pattern(self.prefix)}(.+?){_to_affix_pattern(self.suffix)}", text)
        if not match and self.field in (
            "number",
            "series",
            "publisher",
        ):  # The rest of the line may be each PDF's own title.
            shape = _to_affix_pattern(self.value)
            match = re.match(rf"(?i){_to_affix_pattern(self.prefix)}({shape})(?!\w)", text)
        return match[1].strip() if match else None


def _find_affixes(field: str, value: str, lines: Sequence[PrintedLine]) -> tuple[str, str] | None:
    """Return the text of `lines` before and after `value`, or None if they do not contain it."""
    text = join_lines(lines)
    if field == "authors":
        expected, names = value.split(";"), _parse_authors(lines)
        is_match = _to_word_set(expected) == _to_word_set(names) and bool(_parse_authors(lines[:1]))
    elif field == "date":
        is_match = len(lines) == 1 and any(date == value for date, _ in iter_dates(text))
    elif field in IDENTIFIER_PARSERS:
        is_match = len(lines) == 1 and IDENTIFIER_PARSERS[field](text) == value
    else:
        words = r"\W*".join(re.findall(r"\w+", value))
        closing = r"[?!)\]\"”’]*"
        match = re.search(rf"(?i)(?<!\w){words}(?!\w){closing}", text) if words else None
        return (text[: match.start()], text[match.end() :]) if match else None
    return ("", "") if is_match else None


def _parse_authors(lines: Sequence[PrintedLine]) -> list[str]:
    return [normalize_name_case(name.text) for line in lines for name in parse_names(line.text)]


def _to_word_set(names: Iterable[str]) -> set[str]:
    return set(normalize_text(" ".join(names)).split())


def _to_affix_pattern(text: str) -> str:
    """Return a pattern for `text` in which each date, number and dash matches any other."""
    for _, match in iter_dates(text):
        text = text.replace(match[0], "\0")
    wildcards = {"\0": r"(?:\d+\w* )?(?:[^\W\d]+\.? )?(?:\d+\w*,? )?\d[\d./-]+", " ": r"\s*"} | dict.fromkeys(
        "-–—", "[-–—]"
    )
    parts = re.findall(r"(?s)\d+|.", text)
    return "".join(r"\d+" if part.isdigit() else wildcards.get(part, re.escape(part)) for part in parts)
