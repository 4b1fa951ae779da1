"""Erases looked-up URIs from the tables and from the aggregator's SQLite file."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, timedelta

import polars as pl

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.poller import HealthCheckState
from archivesift.aggregator.lookup.state import connect_state_database, truncate_wal
from archivesift.aggregator.options import AggregatorSettings
from archivesift.clock import utc_now
from archivesift.memento.client.group_commit import begin_transaction
from archivesift.store import compaction, definitions
from archivesift.store.checkpoints import clear_checkpoints
from archivesift.store.definitions import load_query
from archivesift.store.engine import get_schema
from archivesift.store.locks import Lock
from archivesift.store.row_deletion import delete_rows
from archivesift.store.workspace import Workspace

URIS_PER_TRANSACTION = 500  # Each transaction blocks a running server.


@contextmanager
def lock_for_erasure(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    """Lock out refreshes, which could write a URI back, flush the outbox, and yield a connection."""
    with workspace.lock(Lock.AGGREGATOR_REFRESH), connect_state_database(workspace) as connection:
        outbox.flush_attempts(workspace)
        yield connection


def list_uri_tables() -> list[str]:
    """Return the names of the routing tables that contain looked-up URIs."""
    return [name for name in definitions.load_tables() if {"dataset", "uri_r"} <= set(get_schema(name))]


def read_cached_uris(connection: sqlite3.Connection) -> pl.Series:
    """Return the URIs that a refresh or a health check may poll again."""
    query = "select uri_r from cache union select value from trust, json_each(known_uris)"
    return pl.Series([uri_r for (uri_r,) in connection.execute(query)], dtype=pl.String)


def drop_uris(connection: sqlite3.Connection, uris: Collection[str]) -> int:
    """Delete `uris` from the cache and from `known_uris`. Return the number of deleted cache entries."""
    deleted_count, rows = 0, [[uri_r] for uri_r in uris]
    for start in range(0, len(rows), URIS_PER_TRANSACTION):
        with begin_transaction(connection):
            chunk = rows[start : start + URIS_PER_TRANSACTION]
            deleted_count += connection.executemany("delete from cache where uri_r = ?", chunk).rowcount
    with begin_transaction(connection):
        for (archive_id,) in connection.execute("select archive_id from trust").fetchall():
            health_check = HealthCheckState.load(connection, archive_id)
            health_check.known_uris = [uri_r for uri_r in health_check.known_uris if uri_r not in uris]
            health_check.save(connection)
    return deleted_count


def erase_expired_lookups(workspace: Workspace, settings: AggregatorSettings) -> None:
    """Erase lookups older than `settings.keep_days`, and every URI that no client has requested since.

    Re-polls and health checks do not extend a URI's retention.
    """
    if settings.keep_days is None:
        return
    retention = timedelta(days=settings.keep_days)
    cutoff = utc_now() - retention
    with lock_for_erasure(workspace) as connection:
        query = "select distinct uri_r from cache where used_at >= ?"
        retained_uris = {uri for (uri,) in connection.execute(query, [cutoff.replace(tzinfo=UTC).timestamp()])}
        last_requests = workspace.query(load_query("aggregator/last_requested"), dataset=settings.dataset)
        retained_uris.update(last_requests.filter(pl.col("requested_at") >= cutoff)["uri_r"])
        # A URI requested since the flush is evicted slightly early.
        expired = {*last_requests["uri_r"], *read_cached_uris(connection)} - retained_uris
        uris = pl.Series(list(expired), dtype=pl.String).implode()

        def select_rows(rows: pl.DataFrame) -> pl.Series:
            is_expired = rows["uri_r"].is_in(uris)
            return is_expired | (rows["looked_up_at"] < cutoff) if "looked_up_at" in rows else is_expired

        delete_rows(workspace, {"dataset": settings.dataset}, list_uri_tables(), select_rows)
        drop_uris(connection, expired)
        truncate_wal(connection)
    clear_checkpoints(workspace, older_than=retention)
    compaction.delete_retired_batches(workspace)
