"""Tables of files in load reports."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from archivesift.reports.report import Report
from archivesift.runs.inbox import escape_surrogates

MAX_ROWS = 1000


def add_file_table(report: Report, rows: pl.DataFrame, subject: str, max_rows: int = MAX_ROWS) -> Report:
    """Add the first `max_rows` of `rows`, if there are any, to `report` under the caption `subject`."""
    suffix = f", the first {max_rows:,} of {rows.height:,}" if rows.height > max_rows else ""
    return report.add_table(rows.head(max_rows), f"{subject}{suffix}:") if rows.height else report


def add_bad_files(report: Report, causes: Mapping[Path, str] | Mapping[str, str]) -> Report:
    """Add to `report` a table of the files in `causes`, each with its cause."""
    rows = [(escape_surrogates(str(path)), escape_surrogates(cause)) for path, cause in causes.items()]
    frame = pl.DataFrame(rows, ["file", "cause"], orient="row")
    return add_file_table(report, frame, "Files that were not loaded, or only in part")
