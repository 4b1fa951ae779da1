"""Writes a sheet of groups and their issuing bodies, and loads it as confirmations.

The column `row_key` is a checksum of the exported name, so a row counts only if a person edited or confirmed it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from archivesift.crawls.sources.files import to_source_name
from archivesift.deposit.records.issuing_bodies import GroupIndex, IssuerGroup, confirm_issuers
from archivesift.deposit.records.values import TICK_WORDS, compute_checksum, remove_formula_guard, validate_name
from archivesift.documents.labels.sheet import (
    MAX_REPORTED_REJECTS,
    add_rejects,
    build_reject_frame,
    parse_booleans,
    replace_rejects,
)
from archivesift.errors import InputError
from archivesift.files.outputs import format_csv
from archivesift.files.tabular import Columns, read_sheet
from archivesift.reports.report import Report
from archivesift.store.workspace import Workspace

_HEADER = (
    "group",
    "issuing_body",
    "confirmed",
    "status",
    "pdf_count",
    "confidence",
    "evidence",
    "identifier",
    "row_key",
)
_COLUMNS = Columns(
    {
        "group": ("group_key", "site", "host", "path", "directory", "url", "seed"),
        "issuing_body": ("issuer", "body", "publisher", "corporate_author", "agency", "organization", "organisation"),
        "confirmed": ("checked",),
        "row_key": (),
    },
    required=("group", "issuing_body"),
)


@dataclass(frozen=True)
class IssuerLoadResult:
    source: str
    row_count: int
    changed_count: int
    rejects: pl.DataFrame

    def build_report(self, *, max_rejects: int | None = MAX_REPORTED_REJECTS) -> Report:
        report = Report(f"Issuing bodies from {self.source}").add_text(
            f"Rows read: {self.row_count:,}. Groups confirmed or corrected: {self.changed_count:,}. "
            f"Rows set aside: {self.rejects.height:,}."
        )
        add_rejects(report, self.rejects, max_rejects)
        return report


def get_status(group: IssuerGroup) -> str:
    if group.is_confirmed:
        return "confirmed"
    return "proposed" if group.is_in_records else "unsure" if group.name else "unknown"


def serialize_groups(groups: Sequence[IssuerGroup]) -> bytes:
    """Return the sheet of `groups`. Its column `confirmed` is empty, for a person to fill."""
    rows = (
        [
            *(group.group_key, group.name, None, get_status(group), group.pdf_count, group.confidence, group.evidence),
            *(group.authority and group.authority.identifier, _compute_row_key(group.name)),
        ]
        for group in groups
    )
    return format_csv(_HEADER, rows)


def load_issuers(workspace: Workspace, file: Path, *, by: str = "", source: str | None = None) -> IssuerLoadResult:
    """Store the issuing body of each row of `file` that was edited or confirmed, or that has no `row_key`."""
    index, sheet_name, row_count = GroupIndex.read(workspace), source or file.name, 0
    issuers: dict[str, str] = {}
    rejected_rows = []
    for frame in read_sheet(file, _COLUMNS, name=source):
        absent = (pl.lit(None, pl.String).alias(name) for name in _COLUMNS.aliases if name not in frame)
        rows = frame.with_columns(absent).with_columns(is_confirmed=parse_booleans(pl.col("confirmed"), yes=TICK_WORDS))
        row_count += rows.height
        for row in rows.iter_rows(named=True):
            try:
                if (name := _parse_issuer(row)) is not None:
                    key = index.resolve_key(remove_formula_guard(row["group"]))
                    if issuers.setdefault(key, name) != name:
                        raise InputError("an earlier row gives this group another issuing body")
            except InputError as error:
                rejected_rows.append(
                    (row["line"], str(error), f"{row['group'] or ''}: {row['issuing_body'] or ''}"[:500])
                )
    if not row_count:
        raise InputError(t"{sheet_name} has a header but no rows. Add a row for each group.")
    changed_count = confirm_issuers(workspace, issuers, by=by, source=sheet_name)
    rejects = build_reject_frame(rejected_rows)
    location = source or to_source_name(file, workspace.root)
    replace_rejects(workspace, {"rows": "rejected issuing bodies", "sheet": location}, location, rejects)
    return IssuerLoadResult(sheet_name, row_count, changed_count, rejects)


def _parse_issuer(row: Mapping[str, Any]) -> str | None:
    """Return the issuing body that `row` sets, or None if it sets none. Raise `InputError` if it is invalid."""
    if row["fault"]:
        raise InputError(row["fault"])
    if row["confirmed"] and row["is_confirmed"] is None:
        raise InputError(t"{row['confirmed'][:40]!r} under confirmed is neither yes nor no")
    text = remove_formula_guard(row["issuing_body"] or "")
    is_edited = _compute_row_key(text) != row["row_key"].lower() if row["row_key"] else bool(text)
    if row["is_confirmed"] is False or not (is_edited or row["is_confirmed"]):
        return None
    if not (text or is_edited):
        raise InputError("it is confirmed, but names no issuing body")
    if not row["group"]:
        raise InputError("it names no group")
    return validate_name(text)


def _compute_row_key(name: str) -> str:
    return f"g{compute_checksum(name)}"
