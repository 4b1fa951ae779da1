"""The loading stage: read dumps into a dataset, and report what the dataset now holds."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string.templatelib import Template
from typing import Any

import polars as pl

from archivesift.errors import InputError
from archivesift.files.containers import list_files
from archivesift.files.tabular import MissingColumnError
from archivesift.memento.archives import ARCHIVE_ID, USER_LIST, ArchiveList
from archivesift.messages import Message, MessageLike, OptionName, QueryView, join_messages
from archivesift.reports.report import Report, format_count
from archivesift.routing.loading.dump_files import DumpFiles
from archivesift.routing.loading.options import LoadDumpsOptions
from archivesift.routing.loading.requested_uris import RequestedUris
from archivesift.routing.loading.writer import INVALID_URI, DumpSettings, LoadCounts
from archivesift.runs.file_tables import add_bad_files
from archivesift.store.definitions import load_query
from archivesift.store.layout import validate_name
from archivesift.store.locks import Lock
from archivesift.store.reader import Reader
from archivesift.store.workspace import Workspace

_MAX_LISTED_REASONS = 8
_MAX_LISTED_FAILURES = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DatasetSize:
    uris: int
    uris_held: int
    pairs: int
    uris_by_archive: dict[str, int]


def measure_dataset(workspace: Workspace, dataset: str) -> DatasetSize:
    with workspace.open_reader() as reader:
        uris = reader.query("select count(*) from uris where dataset = $dataset", dataset=dataset).item()
        summary = reader.query(load_query("routing/dataset_summary"), dataset=dataset)
    (_, uris_held, pairs), *rows = summary.rows()
    return DatasetSize(uris, uris_held, pairs, {archive_id: held for archive_id, held, _ in rows})


def count_invalid_uris(reader: Reader, dataset: str) -> int:
    """Return the number of distinct URIs in the dumps of `dataset` that were rejected as invalid."""
    sql = load_query("routing/invalid_uri_count")
    return int(reader.query(sql, dataset=dataset, reason=INVALID_URI).item())


@dataclass(frozen=True)
class DumpLoad:
    dataset: str
    files_read: int
    files_skipped: int
    """The number of files whose content was already loaded."""
    counts: LoadCounts
    size: DatasetSize | None
    """The size of the dataset, or None if the load did not change it."""
    unusable: Mapping[Path, str] = field(default_factory=dict)
    """The cause for each file that is truncated, corrupt or mostly rejected, in this load or an earlier one."""

    @property
    def is_changed(self) -> bool:
        return self.size is not None

    def build_report(self) -> Report:
        report = Report(f"Dataset {self.dataset}")
        if not (self.files_read or self.is_changed):
            report.add_text(f"Nothing new: {format_count(self.files_skipped, 'file')} loaded before.")
            return add_bad_files(report, self.unusable)
        skipped = f" Skipped {format_count(self.files_skipped, 'file')} loaded before." if self.files_skipped else ""
        report.add_text(
            f"Read {format_count(self.files_read, 'file')}, with {format_record_counts(self.counts)}.{skipped}"
        )
        if self.counts.requested_miss_count:
            report.add_text(f"Misses among the URIs asked: {self.counts.requested_miss_count:,}.")
        if count := self.counts.incomplete_timemap_count:
            report.add_text(f"Paged or damaged TimeMaps, which gave their hits and no misses: {count:,}.")
        if size := self.size:
            report.add_text(
                f"The dataset has {format_count(size.uris, 'URI')}, {size.uris_held:,} held somewhere, "
                f"in {format_count(size.pairs, 'pair')} of URI and archive."
            )
            if size.pairs:
                rows = list(size.uris_by_archive.items())
                report.add_table(pl.DataFrame(rows, ["archive", "URIs held"], orient="row"))
        return add_bad_files(add_rejects(report, self.counts), self.unusable)


def format_record_counts(counts: LoadCounts) -> str:
    accepted, rejected = counts.accepted_count, counts.rejected.total()
    return f"{format_count(accepted + rejected, 'record')}: {accepted:,} kept, {rejected:,} set aside"


def add_rejects(report: Report, counts: LoadCounts) -> Report:
    if not counts.rejected:
        return report
    rows = [(reason.partition(". ")[0], count) for reason, count in counts.rejected.most_common(_MAX_LISTED_REASONS)]
    reasons = pl.DataFrame(rows, ["set aside because", "records"], orient="row")
    return report.add_table(reasons).add_text(t"For each record, {QueryView('rejects')}.")


def load_dumps(workspace: Workspace, paths: Iterable[Path | str], *, strict: bool = True, **fields: Any) -> DumpLoad:
    """Load tables, TimeMaps and indexes from `paths`. `fields` are the other fields of `LoadDumpsOptions`.

    An unparsable file goes to `rejects`. If `strict`, it raises once the rest is loaded, unless it was only in a
    directory with parsable files.
    """
    paths = [Path(path) for path in paths]
    options = LoadDumpsOptions(paths=tuple(paths), **fields)
    dataset, asked = validate_name(options.dataset, "dataset"), options.asked
    requested_uris = RequestedUris(Path(asked)) if asked else None
    files, unreadable = _map_files_to_directories(paths, excluded_path=Path(asked) if asked else None)
    archives = ArchiveList.load(workspace.root)
    archive_id = _resolve_archive_id(options.archive, archives)
    with workspace.lock(Lock.DATASET, dataset), workspace.create_staging_directory() as staging_directory:
        settings = DumpSettings(dataset, archives, archive_id, options.date_order, staging_directory, bool(asked))
        dumps = DumpFiles(workspace, settings)
        if options.retry:
            dumps.invalidate_files_with_rejects()
        dumps.read(files, retry=strict or bool(asked))
        fatal = _list_fatal_failures(dumps, paths, len(files), strict=strict, has_requested_uris=bool(asked))
        dumps.reject_files([path for path in dumps.failures if path not in fatal])
        if requested_uris and not (fatal or unreadable):
            requested_uris.record_misses(workspace, settings, dumps.dump_ids, dumps.counts)
    _warn_of_unlisted_hosts(sorted(dumps.counts.unlisted_hosts), workspace)
    failures: list[MessageLike] = [*unreadable, *(dumps.failures[path].message for path in fatal)]
    if failures:
        lines = failures[:_MAX_LISTED_FAILURES]
        if omitted_count := len(failures) - len(lines):
            lines.append(t"{omitted_count:,} more files cannot be read.")
        if dumps.counts.accepted_count:
            lines.append("The other files are loaded.")
        raise InputError(join_messages(lines, "\n")) from (dumps.failures[fatal[0]] if fatal else None)
    size = measure_dataset(workspace, dataset) if dumps.counts.accepted_count else None
    return DumpLoad(dataset, dumps.files_read, dumps.files_skipped, dumps.counts, size, dumps.unusable)


def _list_fatal_failures(
    dumps: DumpFiles, explicit_paths: list[Path], file_count: int, *, strict: bool, has_requested_uris: bool
) -> list[Path]:
    required = set(explicit_paths) if len(dumps.failures) < file_count else set(dumps.failures)
    return [
        path
        for path, error in dumps.failures.items()
        # The URIs of a corrupt dump would all become misses. An unrelated file has no URIs.
        if (strict and path in required) or (has_requested_uris and not isinstance(error, MissingColumnError))
    ]


def _warn_of_unlisted_hosts(hosts: list[str], workspace: Workspace) -> None:
    if hosts:
        host_names = ", ".join(hosts[:20]) + (" and more" if hosts[20:] else "")
        log.warning(
            Message(
                t"These hosts are in no listed archive, so each is an archive of its own: {host_names}. "
                t"To name them, list them in {workspace.root / USER_LIST} before loading."
            )
        )


def _map_files_to_directories(
    paths: list[Path], *, excluded_path: Path | None
) -> tuple[dict[Path, Path], list[Template]]:
    """Map each file to its directory in `paths`, and return a message for each unreadable path.

    Files that are themselves in `paths` map to their common directory.
    """
    files: dict[Path, Path] = {}
    explicit_paths: list[Path] = []
    unreadable: list[Template] = []
    for path in paths:
        file_paths, failures = list_files([path])
        if not (file_paths or failures):
            raise InputError(t"The directory {path} has no files. Check the path.")
        explicit_paths += file_paths if file_paths == [path] else []
        files |= dict.fromkeys(file_paths, path.resolve())
        unreadable += failures
    if explicit_paths:
        common_directory = Path(os.path.commonpath(path.resolve().parent for path in explicit_paths))
        files |= dict.fromkeys(explicit_paths, common_directory)
    return {
        file: directory
        for file, directory in files.items()
        if not (excluded_path and file.name == excluded_path.name and file.samefile(excluded_path))
    }, unreadable


def _resolve_archive_id(name: str | None, archives: ArchiveList) -> str | None:
    archive_id = archives.resolve_name(name) if name is not None else None
    if archive_id is not None and not re.match(ARCHIVE_ID, archive_id):
        raise InputError(t"{name!r} cannot name an archive. Give {OptionName('archive')} a short id, such as ia.")
    return archive_id
