"""Runs the data checks of `sql/checks` before training."""

from string.templatelib import Template
from typing import Any

import polars as pl

from archivesift.errors import TrainingDataError
from archivesift.messages import join_messages
from archivesift.store import definitions
from archivesift.store.workspace import Workspace

MAX_DISPLAYED_ROWS = 10


def run_checks(workspace: Workspace, subject: str, **parameters: Any) -> None:
    """Raise `TrainingDataError` if a check of `subject` ("routing" or "documents") returns rows."""
    with workspace.open_reader() as reader:
        results = (
            (name, sql, reader.query(sql, **parameters)) for name, sql in definitions.load_checks(subject).items()
        )
        failures = [_format_failure(name, sql, rows) for name, sql, rows in results if not rows.is_empty()]
    if failures:
        failure_list = join_messages(failures, "\n\n")
        raise TrainingDataError(t"{failure_list}\n\nNothing was trained, and the current model is unchanged.")


def _format_failure(name: str, sql: str, rows: pl.DataFrame) -> Template:
    lines = (
        ", ".join(f"{column}={value}" for column, value in row.items())
        for row in rows.head(MAX_DISPLAYED_ROWS).to_dicts()
    )
    summary = t"The data check {name} found {rows.height:,} rows. {definitions.parse_header(sql)}"
    return join_messages([summary, *lines], "\n  ")
