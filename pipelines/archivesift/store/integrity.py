"""Finds the files that a workspace has lost or that are damaged, and accepts their loss."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from archivesift.errors import WorkspaceError
from archivesift.files.paths import list_directory, path_exists
from archivesift.messages import join_messages
from archivesift.progress import track_progress
from archivesift.store import definitions, layout, warehouse
from archivesift.store.catalog import ACCEPT_LOSSES, BATCH_MANIFEST, BATCH_NAME, Scope, format_scope, read_manifest
from archivesift.store.inventory import Inventory
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace


@dataclass(frozen=True)
class IntegrityIssue:
    path: Path
    cause: str = "missing or damaged"


class DamagedWorkspaceError(WorkspaceError):
    def __init__(self, issues: list[IntegrityIssue]) -> None:
        self.issues = issues
        lines = join_messages((t"  {issue.path} ({issue.cause})" for issue in issues), "\n")
        super().__init__(
            t"The workspace has integrity errors:\n{lines}\n"
            t"Restore what is missing or damaged from a backup. To continue without it, {ACCEPT_LOSSES}."
        )


def check_workspace(workspace: Workspace) -> tuple[int, int]:
    """Return the number of table files and of their rows, or raise `DamagedWorkspaceError`."""
    if issues := [*_find_table_issues(workspace), *find_journal_issues(workspace)]:
        raise DamagedWorkspaceError(issues)
    with workspace.open_reader() as reader:
        reader.define_relations(definitions.list_relations())
    if workspace.is_writable and shutil.disk_usage(workspace.root).free > layout.RESERVE_BYTES:
        warehouse.refresh_views(workspace)
    files = [file for batch in workspace.read_catalog().list_live() for file in batch.files]
    return len(files), sum(file.rows for file in files)


def accept_losses(workspace: Workspace) -> list[str]:
    """Drop every lost or damaged batch, model version and journal, and return a description of each.

    The remaining files of a damaged one are moved to `workspace.quarantine`.
    """
    with layout.lock_exclusive(workspace.commit_lock):
        for issue in list(_find_manifest_issues(workspace)):
            workspace.move_to_quarantine(issue.path.parent)
        workspace.update_inventory(workspace.read_catalog())
        for directory in {path.parent for path in workspace.read_snapshot().iter_damaged_paths()}:
            workspace.move_to_quarantine(directory)
        losses = [f"some rows of {scope}" for scope in accept_lost_batches(workspace, {})]
    registry = Registry(workspace)
    for name in registry.list_names():
        losses += [f"version {number} of {name}" for number in registry.drop_damaged_versions(name)]
    for issue in list(find_journal_issues(workspace)):
        for path in list_directory(workspace.state, f"{issue.path.name}*"):
            workspace.move_to_quarantine(path)
        (workspace.journal_markers / issue.path.name).unlink(missing_ok=True)
        losses.append(f"the journal {issue.path.name}")
    return losses


def accept_lost_batches(workspace: Workspace, scope: Scope) -> list[str]:
    """Drop the lost batches that match `scope` from the inventory, and return their scopes as text."""
    with workspace.lock_for_commit() as catalog:
        inventory = Inventory.read(workspace.inventory).merge_catalog(catalog)
        lost = {
            name: batch
            for name, batch in inventory.apply_to(catalog).lost_batches.items()
            if batch.matches_scope(scope)
        }
        lost_scopes = [batch.scope for batch in lost.values()]
        if lost:
            batches = {name: batch for name, batch in inventory.batches.items() if name not in lost}
            # The inputs of a lost merge become live again, if they are still on disk.
            batches |= {old.name: old.summary for old in inventory.list_outdated(catalog) if old.scope in lost_scopes}
            Inventory(batches, inventory.last_commit_at).write(workspace.inventory)
    return sorted(set(map(format_scope, lost_scopes)))


def list_expected_tag_values(workspace: Workspace, tag: str) -> list[str]:
    """Return the values of `tag` among the live batches and the lost ones."""
    snapshot = workspace.read_snapshot()
    summaries = [*(batch.summary for batch in snapshot.list_live()), *snapshot.lost_batches.values()]
    return sorted({summary.scope[tag] for summary in summaries if tag in summary.scope})


def open_journal(path: Path) -> closing[sqlite3.Connection]:
    """Open the SQLite file `path` for reading. In a read-only directory, SQLite cannot create its log."""
    is_immutable = not os.access(path.parent, os.W_OK) and not path_exists(Path(f"{path}-wal"))
    options = "immutable=1" if is_immutable else "mode=ro"
    try:
        return closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, timeout=60))
    except sqlite3.OperationalError:
        path.open("rb").close()  # Raises the cause, which SQLite does not report.
        raise


def find_journal_issues(workspace: Workspace) -> Iterator[IntegrityIssue]:
    for marker in list_directory(workspace.journal_markers, "*.sqlite"):
        if workspace.is_journal_lost(marker.name):
            yield IntegrityIssue(workspace.state / marker.name, "missing or empty")
    for path in list_directory(workspace.state, "*.sqlite"):
        try:
            with open_journal(path) as connection:
                [result] = connection.execute("pragma quick_check(1)").fetchone()
        except sqlite3.OperationalError:  # A disk or lock error, not corruption.
            raise
        except sqlite3.DatabaseError as error:
            result = str(error)
        if result != "ok":
            yield IntegrityIssue(path, result)


def _find_manifest_issues(workspace: Workspace) -> Iterator[IntegrityIssue]:
    with layout.lock_shared(workspace.readers_lock):
        for directory in list_directory(workspace.tables):
            try:
                if BATCH_NAME.fullmatch(directory.name):
                    read_manifest.__wrapped__(str(directory / BATCH_MANIFEST))  # The cache would hide later damage.
            except WorkspaceError:
                yield IntegrityIssue(directory / BATCH_MANIFEST)


def _find_table_issues(workspace: Workspace) -> Iterator[IntegrityIssue]:
    """Yield the issues of the batches and of the model versions that they record."""
    if issues := list(_find_manifest_issues(workspace)):
        yield from issues
        return
    catalog, inventory = workspace.read_catalog_and_inventory()
    lost = inventory.apply_to(catalog).lost_batches
    for name, summary in lost.items():
        yield IntegrityIssue(workspace.tables / name, f"missing; it held rows of {format_scope(summary.scope)}")
    for batch in [] if lost else inventory.list_outdated(catalog):
        yield IntegrityIssue(workspace.tables / batch.name, "it comes from an older copy; move it away")
    with layout.lock_shared(workspace.readers_lock):
        snapshot = workspace.read_snapshot()
        with track_progress("Checking tables", total=sum(batch.size_bytes for batch in snapshot.list_live())) as task:
            for batch in snapshot.list_live():
                yield from map(IntegrityIssue, snapshot.iter_damaged_paths([batch]))
                task.advance(batch.size_bytes)
    registry = Registry(workspace)
    for name in sorted({batch.scope.get("versions_of", "") for batch in snapshot.list_live()} - {""}):
        for entry in registry.get_history(name).versions:
            yield from map(IntegrityIssue, registry.list_damaged_paths(name, entry.version))
