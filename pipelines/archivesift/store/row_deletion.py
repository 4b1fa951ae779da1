"""Deletes rows from the append-only tables by rewriting their batches."""

from collections.abc import Callable, Collection

import polars as pl

from archivesift.store.batch import Batch, conform_rows
from archivesift.store.catalog import BatchManifest, Catalog, Scope, StoredFile, make_corruption_error
from archivesift.store.layout import WorkspacePaths, lock_shared

Selector = Callable[[pl.DataFrame], pl.Series]
"""Returns the mask of the rows to delete, given one file of a table."""


def delete_rows(workspace: WorkspacePaths, scope: Scope, tables: Collection[str], select: Selector) -> int:
    """Delete the rows that `select` marks in `tables`, in the batches that match `scope`. Return their count.

    Each batch is replaced atomically. The old one remains on disk until `delete_retired_batches`.
    """
    deleted_count, seen = 0, set[str]()
    with lock_shared(workspace.readers_lock):
        snapshot = workspace.read_snapshot()
        snapshot.check_complete(lambda lost: lost.matches_scope(scope) and not set(tables).isdisjoint(lost.tables))
        # A merge may move rows into a new batch meanwhile. The next pass finds that batch.
        pending = workspace.read_catalog().list_live(scope)
        while pending:
            deleted_count += sum(_rewrite_batch(workspace, batch, tables, select) for batch in pending)
            seen |= {batch.name for batch in pending}
            live = workspace.read_catalog().list_live(scope)
            pending = [batch for batch in live if batch.replaces and batch.name not in seen]
    return deleted_count


def _rewrite_batch(workspace: WorkspacePaths, batch: BatchManifest, tables: Collection[str], select: Selector) -> int:
    def read_file(file: StoredFile) -> pl.DataFrame:
        rows = pl.read_parquet((workspace.tables / batch.name / file.name).read_bytes())
        return conform_rows(rows, file.table)

    files = [file for file in batch.files if file.table in tables and file.rows]
    # A rewrite would give corrupt rows a valid checksum.
    if files and (damaged_path := next(Catalog(workspace.tables, [batch]).iter_damaged_paths(), None)):
        raise make_corruption_error(damaged_path)
    masks = {file.name: select(read_file(file)).fill_null(value=False) for file in files}
    if not (deleted_count := sum(int(mask.sum()) for mask in masks.values())):
        return 0
    with workspace.create_staging_directory() as directory:
        rewritten = Batch(directory, batch.scope, keys=batch.keys, loaded_at=batch.loaded_at)
        rewritten.note = batch.note
        for file in batch.files:
            rows = read_file(file)
            rewritten.copy_rows(file.table, rows.filter(~masks[file.name]) if file.name in masks else rows)
        with workspace.lock_for_commit() as catalog:
            if batch.name not in {live.name for live in catalog.list_live()}:
                return 0
            rewritten.commit(catalog, replaces=[batch])
    return deleted_count
