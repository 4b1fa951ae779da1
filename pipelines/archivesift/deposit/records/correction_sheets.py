"""Loads an edited CSV export, or any sheet with its headings, as corrections.

Only edited cells are applied. The column `record_key` identifies them, so a stale sheet does not revert later changes.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from archivesift.crawls.sources.files import to_source_name
from archivesift.deposit.records.catalogue import format_kinds, read_authors, read_records
from archivesift.deposit.records.corrections import (
    Correction,
    add_author_kinds,
    build_checks,
    parse_kinds,
    read_correction_history,
    store_corrections,
)
from archivesift.deposit.records.extract_metadata import describe_pdfs
from archivesift.deposit.records.extraction_input import FIELDS
from archivesift.deposit.records.values import (
    AUTHOR_KINDS,
    LIST_FIELDS,
    TICK_WORDS,
    compute_record_key,
    is_record_key,
    is_unedited,
    remove_formula_guard,
    split_names,
    to_single_line,
    validate_value,
)
from archivesift.documents.labels.collections import check_collection
from archivesift.documents.labels.holds import REVIEW_PAGE
from archivesift.documents.labels.sheet import (
    IDENTIFIER_COLUMNS,
    MAX_REPORTED_REJECTS,
    VALUE_SEPARATOR,
    add_rejects,
    add_unread_notice,
    build_content,
    explain_mismatch,
    match_rows,
    parse_booleans,
    read_rows,
    replace_rejects,
)
from archivesift.errors import InputError
from archivesift.files.dates import DateOrder, find_date_order, is_order_ambiguous, parse_date
from archivesift.reports.report import Report
from archivesift.store.reader import build_hash_frame
from archivesift.store.workspace import Workspace

_COLUMNS = {field: (f"dc.{field}",) for field in FIELDS} | {
    "authors": ("author", "creator", "creators", "dc.contributor.author", "dc.creator"),
    "date": ("date_issued", "issue_date", "publication_date", "dc.date.issued", "dc.date", "year"),
    "language": ("dc.language.iso", "dc.language"),
    "abstract": ("dc.description.abstract",),
    **{field: (f"dc.identifier.{field}",) for field in ("doi", "isbn", "issn")},
    "subjects": ("subject", "dc.subject", "keywords"),
    AUTHOR_KINDS: ("author_kind", "author_types", "author_type"),
    "checked": ("is_checked",),
}
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y/%m/%d", "%b-%y", "%d-%b-%Y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y"),
)

type Edits = dict[tuple[str, str], str]
"""New values, by hash and field."""


@dataclass(frozen=True)
class CorrectionLoadResult:
    source: str
    row_count: int
    corrections: list[Correction]
    rejects: pl.DataFrame
    """The `line`, `reason` and `content` of each rejected row."""
    unedited: pl.DataFrame
    """The `line`, `field` and `cell` of each cell that differs from its `record`, but is no edit."""
    ignored_columns: tuple[str, ...]
    checked_count: int

    def build_report(self, *, max_rejects: int | None = MAX_REPORTED_REJECTS) -> Report:
        records = len({correction.sha256 for correction in self.corrections})
        checked = f" Marked as checked: {self.checked_count:,}." if self.checked_count else ""
        report = Report(f"Corrections from {self.source}").add_text(
            f"Rows read: {self.row_count:,}. Records changed: {records:,}. Rows set aside: {self.rejects.height:,}."
            f"{checked}"
        )
        if self.corrections:
            fields = pl.Series("field", [correction.field for correction in self.corrections])
            report.add_table(fields.value_counts(name="corrections").sort("field"))
        add_unread_notice(report, self.ignored_columns)
        if self.unedited.height:
            report.add_text(
                t"Cells that differ from their record, and were not applied: {self.unedited.height:,}. "
                t"A spreadsheet reformatted them, or the record was corrected after the export."
            )
            report.add_table(self.unedited[:max_rejects])
        add_rejects(report, self.rejects, max_rejects)
        return report


def load_corrections(
    workspace: Workspace, file: Path, *, collection: str | None = None, by: str = "", source: str | None = None
) -> CorrectionLoadResult:
    """Store the edited cells of `file`. A row with an invalid value is rejected entirely."""
    if collection:
        check_collection(workspace, collection)
    table = read_rows(file, _COLUMNS | {"record_key": ()}, multivalued=("subjects",), source=source)
    rows = table.rows
    fields = {tab: [field for field in _COLUMNS if field in names] for tab, names in table.columns_by_tab.items()}
    if not any(fields.values()):
        sheet_name = source or file
        raise InputError(t"{sheet_name} has no column of a record. Give it some of: {', '.join(FIELDS)}.")
    with workspace.open_reader() as reader:
        rows = rows.with_columns(match_rows(reader, rows))
    matched_sha256s = rows.filter(pl.col("matches").list.len() == 1)["matches"].list.first()
    describe_pdfs(workspace, matched_sha256s)
    name = source or file.name
    with workspace.open_reader() as reader:
        records = read_records(reader, matched_sha256s, collection)
        kinds = [format_kinds(authors) for authors in read_authors(reader, records["sha256"]).values()]
        collector = _EditCollector(
            name,
            fields,
            {tab: find_date_order(cells["date"]) for (tab,), cells in rows.group_by("tab")},
            records.with_columns(pl.Series(AUTHOR_KINDS, kinds, pl.String)),
            read_correction_history(reader, build_hash_frame(matched_sha256s.unique())),
        )
    rows = rows.with_columns(
        fault=pl.coalesce("fault", explain_mismatch()),
        is_checked=parse_booleans(pl.col("checked"), yes=TICK_WORDS),
    )
    reasons = [row["fault"] or collector.add_row(row) for row in rows.iter_rows(named=True)]
    rejects = rows.select(
        "line",
        reason=pl.Series(reasons, dtype=pl.String),
        content=build_content(pl.coalesce(*IDENTIFIER_COLUMNS), pl.col("title")),
    ).drop_nulls("reason")
    edits = [Correction(*location, value) for location, value in collector.edits.items()]
    with workspace.open_reader() as reader:
        corrections = add_author_kinds(
            reader,
            [edit for edit in edits if edit.field != AUTHOR_KINDS],
            {edit.sha256: edit.value for edit in edits if edit.field == AUTHOR_KINDS and edit.value},
        )
        checks = build_checks(reader, collector.checked, corrections)
    store_corrections(workspace, corrections + checks, by=by, source=name)
    location = source or to_source_name(file, workspace.root)
    replace_rejects(workspace, {"rows": "rejected corrections", "sheet": location}, location, rejects)
    unedited = pl.DataFrame(collector.unedited, ["line", "field", "cell", "record"], orient="row")
    return CorrectionLoadResult(name, rows.height, corrections, rejects, unedited, table.unread, len(collector.checked))


class _EditCollector:
    """Compares sheet rows with the current records, and collects the edits."""

    def __init__(
        self,
        name: str,
        fields_by_tab: dict[str | None, list[str]],
        date_orders: dict[str | None, DateOrder | None],
        records: pl.DataFrame,
        history: pl.DataFrame,
    ) -> None:
        self.edits: Edits = {}
        self.checked: set[str] = set()
        self.unedited: list[tuple[int, str, str, str]] = []
        self._name, self._fields_by_tab, self._date_orders = name, fields_by_tab, date_orders
        self._records = {record["sha256"]: record for record in records.iter_rows(named=True)}
        self._history: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for correction in history.iter_rows(named=True):
            self._history[correction["sha256"], correction["field"]].append(correction)

    def add_row(self, row: dict[str, Any]) -> str | None:
        """Collect the edits of `row`, or return the reason for rejecting it."""
        try:
            edits = dict(self._iter_edits(row))
            edits |= self._get_kinds_edit(row, edits)
            is_checked = self._is_newly_checked(row, edits)
        except InputError as error:
            return str(error)
        if any(self.edits.get(edit_key, value) != value for edit_key, value in edits.items()):
            return "an earlier row gives this PDF another value"
        self.edits |= edits
        if is_checked:
            self.checked.update(row["matches"])
        return None

    def _get_kinds_edit(self, row: dict[str, Any], edits: Edits) -> Edits:
        """Return the edit of `author_kinds` in `row`, if any. `edits` are the row's other edits."""
        (sha256,), text = row["matches"], row[AUTHOR_KINDS]
        record, history = self._records[sha256], self._history[sha256, "authors"]
        is_same_source = bool(history) and history[-1]["source"] == self._name
        # Without a key, kinds that equal the record's are taken as exported, so that new names do not inherit them.
        key = row["record_key"] if is_record_key(row["record_key"]) else compute_record_key(record)
        is_exported = text and is_unedited(AUTHOR_KINDS, text, key)
        is_same_authors = not row["authors"] or is_unedited("authors", row["authors"], key)
        if not text or (is_exported and not (is_same_source and is_same_authors)):
            return {}
        names = split_names(edits.get((sha256, "authors"), record["authors"]))
        if row["authors"] and names != split_names(validate_value("authors", remove_formula_guard(row["authors"]))):
            raise InputError(t"its authors have changed since the export: set their kinds in a new export")
        kinds = "; ".join(parse_kinds(text, len(names))) if names else ""
        is_unchanged = kinds == record[AUTHOR_KINDS] and (sha256, "authors") not in edits
        return {} if is_unchanged or not kinds else {(sha256, AUTHOR_KINDS): kinds}

    def _is_newly_checked(self, row: dict[str, Any], edits: Edits) -> bool:
        """Return whether `row` marks its record as checked. The check must be of the record's current title."""
        (sha256,) = row["matches"]
        record = self._records[sha256]
        if row["checked"] and row["is_checked"] is None:
            raise InputError(t"{row['checked'][:40]!r} under checked is neither yes nor no")
        if not row["is_checked"] or record["is_checked"]:
            return False
        if not (title := edits.get((sha256, "title"), record["title"])):
            raise InputError(t"a checked record needs a title: type one, or make one up in square brackets")
        cell = validate_value("title", remove_formula_guard(row["title"] or ""))
        if record["needs_check"] and cell and cell != validate_value("title", title):
            raise InputError(t"its title has been read again since the export: check it in a new export")
        return True

    def _iter_edits(self, row: dict[str, Any]) -> Iterator[tuple[tuple[str, str], str]]:
        (sha256,), key = row["matches"], row["record_key"] if is_record_key(row["record_key"]) else None
        for field in (field for field in self._fields_by_tab[row["tab"]] if field in FIELDS):
            text = cell = remove_formula_guard(row[field] or "")
            current_value, history = self._records[sha256][field] or "", self._history[sha256, field]
            if field == "date":
                text = _apply_date_order(text, self._date_orders[row["tab"]])
            if to_single_line(text) == to_single_line(current_value) or not (text or key):
                continue
            # Typing the exported value back into the sheet that changed it is an edit.
            is_same_source = bool(history) and history[-1]["source"] == self._name
            if key and not is_same_source and not history and is_unedited(field, text, key):
                continue
            variants = [text, *_iter_original_values(field, text, is_rewritten=text != cell)]
            is_exported = key and not is_same_source and any(is_unedited(field, variant, key) for variant in variants)
            if is_exported or current_value in variants or _is_rounded(field, text, current_value):
                is_same_day = field == "date" and variants[1:2] == [current_value]
                if not is_same_day:
                    self.unedited.append((row["line"], field, cell[:60], current_value[:60]))
                continue
            if VALUE_SEPARATOR in text and field not in LIST_FIELDS:
                raise InputError(t"it gives several values for the {field}")
            if (value := validate_value(field, text)) == current_value:
                continue
            sources = {past["source"] for past in history if past["value"] == value} - {REVIEW_PAGE}
            is_outdated = sources and not is_unedited(field, current_value, key) if key else self._name in sources
            if is_outdated and not is_same_source:
                raise InputError(t"its {field} has been corrected since this value: to restore it, edit a new export")
            yield (sha256, field), value


def _apply_date_order(text: str, order: DateOrder | None) -> str:
    """Return a date such as 10/8/2018 in ISO form, by its column's `order`, and any other `text` as it is."""
    if not re.match(r"\d\d?[/-]\d\d?[/-]\d\d", text):
        return text
    is_ambiguous = is_order_ambiguous(text)
    if is_ambiguous and order is None:
        raise InputError(t"no date shows whether {text!r} has the day or the month first: write YYYY-MM-DD")
    timestamp = parse_date(text, order=order if is_ambiguous else None)
    if timestamp and timestamp.year > date.today().year + 1 and str(timestamp.year) not in text:
        timestamp = timestamp.replace(year=timestamp.year - 100)  # A two-digit year is in the past.
    return timestamp.date().isoformat() if timestamp else text


def _is_rounded(field: str, text: str, current_value: str) -> bool:
    """Return whether `text` is a spreadsheet's formatting of `current_value`, such as 9.78031E+12, or 7 for 007."""
    if field in ("isbn", "number"):
        with suppress(ValueError):
            digits = len(re.sub(r"\D", "", text.upper().partition("E")[0]))
            if "E+" in text.upper():
                return abs(float(text.replace(",", ".")) / float(current_value) - 1) < math.pow(10, 1 - digits)
            return float(text) == float(current_value)
    return False


def _iter_original_values(field: str, text: str, *, is_rewritten: bool) -> Iterator[str]:
    """Yield the values that a spreadsheet's date autoformatting could have converted to `text`."""
    if field == "number":
        for day in _iter_parsed_dates(f"{text}-2000" if re.fullmatch(r"\d+-[A-Za-z]+", text) else text):
            yield from _iter_date_like_numbers(day)
    elif field == "date" and (is_rewritten or not re.fullmatch(r"\d{4}-\d\d-\d\d", text)):
        for day in _iter_parsed_dates(text):
            yield day.isoformat()
            if day.day == 1:
                yield f"{day:%Y-%m}"


def _iter_parsed_dates(text: str) -> Iterator[date]:
    if re.fullmatch(r"[0-9]{5}", text):
        yield date(1899, 12, 30) + timedelta(days=int(text))  # A spreadsheet's serial day number.
    for pattern in _DATE_FORMATS:
        with suppress(ValueError):
            yield datetime.strptime(text, pattern).date()


def _iter_date_like_numbers(day: date) -> Iterator[str]:
    parts = [(day.year, day.month), (day.month, day.year), (day.month, day.day), (day.day, day.month)]
    for first, second in [*parts, (day.month, day.year % 100), (day.year % 100, day.month)]:
        for separator in "-/":
            yield from (
                f"{first}{separator}{second}",
                f"{first}{separator}{second:02}",
                f"{first:02}{separator}{second:02}",
            )
