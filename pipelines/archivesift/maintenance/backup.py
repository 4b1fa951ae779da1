"""Creates or updates a consistent copy of a workspace, concurrently with other runs.

New files are first copied to a staging directory, so a failure leaves the previous copy unchanged. Journals are copied
before tables, because rows move from a journal into a table and never back.
"""

import json
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from archivesift.errors import InputError, WorkspaceError
from archivesift.files.atomic_io import fsync_path, write_file_atomically
from archivesift.files.paths import is_file, list_directory, path_exists, walk_directory
from archivesift.maintenance.verification import VerificationResult, verify_workspace
from archivesift.reports.report import Report
from archivesift.store import integrity, layout, replication
from archivesift.store.locks import Lock
from archivesift.store.replication import PREVIOUS_WAREHOUSE, WAREHOUSE_FILES
from archivesift.store.workspace import Workspace

BACKUP_MANIFEST = "backup.json"
_EXCLUDED_NAMES = {"tables", "models", "cache", "lost+found", *WAREHOUSE_FILES, PREVIOUS_WAREHOUSE, BACKUP_MANIFEST}
_JOURNAL_SUFFIXES = (".sqlite", ".db")
_LOG_SUFFIXES = ("-wal", "-shm", "-journal")


@dataclass(frozen=True)
class BackupResult:
    directory: Path
    new_batch_count: int
    dropped_tables: list[str]
    verification: VerificationResult

    def build_report(self) -> Report:
        report = Report(f"Backup in {self.directory}").add_text(
            t"{self.new_batch_count:,} new batches of rows were copied, and the full copy was verified. "
            t"{self.verification.message}"
        )
        if table_names := ", ".join(self.dropped_tables):
            report.add_text(
                t"The workspace no longer has your tables {table_names}. "
                t"Their last copy is in {self.directory / PREVIOUS_WAREHOUSE}."
            )
        return report


def back_up(workspace: Workspace, directory: Path) -> BackupResult:
    """Update and verify the backup in `directory`. After a kill, another call completes it."""
    target = Workspace(directory.expanduser().resolve())
    _prepare_target(workspace, target)
    _restrict_permissions(workspace.root, target.root)
    with target.lock(Lock.BACKUP):
        target.clear_abandoned_staging()
        if issues := list(integrity.find_journal_issues(workspace)):
            raise integrity.DamagedWorkspaceError(issues)
        with target.create_staging_directory() as staged_files, target.create_staging_directory() as staged_store:
            names = _stage_files(workspace.root, target.root, staged_files)
            store = replication.stage_store(workspace, target, staged_store)
            _write_manifest(workspace.root, store.inventory.last_commit_at, target)
            shutil.rmtree(target.journal_markers, ignore_errors=True)  # `Workspace.open` recreates them.
            _publish_files(staged_files, target.root, names)
            store.publish()
        _restrict_permissions(workspace.root, target.root)
        verification = verify_workspace(Workspace.open(target.root))
        return BackupResult(target.root, store.new_batch_count, store.dropped_tables, verification)


def _prepare_target(source: Workspace, target: Workspace) -> None:
    """Create the directories of `target`. Raise `InputError` if an update would overwrite other data."""
    layout.check_path(target.root)
    if target.root.is_relative_to(source.root) or source.root.is_relative_to(target.root):
        raise InputError(t"A backup must be outside the workspace {source.root}. Choose another directory.")
    manifest_path = target.root / BACKUP_MANIFEST
    if not path_exists(manifest_path):
        if path_exists(target.root) and any(not path.name.startswith((".", "lost+")) for path in target.root.iterdir()):
            raise InputError(t"{target.root} is not empty, and is not a backup. Choose an empty directory.")
        _write_manifest(source.root, datetime(1970, 1, 1), target)
    manifest = json.loads(manifest_path.read_bytes())
    if manifest["source"] != str(source.root):
        raise InputError(t"{target.root} is a backup of {manifest['source']}. Choose another directory.")
    target.create_directories()
    last_commit_at = datetime.fromisoformat(manifest["until"])
    if replication.get_last_commit_time(target) > last_commit_at:
        raise InputError(
            t"{target.root} has commits newer than its backup, which an update would delete. Choose an empty directory."
        )


def _write_manifest(source: Path, last_commit_at: datetime, target: Workspace) -> None:
    write_file_atomically(
        target.root / BACKUP_MANIFEST, json.dumps({"source": str(source), "until": last_commit_at.isoformat()}) + "\n"
    )


def _stage_files(source: Path, target: Path, staging: Path) -> set[Path]:
    """Copy the journals and changed files of `source` to `staging`. Return every file's relative path."""
    names = set()
    for path in _iter_entries(source):
        name = path.relative_to(source)
        if path.is_symlink() and not path_exists(path) and path_exists(target / name):
            raise WorkspaceError(
                t"The link {path} is broken, and an update would delete the backup's copy of its target. "
                t"Restore the target or delete the link."
            )
        with suppress(FileNotFoundError):  # A concurrent run may delete the file.
            if is_file(path):
                _stage_file(path, target / name, staging / name, is_journal=_is_journal(name))
                names.add(name)
    return names


def _stage_file(path: Path, previous_copy: Path, staged: Path, *, is_journal: bool) -> None:
    if not is_journal and is_file(previous_copy) and _get_size_and_mtime(previous_copy) == _get_size_and_mtime(path):
        return
    staged.parent.mkdir(parents=True, exist_ok=True)
    if is_journal:
        with integrity.open_journal(path) as journal, closing(sqlite3.connect(staged)) as backup_connection:
            journal.backup(backup_connection)
        shutil.copymode(path, staged)
    else:
        shutil.copy2(path, staged)
    fsync_path(staged)


def _publish_files(staging: Path, target: Path, names: set[Path]) -> None:
    """Move the files of `staging` into `target`, and delete those of its files that are not in `names`."""
    for path in _iter_entries(target):
        if is_file(path) and path.relative_to(target) not in names:
            path.unlink()
    for name in sorted(name for name in names if is_file(staging / name)):
        for suffix in _LOG_SUFFIXES if _is_journal(name) else ():
            (target / f"{name}{suffix}").unlink(missing_ok=True)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(target / name)


def _iter_entries(root: Path) -> Iterator[Path]:
    """Yield the paths below `root` that `stage_store` does not copy, except temporary files."""
    for entry in list_directory(root, "[!.]*"):
        for path in () if entry.name in _EXCLUDED_NAMES else (entry, *walk_directory(entry)):
            database, _, suffix = str(path.relative_to(root)).rpartition("-")
            is_log = f"-{suffix}" in _LOG_SUFFIXES and _is_journal(Path(database))
            if not is_log and not path.match(".*.partial"):
                yield path


def _is_journal(name: Path) -> bool:
    return name.suffix in _JOURNAL_SUFFIXES and str(name.parent) in ("state", "prefect")


def _restrict_permissions(source: Path, target: Path) -> None:
    """Deny other users, in `target` and its top-level entries, the access that `source` denies them."""
    for path in source, *list_directory(source):
        # The entry was not copied, or the file system has no permissions.
        with suppress(OSError):
            copy = target / path.relative_to(source)
            copy.chmod(stat.S_IMODE(copy.stat().st_mode) & (path.stat().st_mode | ~0o077))


def _get_size_and_mtime(path: Path) -> tuple[int, int]:
    file_stat = path.stat()
    return file_stat.st_size, file_stat.st_mtime_ns
