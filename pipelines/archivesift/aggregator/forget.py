"""Erases the lookups of one URI or one host from a workspace."""

import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from archivesift.aggregator.lookup import erasure
from archivesift.aggregator.lookup.erasure_marker import update_erasure_marker
from archivesift.aggregator.lookup.state import get_state_path, read_last_config, truncate_wal
from archivesift.aggregator.options import ForgetOptions
from archivesift.errors import InputError, WorkspaceError
from archivesift.files.paths import is_file, path_exists
from archivesift.memento.uris import (
    add_default_scheme,
    describe_uris,
    get_host,
    get_uri_key,
    load_public_suffixes,
    unwrap_uri,
)
from archivesift.messages import Operation, Rerun, RunOperation
from archivesift.reports.report import Report
from archivesift.store import compaction
from archivesift.store.checkpoints import clear_checkpoints
from archivesift.store.definitions import load_query
from archivesift.store.registry import Registry
from archivesift.store.row_deletion import delete_rows
from archivesift.store.workspace import Workspace


@dataclass(frozen=True)
class ErasureResult:
    subject: str
    row_count: int
    cache_entry_count: int
    retired_batch_count: int
    has_models: bool
    has_inbox_files: bool

    def build_report(self) -> Report:
        report = Report("Forgotten").add_text(
            t"Erased {self.row_count:,} stored rows and {self.cache_entry_count:,} cached answers about {self.subject}."
        )
        if self.retired_batch_count:
            report.add_text(
                t"Older copies of the tables stay on disk while a reader has the workspace open. To delete "
                t"them, close any DuckDB client and {RunOperation(Operation.COMPACT)}."
            )
        if self.has_models:
            prune = RunOperation(Operation.COMPACT, options={"keep_versions": 1})
            report.add_text(
                t"A published router that learned from these lookups keeps hashes of the URIs, and may keep "
                t"their hosts and words. To remove them, {RunOperation(Operation.TRAIN_ROUTER)} and then "
                t"{prune}."
            )
        if self.has_inbox_files:
            report.add_text("Files in inbox/routing were not changed. Check them too.")
        return report


@dataclass(frozen=True)
class _ErasureTarget:
    subject: str
    match_keys: Callable[[pl.Series], pl.Series]
    """Returns the mask of the `uri_key` values to erase."""
    text_pattern: str
    """A regex that finds the target in text that is not a valid URI."""


def forget_target(workspace: Workspace, options: ForgetOptions) -> ErasureResult:
    """Erase `options.target`, with its URI variants or subdomains, from every routing dataset."""
    target = _parse_target(options.target)

    def select_rows(rows: pl.DataFrame) -> pl.Series:
        if "content" in rows:
            return rows["content"].str.contains(target.text_pattern)
        return target.match_keys(rows["uri_key"] if "uri_key" in rows else describe_uris(rows["uri_r"])["uri_key"])

    with erasure.lock_for_erasure(workspace) as connection:
        uris = erasure.read_cached_uris(connection)
        cache_entry_count = erasure.drop_uris(connection, set(uris.filter(select_rows(uris.to_frame("uri_r")))))
        update_erasure_marker(workspace)
        _vacuum_state_database(connection, workspace)
        row_count = delete_rows(workspace, {}, [*erasure.list_uri_tables(), "dump_failures"], select_rows)
        for dataset in workspace.list_tag_values("dataset"):
            row_count += delete_rows(workspace, {"dataset": dataset}, ["rejects"], select_rows)
    clear_checkpoints(workspace, older_than=timedelta(0))  # A checkpoint contains training URIs.
    compaction.delete_retired_batches(workspace)
    return ErasureResult(
        target.subject,
        row_count,
        cache_entry_count,
        retired_batch_count=compaction.count_retired_batches(workspace),
        has_models=bool(row_count and Registry(workspace).list_names()),
        has_inbox_files=any(is_file(path) for path in (workspace.inbox / "routing").rglob("*")),
    )


def forget_dataset(workspace: Workspace, name: str) -> None:
    """Evict the URIs of dataset `name`, so that no refresh re-polls them. Call it before removing `name`."""
    if not path_exists(get_state_path(workspace)):
        return
    with erasure.lock_for_erasure(workspace) as connection:
        last_config = read_last_config(connection)
        if last_config and last_config.settings.dataset == name:
            uris = erasure.read_cached_uris(connection)
        else:
            uris = workspace.query(load_query("aggregator/last_requested"), dataset=name)["uri_r"]
        if len(uris):
            erasure.drop_uris(connection, set(uris))
            update_erasure_marker(workspace)
            _vacuum_state_database(connection, workspace)


def _parse_target(text: str) -> _ErasureTarget:
    text = unwrap_uri(text)
    key, host = get_uri_key(add_default_scheme(text)), get_host(add_default_scheme(text))
    if not (key and host):
        raise InputError(t"{text[:200]!r} is not a URI or a host. Give one such as https://example.org/page.")
    if re.search(r"[/?]", text):
        return _ErasureTarget(key, lambda keys: keys == key, f"(?i){pl.escape_regex(key.removesuffix('/'))}")
    site = host.removeprefix("www.") if host.count(".") > 1 else host
    if load_public_suffixes().is_public(site, accept_unknown=False):
        raise InputError(t"{site} is a public suffix. Give one site, such as example.{site}.")
    site_pattern = pl.escape_regex(site)
    return _ErasureTarget(
        f"{site} and its subdomains",
        lambda keys: keys.str.contains(rf"^(?:[^/]*\.)?{site_pattern}(?::[0-9]+)?/"),
        rf"(?i)(?:^|[^\w-]){site_pattern}(?:$|[^\w.-])",
    )


def _vacuum_state_database(connection: sqlite3.Connection, workspace: Workspace) -> None:
    """Rewrite the SQLite file, since deleted rows remain in its free pages and write-ahead log."""
    connection.execute("vacuum")
    if not truncate_wal(connection):
        raise WorkspaceError(t"Another program is reading {get_state_path(workspace)}. Close it, and {Rerun()}.")
