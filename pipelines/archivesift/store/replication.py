"""Copies a workspace's batches, models and warehouse to another, in two phases.

`stage_store` copies and verifies everything in a staging directory, so a failure leaves the target unchanged.
`StagedStore.publish` then only renames and deletes. Batches and model versions are immutable, so only the new or
damaged ones are copied.
"""

import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from archivesift.errors import WorkspaceError
from archivesift.files.atomic_io import commit_directory, fsync_path
from archivesift.files.paths import is_directory, list_directory, path_exists
from archivesift.messages import Rerun
from archivesift.progress import track_progress
from archivesift.store import engine, layout, warehouse
from archivesift.store.catalog import Catalog, make_corruption_error
from archivesift.store.inventory import Inventory
from archivesift.store.locks import Lock
from archivesift.store.registry import Registry, list_damaged_files
from archivesift.store.workspace import Workspace

WAREHOUSE_FILES = ("warehouse.duckdb", "warehouse.duckdb.wal")
PREVIOUS_WAREHOUSE = "previous-warehouse"
"""The target's directory for a replaced warehouse that has user tables which the source no longer has."""


@dataclass(frozen=True)
class StagedStore:
    target: Workspace
    staging: Workspace
    inventory: Inventory
    model_versions: set[Path]
    """Every version's directory, relative to `models/`."""
    new_batch_count: int
    dropped_tables: list[str]
    """The user tables that only the target's warehouse has."""

    def publish(self) -> None:
        target, staging = self.target, self.staging
        self._publish_warehouse()
        for version in self.model_versions:
            if path_exists(staging.models / version):
                shutil.rmtree(target.models / version, ignore_errors=True)
                (target.models / version).parent.mkdir(exist_ok=True)
                commit_directory(staging.models / version, target.models / version)
        # Writing the inventory first lets readers detect an interrupted update.
        self.inventory.write(target.inventory)
        new_batches = list_directory(staging.tables)
        retained_names = self.inventory.batches.keys() - {path.name for path in new_batches}
        for path in list_directory(target.tables):
            if is_directory(path) and path.name not in retained_names:
                path.rename(staging.root / f"old {path.name}")
        for path in new_batches:
            commit_directory(path, target.tables / path.name)
        for model_directory in list_directory(target.models):
            for path in list_directory(model_directory, "[0-9]*"):
                if path.relative_to(target.models) not in self.model_versions:
                    shutil.rmtree(path)

    def _publish_warehouse(self) -> None:
        root = self.target.root
        self.target.fingerprint_file.unlink(missing_ok=True)  # The copy's views must be pointed at the copy.
        if not path_exists(self.staging.warehouse):
            return
        if self.dropped_tables:
            shutil.rmtree(root / PREVIOUS_WAREHOUSE, ignore_errors=True)
            (root / PREVIOUS_WAREHOUSE).mkdir()
            for path in list_directory(root, "warehouse.duckdb*"):
                shutil.copy(path, root / PREVIOUS_WAREHOUSE)
        (root / WAREHOUSE_FILES[1]).unlink(missing_ok=True)
        for path in list_directory(self.staging.root, "warehouse.duckdb*"):
            fsync_path(path)
            path.replace(root / path.name)


def get_last_commit_time(workspace: Workspace) -> datetime:
    """Return the time of the last commit. It reads no batch, so it works on a damaged `workspace`."""
    return Inventory.read(workspace.inventory).last_commit_at


def stage_store(source: Workspace, target: Workspace, staging_directory: Path) -> StagedStore:
    """Copy what `target` lacks of `source` into `staging_directory`. Raise on any loss or damage."""
    staging = Workspace(staging_directory)
    _stage_warehouse(source, staging)
    dropped_tables = sorted(_list_user_tables(target) - _list_user_tables(staging))
    with ExitStack() as locks:  # No batch is deleted and no version is pruned meanwhile.
        for name in Registry(source).list_names() if source.is_writable else []:
            locks.enter_context(source.lock(Lock.MODEL_VERSIONS, name))
        locks.enter_context(layout.lock_shared(source.readers_lock))
        catalog, inventory = source.read_catalog_and_inventory()
        (snapshot := inventory.apply_to(catalog)).check_complete(lambda _: True)
        inventory = inventory.merge_catalog(catalog)
        batches = [batch for batch in snapshot.batches if batch.name in inventory.batches]
        new_batches = [batch for batch in batches if not Catalog(target.tables, [batch]).is_copy_of(catalog)]
        with track_progress("Copying tables", total=sum(batch.size_bytes for batch in new_batches)) as task:
            for batch in new_batches:
                _copy_directory(source.tables / batch.name, staging.tables / batch.name)
                for path in Catalog(staging.tables, [batch]).iter_damaged_paths():
                    raise make_corruption_error(source.root / path.relative_to(staging.root))
                task.advance(batch.size_bytes)
        model_versions = _stage_models(source, target, staging)
    return StagedStore(target, staging, inventory, model_versions, len(new_batches), dropped_tables)


def _stage_models(source: Workspace, target: Workspace, staging: Workspace) -> set[Path]:
    registry, versions = Registry(source), set()
    for name in registry.list_names():
        for entry in registry.get_history(name).versions:
            versions.add(version := Path(name, str(entry.version)))
            if list_damaged_files(target.models / version, entry):
                registry.check_intact(name, entry.version)
                _copy_directory(source.models / version, staging.models / version)
    return versions


def _copy_directory(source: Path, destination: Path) -> None:
    """Copy the files of `source`. `shutil.copytree` would merge their errors into one without an errno."""
    destination.mkdir(parents=True)
    for path in list_directory(source):
        if not is_directory(path):
            shutil.copy2(path, destination)


def _stage_warehouse(source: Workspace, staging: Workspace) -> None:
    if not path_exists(source.warehouse):
        return
    with ExitStack() as locks:
        if source.is_writable:
            locks.enter_context(source.lock(Lock.WAREHOUSE))
        if not warehouse.try_attach(locks.enter_context(engine.connect_in_memory()), source, read_only=True):
            raise WorkspaceError(
                t"A DuckDB client has {source.warehouse} open for writing, so your own tables cannot be "
                t"copied. The backup is unchanged. Close the client, or open it read-only, and {Rerun()}."
            )
        # Closing the database file releases this process's lock on it, so that file goes last.
        for name in reversed(WAREHOUSE_FILES):
            with suppress(FileNotFoundError):
                shutil.copyfile(source.root / name, staging.root / name)


def _list_user_tables(workspace: Workspace) -> set[str]:
    with engine.connect_in_memory() as connection, suppress(WorkspaceError):  # An update repairs a damaged copy.
        if path_exists(workspace.warehouse) and warehouse.try_attach(connection, workspace, read_only=True):
            query = "select table_name from duckdb_tables() where database_name = 'warehouse'"
            return {name for (name,) in connection.execute(query).fetchall()}
    return set()
