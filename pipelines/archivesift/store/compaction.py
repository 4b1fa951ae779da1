"""Merges small batches, and deletes retired ones."""

from collections import defaultdict
from datetime import timedelta

import polars as pl

from archivesift.batching import batch_items
from archivesift.clock import utc_now
from archivesift.store.batch import Batch
from archivesift.store.catalog import BatchManifest, Catalog, Scope
from archivesift.store.layout import WorkspacePaths, lock_exclusive, lock_shared
from archivesift.store.locks import Lock

SMALL_BATCH_BYTES = 1 << 20
MAX_MERGED_BYTES = 32 << 20  # Larger batches are no faster to read.
CHUNK_BYTES = 16 << 20  # The rows that a merge holds in memory at once.
MERGE_THRESHOLD = 8  # The number of small batches in one scope at which a commit merges them.
DELETION_THRESHOLD = 16  # The number of retired batches at which a commit deletes them.
GRACE_PERIOD = timedelta(minutes=30)
"""The retention of retired batches while a DuckDB client has the warehouse open: its longest safe query."""


def compact_if_due(workspace: WorkspacePaths, scope: Scope) -> None:
    """After a commit to `scope`, merge and delete batches if a threshold is reached."""
    catalog = workspace.read_catalog()
    if (
        len(batches_to_merge := _select_size_tier(_select_mergeable(catalog.list_with_exact_scope(scope))))
        >= MERGE_THRESHOLD
    ):
        _merge_batches(workspace, batches_to_merge)
    retired = catalog.get_retired_times()
    if len(retired) >= DELETION_THRESHOLD or any(
        utc_now() - retired_at > GRACE_PERIOD for retired_at in retired.values()
    ):
        delete_retired_batches(workspace)


def compact_batches(workspace: WorkspacePaths) -> None:
    """Merge the small batches of every scope until no two fit in `MAX_MERGED_BYTES`."""
    # The inputs of a lost merge may remain. Merging them again would duplicate rows after a restore.
    workspace.read_snapshot().check_complete(lambda _: True)
    by_scope = defaultdict(list)
    for batch in workspace.read_catalog().list_live():
        by_scope[frozenset(batch.scope.items())].append(batch)
    for scope in (batches[0].scope for batches in by_scope.values() if len(_select_mergeable(batches)) > 1):
        while len(batches_to_merge := _select_mergeable(workspace.read_catalog().list_with_exact_scope(scope))) > 1:
            _merge_batches(workspace, batches_to_merge)


def _merge_batches(workspace: WorkspacePaths, batches: list[BatchManifest]) -> None:
    """Replace `batches` of one scope by a single batch with all their rows and keys."""
    keys = (key for batch in batches for key in batch.keys)
    with workspace.create_staging_directory() as directory, lock_shared(workspace.readers_lock):
        if not _is_all_live(batches, workspace.read_catalog()):
            return
        merged = Batch(directory, batches[0].scope, keys=keys, loaded_at=max(batch.loaded_at for batch in batches))
        _copy_rows(Catalog(workspace.tables, sorted(batches, key=lambda batch: batch.loaded_at)), merged)
        with workspace.lock_for_commit() as catalog:
            if _is_all_live(batches, catalog):  # Another run may have merged or removed them meanwhile.
                merged.commit(catalog, replaces=batches)


def delete_retired_batches(workspace: WorkspacePaths, *, grace_period: timedelta = GRACE_PERIOD) -> None:
    """Delete the retired batches that no reader can be using. The others remain for a later call."""
    from archivesift.store import warehouse  # Deferred: it imports DuckDB.

    workspace.clear_abandoned_staging()
    # Every run acquires these locks in this order: warehouse, commit, readers.
    with (
        workspace.create_staging_directory() as trash_directory,
        workspace.lock(Lock.WAREHOUSE),
        lock_exclusive(workspace.commit_lock),
        lock_exclusive(workspace.readers_lock, is_blocking=False) as has_no_readers,
    ):
        if not has_no_readers or not (catalog := Catalog.read(workspace.tables)).get_retired_times():
            return
        workspace.update_inventory(catalog)  # Otherwise a deleted batch would be reported as lost.
        with warehouse.attach_exclusively(workspace) as connection:
            # Without a connection, a client has the file open and may need a retired batch.
            for name in _list_deletable(catalog, grace_period=timedelta(0) if connection else grace_period):
                (workspace.tables / name).rename(trash_directory / name)


def count_live_batches(workspace: WorkspacePaths) -> int:
    return len(workspace.read_catalog().list_live())


def count_retired_batches(workspace: WorkspacePaths) -> int:
    return len(workspace.read_catalog().get_retired_times())


def _list_deletable(catalog: Catalog, *, grace_period: timedelta) -> list[str]:
    """Return batch names in a safe deletion order: each before the batch that replaces it."""
    retired, cutoff = catalog.get_retired_times(), utc_now() - grace_period
    retained: set[str] = set()
    deletable = []
    for batch in sorted(catalog.batches, key=lambda batch: batch.committed_at):
        is_expired = retired[batch.name] <= cutoff if batch.name in retired else not batch.scope
        if is_expired and retained.isdisjoint(batch.replaces):
            deletable.append(batch.name)
        else:
            retained.add(batch.name)
    return deletable


def _select_mergeable(batches: list[BatchManifest]) -> list[BatchManifest]:
    """Return the smallest `batches` that together fit in `MAX_MERGED_BYTES`, smallest first."""
    selected, size_bytes = [], 0
    for batch in sorted(batches, key=lambda batch: batch.size_bytes):
        size_bytes += batch.size_bytes
        if batch.scope and not batch.note and size_bytes <= MAX_MERGED_BYTES:
            selected.append(batch)
    return selected


def _select_size_tier(batches: list[BatchManifest]) -> list[BatchManifest]:
    """Drop the `batches` that exceed the sum of all smaller ones, to bound how often a row is rewritten."""
    while batches and batches[-1].size_bytes > max(SMALL_BATCH_BYTES, sum(batch.size_bytes for batch in batches[:-1])):
        batches = batches[:-1]
    return batches


def _is_all_live(batches: list[BatchManifest], catalog: Catalog) -> bool:
    return {batch.name for batch in batches} <= {batch.name for batch in catalog.list_live()}


def _copy_rows(catalog: Catalog, merged: Batch) -> None:
    for table in sorted({file.table for batch in catalog.batches for file in batch.files}):
        files = (pl.read_parquet(path.read_bytes()) for path in catalog.list_table_paths(table))
        for frames in batch_items(files, pl.DataFrame.estimated_size, max_size=CHUNK_BYTES):
            merged.copy_rows(table, pl.concat(frames, how="diagonal_relaxed"))
