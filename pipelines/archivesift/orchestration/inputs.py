"""Validating a pipeline's paths, and reporting the files that it read or overwrote."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from archivesift.errors import InputError
from archivesift.files.paths import is_file, path_exists
from archivesift.messages import Message
from archivesift.reports.report import Report
from archivesift.runs.file_tables import add_file_table
from archivesift.runs.inbox import escape_surrogates

log = logging.getLogger(__name__)

MAX_LISTED_FILES = 50


@dataclass(frozen=True)
class LoadedFiles:
    """A loader's report, with the files that it read in this run and those that it could not use."""

    root: Path
    """The workspace directory, which is stripped from reported paths."""
    loader_report: Report
    is_changed: bool
    files: list[str]
    unusable: Mapping[Path, str] = field(default_factory=dict)
    """The cause for each file that is truncated, corrupt or mostly rejected."""
    failures: tuple[str, ...] = ()
    """The errors of unreachable sources, which the next run retries."""

    def build_report(self) -> Report:
        report = Report(self.loader_report.title, list(self.loader_report.blocks))
        files = pl.DataFrame({"file": [escape_surrogates(file.replace(f"{self.root}/", "")) for file in self.files]})
        return add_file_table(report, files, "Files read in this run", MAX_LISTED_FILES)


def check_paths(paths: Iterable[Path | str | None]) -> None:
    """Raise `InputError` if a local path in `paths` does not exist. URLs such as `s3://` are not checked."""
    local = (Path(path) for path in paths if path and "://" not in str(path))
    if missing := [str(path) for path in local if not path_exists(path)]:
        raise InputError(t"There is no file or directory at {', '.join(missing)}. Check the path.")


@contextmanager
def warn_on_overwrite(output: Path | None) -> Iterator[str | None]:
    """Yield a notice if the block will replace the file `output`, and log it once the block has done so."""
    notice = f"This run replaced the earlier file {output}." if output and is_file(output) else None
    yield notice
    if notice:
        log.warning(Message(notice))
