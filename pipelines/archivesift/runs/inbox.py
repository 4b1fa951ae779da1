"""The inbox directory that refreshes load from, and the record of its bad files."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl
import psutil

from archivesift.errors import reraise_system_error
from archivesift.files.atomic_io import hash_file, write_file_atomically
from archivesift.files.listing import UNFINISHED_SUFFIXES, Listing
from archivesift.files.paths import is_file
from archivesift.store.locks import Lock
from archivesift.store.workspace import INBOX_DIRECTORIES, Workspace

log = logging.getLogger(__name__)

Section = Literal["routing", "documents", "labels"]
type Causes = dict[Path, str]

DEBOUNCE_SECONDS = 20
HIDDEN_PREFIXES = (".", "~$")
# File managers create these in directories that they display.
HIDDEN_NAMES = ("thumbs.db", "desktop.ini")
# Sidecar files: notes, checksums and logs, and for crawls also indexes and mirrored pages.
_COMPANIONS = r"readme.*|(tag)?manifest-.*\.txt|.*\.(md5|sha\d+|log)"
_CRAWL_COMPANIONS = r".*\.(cdxj?(\.gz)?|html?|css|js|jpe?g|png|gif|svg|ico|webp|woff2?)|robots\.txt"
DIRECTORY_PATTERNS = {
    "routing": "inbox/routing/DATASET/",
    "documents": "inbox/documents/CORPUS/",
    "labels": "inbox/labels/COLLECTION/",
}


class FileStamp(NamedTuple):
    changed_at: float
    """The ctime, which a copy cannot preserve as it can the mtime."""
    size_bytes: int


def list_finished_files(
    workspace: Workspace, section: Section, *, debounce_seconds: float = DEBOUNCE_SECONDS
) -> dict[str, list[Path]]:
    """Return the readable, stable files of `section`, by the name of their top directory."""
    directory = workspace.inbox / section
    paths = [path for path in map(Path, _list_files(directory).files) if path.parent != directory]
    finished: dict[str, list[Path]] = {}
    for path in filter_stable_files(paths, debounce_seconds=debounce_seconds):
        finished.setdefault(path.relative_to(directory).parts[0], []).append(path)
    return finished


def filter_stable_files(
    paths: Iterable[Path], *, debounce_seconds: float, sleep: Callable[[float], None] = time.sleep
) -> list[Path]:
    """Return the `paths` that stay unchanged for `debounce_seconds`, waiting at most that long.

    Skips a file that a process of this user has open for writing. Other users' processes are not visible.
    """
    stamps = {path: stamp for path in paths if (stamp := read_stamp(path))}
    if not stamps:
        return []
    age_seconds = time.time() - max(stamp.changed_at for stamp in stamps.values())
    if age_seconds < debounce_seconds:
        sleep(min(debounce_seconds - age_seconds, debounce_seconds))
    being_written, finished = _list_files_open_for_writing(), []
    for path, stamp in stamps.items():
        if read_stamp(path) != stamp or path.resolve() in being_written:
            log.info("%s is still being written, and waits for the next run.", path)
        else:
            finished.append(path)
    return finished


def describe_files(workspace: Workspace) -> list[tuple[Path, FileStamp | None, bool]]:
    """Return each path in the inbox, with its stamp and whether it is open for writing."""
    listings = [_list_files(workspace.inbox / section) for section in INBOX_DIRECTORIES]
    listings.append(_list_files(workspace.inbox, exclude=INBOX_DIRECTORIES))
    paths = [Path(path) for listing in listings for path in (*listing.files, *listing.unreadable)]
    being_written = _list_files_open_for_writing() if paths else set()
    return [(path, read_stamp(path), path.resolve() in being_written) for path in paths]


def is_companion(path: Path, section: Section | None) -> bool:
    """Return whether `path` is named like a sidecar file of `section`, and so is not reported as bad."""
    pattern = f"{_COMPANIONS}|{_CRAWL_COMPANIONS}" if section == "documents" else _COMPANIONS
    return bool(re.fullmatch(pattern, path.name, re.IGNORECASE))


def find_misplaced_and_unreadable(workspace: Workspace, *sections: Section) -> tuple[Causes, Causes]:
    """Return the files directly in `sections` or outside every section, and the unreadable paths."""
    misplaced: Causes = {}
    unreadable: Causes = {}
    for section in (None, *sections):
        directory = workspace.inbox / (section or "")
        listing = _list_files(directory, exclude=() if section else INBOX_DIRECTORIES)
        destination = DIRECTORY_PATTERNS[section] if section else " or ".join(DIRECTORY_PATTERNS.values())
        misplaced |= {
            path: f"No refresh loads files from here. Move it into {destination}."
            for path in map(Path, listing.files)
            if (not section or path.parent == directory) and not is_companion(path, None)
        }
        unreadable |= {Path(path): f"It {cause}" for path, cause in listing.unreadable.items()}
    return misplaced, unreadable


@dataclass(frozen=True)
class BadFile:
    """An inbox path that is unreadable, misplaced, truncated, corrupt or mostly rejected."""

    name: str
    """The path relative to the inbox."""
    cause: str
    stamp: str
    sha256: str | None
    """None if it could not be read."""
    is_reported: bool = False
    """Whether a run has failed for this content."""


def list_bad_files(workspace: Workspace) -> list[BadFile]:
    """Return the recorded bad files that still exist with the same content."""
    return [file for file in _read_record(workspace).values() if _has_same_content(workspace, file)]


def record_causes(workspace: Workspace, checked_paths: Iterable[Path], causes: Mapping[Path, str]) -> None:
    """Record the `checked_paths` that are in `causes`. Clear the others, and all resolved records."""
    names = {str(path.relative_to(workspace.inbox)): path for path in checked_paths}
    with _edit_record(workspace) as record:
        for name, path in names.items():
            previous = record.pop(name, None)
            if path in causes:
                record[name] = _build_bad_file(path, name, causes[path], previous)
        for name in [name for name, file in record.items() if _is_resolved(workspace.inbox / name, file)]:
            del record[name]


def mark_reported(workspace: Workspace, files: Iterable[BadFile]) -> None:
    with _edit_record(workspace) as record:
        record.update({file.name: replace(file, is_reported=True) for file in files})


def build_bad_file_frame(files: Iterable[BadFile]) -> pl.DataFrame:
    rows = [(escape_surrogates(f"inbox/{file.name}"), escape_surrogates(file.cause)) for file in files]
    return pl.DataFrame(rows, {"file": pl.String, "cause": pl.String}, orient="row")


def escape_surrogates(text: str) -> str:
    """Backslash-escape the surrogates in `text`, which stand for invalid UTF-8 bytes in a file name."""
    return text.encode(errors="backslashreplace").decode()


def _build_bad_file(path: Path, name: str, cause: str, previous: BadFile | None) -> BadFile:
    stamp = repr(read_stamp(path))
    sha256 = previous.sha256 if previous and previous.stamp == stamp else _hash_if_readable(path)
    cause = cause.replace(str(path), "the file")
    is_reported = previous is not None and previous.is_reported and previous.sha256 == sha256
    return BadFile(name, cause[:1].upper() + cause[1:], stamp, sha256, is_reported)


def _has_same_content(workspace: Workspace, file: BadFile) -> bool:
    path = workspace.inbox / file.name
    if _is_resolved(path, file):
        return False
    return file.sha256 is None or repr(read_stamp(path)) == file.stamp or _hash_if_readable(path) == file.sha256


def _is_resolved(path: Path, file: BadFile) -> bool:
    """Return whether `path` is gone, or was recorded in `file` as unreadable and can now be read."""
    try:
        path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return True
    except PermissionError:  # The unreadable parent directory has its own record.
        return file.sha256 is None
    return file.sha256 is None and os.access(path, os.R_OK) and (is_file(path) or os.access(path, os.X_OK))


def _hash_if_readable(path: Path) -> str | None:
    with suppress(FileNotFoundError, PermissionError):
        return hash_file(path) if is_file(path) else None
    return None


def _get_record_path(workspace: Workspace) -> Path:
    return workspace.state / "bad-files.json"


def _read_record(workspace: Workspace) -> dict[str, BadFile]:
    try:
        return {file["name"]: BadFile(**file) for file in json.loads(_get_record_path(workspace).read_bytes())}
    except FileNotFoundError, ValueError:  # The next refresh finds the bad files again.
        return {}


@contextmanager
def _edit_record(workspace: Workspace) -> Iterator[dict[str, BadFile]]:
    with workspace.lock(Lock.BAD_FILES):
        before = _read_record(workspace)
        yield (record := dict(before))
        if record != before:
            write_file_atomically(
                _get_record_path(workspace), json.dumps([asdict(record[name]) for name in sorted(record)], indent=1)
            )


def _list_files(directory: Path, *, exclude: Collection[str] = ()) -> Listing:
    """List `directory`, skipping hidden and incomplete files, and direct children named in `exclude`."""
    listing = Listing()
    try:
        entries = sorted(directory.iterdir())
    except PermissionError:
        entries = [directory]  # The listing reports it.
    for entry in entries:  # One tree each, since two may be links to the same directory.
        if entry.name not in exclude and _is_included(entry.name):
            listing.add_tree(entry, is_included=_is_included)
    listing.check_access()
    return listing


def _is_included(name: str) -> bool:
    lowered = name.lower()
    return not (name.startswith(HIDDEN_PREFIXES) or lowered in HIDDEN_NAMES or lowered.endswith(UNFINISHED_SUFFIXES))


def read_stamp(path: Path) -> FileStamp | None:
    try:
        status = path.stat()
    except OSError as error:
        reraise_system_error(error)
        return None
    return FileStamp(status.st_ctime, status.st_size)


def _list_files_open_for_writing() -> set[Path]:
    files = (file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or [])
    return {Path(file.path) for file in files if getattr(file, "mode", "r") != "r"}  # Only Linux has `mode`.
