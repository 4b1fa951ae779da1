"""Maintains the views in `warehouse.duckdb`, which any DuckDB client can open and add tables to."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import duckdb

from archivesift.errors import WorkspaceError, explain_error
from archivesift.files.atomic_io import hash_text, write_atomically
from archivesift.files.paths import path_exists
from archivesift.messages import Message, Operation, RunOperation
from archivesift.store import definitions, engine
from archivesift.store.batch import Batch
from archivesift.store.catalog import SEED_SCOPE
from archivesift.store.layout import WorkspacePaths, lock_shared
from archivesift.store.locks import Lock

log = logging.getLogger(__name__)

BATCH_GLOB = "[0-9]*-" + "[0-9a-f]" * 6  # It does not match a file manager's copy, such as "NAME - Copy".
SEED_GLOB = "0-seed-" + BATCH_GLOB
STORAGE_VERSION = "v1.2.0"  # Older clients cannot open a file in DuckDB's newest format.

_DIRECTORY_MACRO = "stored.tables_directory()"
_HASH_MACRO = "stored.definitions_hash()"


def refresh_views(workspace: WorkspacePaths) -> None:
    """Redefine the views for the current path and schema, or warn if a client has the file locked."""
    with workspace.lock(Lock.WAREHOUSE):
        _seed_tables(workspace)
        if not path_exists(workspace.warehouse):
            if path_exists(workspace.fingerprint_file):
                log.warning(
                    Message(
                        t"{workspace.warehouse} was missing, and has been created again. If you kept tables of "
                        t"your own in it, restore it from a backup."
                    )
                )
            # A kill while DuckDB writes the header would leave an unreadable file.
            with write_atomically(workspace.warehouse) as temporary_path, engine.connect_in_memory() as connection:
                connection.execute(
                    f"attach {engine.quote_literal(str(temporary_path))} as new (storage_version '{STORAGE_VERSION}')"
                )
        with attach_exclusively(workspace) as connection:
            if connection is None:
                log.warning(
                    Message(
                        t"A DuckDB client has {workspace.warehouse} open, so its views could not be updated. "
                        t"Close the client and {RunOperation(Operation.CHECK)}."
                    )
                )
                return
            with lock_shared(workspace.readers_lock):
                incomplete_tables = workspace.read_snapshot().lost_tables
                try:
                    _define_views(connection, workspace, incomplete_tables)
                except duckdb.Error:  # Creating a view reads the footer of each of its table's files.
                    catalog = workspace.read_catalog()
                    if not (damaged_paths := list(catalog.iter_damaged_paths(catalog.batches))):
                        raise
                    incomplete_tables |= {path.name.partition(".")[0] for path in damaged_paths}
                    connection.execute("rollback")
                    _define_views(connection, workspace, incomplete_tables)
        workspace.fingerprint_file.write_text(workspace.compute_fingerprint(incomplete_tables))


@contextmanager
def attach_exclusively(workspace: WorkspacePaths) -> Iterator[duckdb.DuckDBPyConnection | None]:
    """Yield a connection that locks the warehouse against clients, or None if one has it open."""
    with engine.connect_in_memory() as connection:
        yield connection if try_attach(connection, workspace, read_only=False) else None


def try_attach(connection: duckdb.DuckDBPyConnection, workspace: WorkspacePaths, *, read_only: bool) -> bool:
    """Attach the file to `connection` as `warehouse`. Return False if a client's lock prevents it."""
    try:
        connection.execute(
            f"attach {engine.quote_literal(str(workspace.warehouse))} as warehouse (read_only {read_only})"
        )
    except duckdb.Error as error:
        if "Conflicting lock" in str(error) or "handle conflict" in str(error):
            return False
        if os.strerror(errno.EACCES) in str(error):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(workspace.warehouse)) from error
        if explain_error(error):  # A disk or memory error, not corruption.
            raise
        raise WorkspaceError(
            t"Cannot open {workspace.warehouse}: {error}. It holds only views and your own tables: "
            t"restore it from a backup, or move it away and the next run makes a new one."
        ) from error
    return True


def _seed_tables(workspace: WorkspacePaths) -> None:
    """Give each table a file without rows, since a view over an empty glob fails.

    The file has every current column, including those that no other batch has yet, and sorts first.
    """
    with workspace.create_staging_directory() as directory, workspace.lock_for_commit() as catalog:
        seeds = catalog.list_with_exact_scope(SEED_SCOPE)
        if any(definitions.hash_schema() in seed.keys for seed in seeds):
            return
        batch = Batch(directory, SEED_SCOPE, keys=[definitions.hash_schema()], loaded_at=datetime(2000, 1, 1))
        for table in definitions.load_tables():
            batch.copy_rows(table, engine.get_schema(table).to_frame())
        batch.commit(catalog, replaces=seeds, prefix="0-seed-")


def _define_views(
    connection: duckdb.DuckDBPyConnection, workspace: WorkspacePaths, incomplete_tables: set[str]
) -> None:
    """Point the views at `workspace`. Creating them takes a second, so it is skipped if they are unchanged."""
    directory = engine.quote_literal(engine.escape_glob(workspace.tables))
    connection.execute("use warehouse; begin; create schema if not exists stored")
    connection.execute(f"create or replace macro {_DIRECTORY_MACRO} as {directory}")
    connection.execute(f"create macro if not exists {_HASH_MACRO} as ''")
    if connection.execute(f"select {_HASH_MACRO}").fetchall() != [(_hash_views(connection, incomplete_tables),)]:
        for name in definitions.list_relations():
            if view := definitions.load_views().get(name):
                _define_view(connection, view)
            else:
                table = name.removeprefix("stored.")
                select = _build_table_select(table, is_complete=table not in incomplete_tables)
                connection.execute(f"create or replace view {name} as\n{select}")
        connection.execute(f"create or replace macro {_HASH_MACRO} as '{_hash_views(connection, incomplete_tables)}'")
    connection.execute("commit")


def _hash_views(connection: duckdb.DuckDBPyConnection, incomplete_tables: set[str]) -> str:
    """Return a hash of the warehouse's definitions and of those that it should have."""
    actual = connection.execute(definitions.load_query("store/warehouse_definitions")).fetchall()
    return hash_text(repr((actual, definitions.hash_schema(), sorted(incomplete_tables))))


def _build_table_select(table: str, *, is_complete: bool) -> str:
    """Return the select of `table`. Unless `is_complete`, it has the table's columns and raises an error."""
    batches = BATCH_GLOB if is_complete else SEED_GLOB
    return definitions.load_query("store/live_rows" if is_complete else "store/incomplete_table").format(
        all_files=f"{_DIRECTORY_MACRO} || '/{batches}/*'",
        table_files=f"{_DIRECTORY_MACRO} || '/{batches}/{table}.*.parquet'",
        table=table,
        columns=", ".join(f'parts."{column}"' for column in engine.get_schema(table)),
    )


def _define_view(connection: duckdb.DuckDBPyConnection, view: definitions.View) -> None:
    user_table_query = "select 1 from duckdb_tables() where schema_name = 'main' and table_name = $1"
    if connection.execute(user_table_query, [view.name]).fetchone():
        log.warning(Message(t"Your own table {view.name!r} in the warehouse hides the view of that name."))
        return
    connection.execute(f"create or replace view {view.name} as\n{view.select}")
    add_comments(connection, view)


def add_comments(connection: duckdb.DuckDBPyConnection, view: definitions.View) -> None:
    comments = {f"view {view.name}": view.comment}
    comments |= {f'column {view.name}."{column}"': text for column, text in view.column_comments.items()}
    connection.execute(
        ";".join(f"comment on {target} is {engine.quote_literal(text)}" for target, text in comments.items())
    )
