"""Summarizes a workspace's data and each flow's last run, without a Prefect server."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import duckdb
import polars as pl

from archivesift.clock import utc_now
from archivesift.files.atomic_io import write_file_atomically
from archivesift.files.paths import list_directory
from archivesift.reports.report import Report
from archivesift.runs import inbox
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader
from archivesift.store.workspace import Workspace

MEMORY_LIMIT_MEGABYTES = 100


@dataclass(frozen=True)
class RunRecord:
    flow: str
    started_at: str
    outcome: str = "running, or killed"


@contextmanager
def record_run(workspace: Workspace, flow: str) -> Iterator[None]:
    """Save the start time and outcome of the block as the last run of `flow`."""
    run = RunRecord(flow, f"{utc_now():%Y-%m-%d %H:%M}")
    _save_run(workspace, run)
    try:
        yield
    except Exception as error:
        with suppress(OSError):  # A full disk must not hide the error that it caused.
            _save_run(workspace, replace(run, outcome=f"failed: {error}".splitlines()[0]))
        raise
    _save_run(workspace, replace(run, outcome="completed"))


def list_last_runs(workspace: Workspace) -> list[RunRecord]:
    return [RunRecord(**json.loads(path.read_bytes())) for path in list_directory(workspace.state / "runs", "*.json")]


def _save_run(workspace: Workspace, run: RunRecord) -> None:
    write_file_atomically(workspace.state / "runs" / f"{run.flow}.json", json.dumps(asdict(run)))


def build_status_report(workspace: Workspace) -> Report:
    with workspace.open_reader() as reader:
        sections = {
            "Routing datasets": _count_datasets(reader),
            "Corpora": reader.query(load_query("status/corpora")),
            "Collections": reader.query(load_query("status/collections")),
            "Current models": reader.query(load_query("status/models"), now=utc_now()),
            "Last run of each flow (UTC)": pl.DataFrame([asdict(run) for run in list_last_runs(workspace)]),
            "Bad files in the inbox": inbox.build_bad_file_frame(inbox.list_bad_files(workspace)),
            "Rejects, most frequent first": reader.query(load_query("status/rejects")),
            "Disk use": _measure_disk_usage(workspace.root),
        }
    report = Report(f"Workspace {workspace.root}")
    for caption, rows in sections.items():
        report.add_text(f"{caption}: none.") if rows.is_empty() else report.add_table(rows, caption, digits=1)
    return report


def _count_datasets(reader: Reader) -> pl.DataFrame:
    """Return each dataset's counts under a memory limit, since `status` runs concurrently with real work."""
    reader.connection.execute(f"set threads = 1; set memory_limit = '{MEMORY_LIMIT_MEGABYTES}MB'")
    try:
        with suppress(duckdb.Error, pl.exceptions.ComputeError):  # Out of memory or spill space.
            return reader.query(load_query("status/datasets"))
    finally:
        reader.connection.execute("reset threads; reset memory_limit")
    return reader.query(load_query("status/datasets"))


def _measure_disk_usage(root: Path) -> pl.DataFrame:
    entries = sorted((entry for entry in os.scandir(root) if not entry.name.startswith(".")), key=os.fspath)
    megabytes = {entry.name: _measure_size_bytes(entry) / 1e6 for entry in entries}
    return pl.DataFrame({"part": [*megabytes, "all"], "MB": [*megabytes.values(), sum(megabytes.values())]})


def _measure_size_bytes(entry: os.DirEntry[str]) -> int:
    try:
        if entry.is_dir(follow_symlinks=False):
            return sum(map(_measure_size_bytes, list(os.scandir(entry))))
        return entry.stat(follow_symlinks=False).st_size
    except FileNotFoundError:  # A concurrent run deleted it.
        return 0
