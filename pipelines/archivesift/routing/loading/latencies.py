"""Loading response-time samples, from tables and from MemGator's benchmark log."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from archivesift.errors import InputError
from archivesift.files.atomic_io import hash_file
from archivesift.files.containers import Member, iter_members, list_files
from archivesift.files.tabular import Columns, parse_numbers, read_member
from archivesift.files.text import decode_head, read_lines
from archivesift.memento.archives import ARCHIVE_ALIASES, ArchiveList
from archivesift.messages import join_messages
from archivesift.progress import track_progress
from archivesift.reports.report import Report, format_count
from archivesift.routing.loading import writer
from archivesift.routing.loading.load import add_rejects, format_record_counts
from archivesift.routing.loading.writer import LoadCounts
from archivesift.store.batch import Batch
from archivesift.store.definitions import load_query
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace

MAX_SECONDS = 3600
SCOPE = {"samples": "response times"}

_MEASURES = ("latency", "response_time", "duration", "elapsed", "time")
_SECONDS = ("secs", "s", *(f"{name}_{unit}" for unit in ("seconds", "s", "sec") for name in _MEASURES))
_MILLISECONDS = ("ms", "millis", *(f"{name}_{unit}" for unit in ("milliseconds", "ms") for name in _MEASURES))
_COLUMNS = Columns(
    {"archive_id": ARCHIVE_ALIASES, "seconds": _SECONDS, "milliseconds": _MILLISECONDS}, required=["archive_id"]
)
_LOG_LINE = re.compile(r"^BENCHMARK: ", re.M)


@dataclass(frozen=True)
class LatencyLoad:
    files_read: int
    counts: LoadCounts
    by_archive: pl.DataFrame
    """A summary of all samples in the workspace."""

    @property
    def is_changed(self) -> bool:
        return self.counts.accepted_count > 0

    def build_report(self) -> Report:
        report = Report("Response times")
        summary = f"Read {format_count(self.files_read, 'file')}, with {format_record_counts(self.counts)}."
        report.add_text(summary if self.files_read else "Nothing new: these files were loaded before.")
        return add_rejects(report.add_table(self.by_archive) if self.by_archive.height else report, self.counts)


def load_latencies(workspace: Workspace, paths: Iterable[Path | str]) -> LatencyLoad:
    """Add the samples in `paths` to the `latencies` view. Log lines that are already loaded are skipped."""
    files, failures = list_files(paths)
    archives, load_counts, files_read = ArchiveList.load(workspace.root), LoadCounts(), 0
    if not (files or failures):
        raise InputError("There are no files to load. Check the path.")
    with workspace.lock(Lock.RESPONSE_TIMES), track_progress("Loading response times", total=len(files)) as progress:
        for path in files:
            if (key := hash_file(path)) not in workspace.list_keys(SCOPE):
                logged = workspace.query("select archive_id, started_at from stored.response_times")
                with workspace.open_batch(SCOPE, key=key) as batch:
                    file_counts, members = LoadCounts(), iter_members(path)
                    if not sum(_load_member(member, batch, archives, logged, file_counts) for member in members):
                        raise file_counts.make_no_rows_error(path)
                load_counts.add(file_counts)
                files_read += 1
            progress.advance()
    if failures:
        raise InputError(join_messages([*failures, *(["The other files are loaded."] if files else [])], "\n"))
    return LatencyLoad(files_read, load_counts, workspace.query(load_query("routing/latency_summary")))


def _load_member(
    member: Member, batch: Batch, archives: ArchiveList, logged: pl.DataFrame, load_counts: LoadCounts
) -> int:
    """Write the samples of `member` that are not in `logged`, and return the number of valid rows."""
    valid_count = 0
    checks = {
        "the row names no archive": pl.col("archive_id").is_null(),
        f"the time is not a number of seconds from 0 to {MAX_SECONDS}": (
            ~pl.col("seconds").is_between(0, MAX_SECONDS).fill_null(False)
        ),
    }
    for rows in _read_log(member) if _LOG_LINE.search(decode_head(member)) else _read_table(member):
        rows = rows.with_columns(archive_id=writer.resolve_archive_names(rows["archive_id"], archives))
        accepted, rejects = writer.split_rejects(rows, checks, source=member.source, content=pl.col("content"))
        samples = accepted.select("archive_id", "seconds", "started_at")
        samples = samples.join(logged, on=["archive_id", "started_at"], how="anti", maintain_order="left")
        batch.write("response_times", samples)
        load_counts.accepted_count += samples.height
        load_counts.rejected += writer.write_rejects(batch, rejects)
        valid_count += accepted.height
    return valid_count


def _read_table(member: Member) -> Iterator[pl.DataFrame]:
    for chunk in read_member(member, _COLUMNS):
        if not (unit := next((name for name in ("seconds", "milliseconds") if name in chunk), None)):
            raise InputError(
                t"{member.source} has no column 'seconds' or 'milliseconds'. "
                t"Give the column of response times one of those names, so that its unit is known."
            )
        _check_commas(chunk, unit, member.source)
        yield chunk.with_columns(
            writer.join_cells(chunk),
            seconds=parse_numbers(pl.col(unit)) / (1000 if unit == "milliseconds" else 1),
            started_at=pl.lit(None, pl.Datetime("us")),
        )


def _check_commas(chunk: pl.DataFrame, unit: str, source: str) -> None:
    """Raise `InputError` for milliseconds such as 1,234, unless another cell of `chunk` has a decimal comma."""
    cells = pl.col(unit)
    ambiguous = chunk.filter(cells.str.contains(r"^[1-9]\d{0,2},\d{3}$"))
    has_decimal_comma = chunk.select(cells.str.contains(r"^(0,\d+|\d+,(\d{1,2}|\d{4,}))$").any()).item()
    if unit == "milliseconds" and ambiguous.height and not has_decimal_comma:
        raise InputError(
            t"{source}, line {ambiguous['line'][0]}: cannot tell whether the comma in {ambiguous[unit][0]!r} "
            t"marks thousands or decimals. Write the times without commas."
        )


def _read_log(member: Member) -> Iterator[pl.DataFrame]:
    """Yield the TimeMap requests of a benchmark log. Its other lines time MemGator's own work."""
    event = pl.col("text").str.extract(r"(\{.*)")
    start, end = (event.str.json_path_match(f"$.{key}").cast(pl.Int64, strict=False) for key in ("start", "end"))
    is_answer = pl.col("text").str.contains(r"TimeMap fetched|TimeGate fetched|Status: 404")
    for lines in read_lines(member, errors="replace"):
        yield lines.filter(pl.col("text").str.contains(r'"role": ?"timemapfetch"')).select(
            "line",
            content="text",
            archive_id=event.str.json_path_match("$.origin"),
            seconds=(end - start) / 1e9,
            started_at=(start // 1000).cast(pl.Datetime("us")),
            fault=pl.when(~is_answer).then(pl.lit("the request failed, so this is not the time of an answer")),
        )
