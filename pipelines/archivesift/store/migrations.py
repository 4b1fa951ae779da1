"""Every difference between the stored formats, in order. No other module knows an earlier format.

A writable workspace is upgraded when it is opened. A step must be idempotent, since a kill repeats it. Model
versions never change and a workspace may be read-only, so what is read from them is upgraded in memory.

A new nullable column, table or SQLite table needs no migration.
"""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from archivesift.errors import WorkspaceError
from archivesift.files.atomic_io import hash_text
from archivesift.files.paths import is_file
from archivesift.store import definitions

if TYPE_CHECKING:
    from archivesift.store.layout import WorkspacePaths

type Record = dict[str, Any]

_POOLS_SCHEMA = "create table if not exists pools (collection text not null, pool text not null, changed blob not null)"
_UNRECORDED_POOLS = """
select distinct collection, pool, corpora
from decisions join actions on id = action left join collections on name = collection
where route = 'random' and collection not in (select collection from pools)
"""


@dataclass(frozen=True)
class Migration:
    """The steps from the format before `format_version` to that one."""

    format_version: int
    upgrade_workspace: Callable[[WorkspacePaths], None]
    """Changes the files. The caller holds the commit lock."""
    upgrade_manifest: Callable[[Record], None]
    """Changes a model's manifest in memory."""
    upgrade_state: Callable[[str, Record], None]
    """Changes a model's state in memory, given the model's kind."""


def _upgrade_workspace_to_2(workspace: WorkspacePaths) -> None:
    # A damaged workspace must open, so that the damage can be found and repaired.
    with suppress(WorkspaceError):
        _list_tables_in_inventory(workspace)
    for step in _remove_secrets_from_setup, _record_review_pools:
        try:
            step(workspace)
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # A subclass does not indicate a corrupt file.
                raise


def _list_tables_in_inventory(workspace: WorkspacePaths) -> None:
    """Write the inventory with each batch's tables. Release 0.1 kept none, and 0.2 only the scopes."""
    catalog, inventory = workspace.read_catalog_and_inventory()
    inventory = inventory.merge_catalog(catalog)
    summaries = {batch.name: batch.summary for batch in catalog.batches if batch.name in inventory.batches}
    replace(inventory, batches=inventory.batches | summaries).write(workspace.inventory)


def _remove_secrets_from_setup(workspace: WorkspacePaths) -> None:
    """Rewrite the aggregator's stored setup. Release 0.1 stored each archive's full entry, and no source.

    That setup was also its only record of the archives' URLs, so their digests go to `addresses` first.
    """
    if not is_file(path := workspace.state / "aggregator.sqlite"):
        return
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
        if not connection.execute("pragma table_info(last_served)").fetchall():
            return
        connection.execute("pragma secure_delete = on")
        connection.execute(
            "create table if not exists addresses (archive_id text primary key, digest text not null) without rowid"
        )
        for (text,) in connection.execute("select setup from last_served").fetchall():
            setup = {"source": ""} | json.loads(text)
            for endpoint in setup["endpoints"]:
                urls = " ".join(endpoint.get(key, "") for key in ("timemap", "cdx", "timegate"))
                row = endpoint["archive_id"], hash_text(urls)
                connection.execute("insert or ignore into addresses values (?, ?)", row)
                endpoint.pop("settings", None)
                for key in "timemap", "timegate", "cdx":
                    endpoint[key] = endpoint.get(key, "").partition("?")[0]
            connection.execute("update last_served set setup = ?", [json.dumps(setup)])
        connection.execute("pragma wal_checkpoint(truncate)")


def _record_review_pools(workspace: WorkspacePaths) -> None:
    """Store the members of each collection's pool of random draws. Release 0.1 stored only their hash.

    The members are the PDFs of the collection's corpora. If those have changed since, the draws stay invalid.
    """
    if not is_file(path := workspace.state / "review.sqlite"):
        return
    with closing(sqlite3.connect(path, timeout=60)) as connection, connection, suppress(WorkspaceError):
        connection.execute(_POOLS_SCHEMA)
        if not connection.execute("pragma table_info(decisions)").fetchall():
            return
        for collection, pool, corpora in connection.execute(_UNRECORDED_POOLS).fetchall():
            pdfs = _read_collection_pdfs(workspace, collection, corpora and json.loads(corpora))
            if hash_text("".join(pdfs))[:16] == pool:
                keys = b"".join(bytes.fromhex(sha256[:16])[::-1] for sha256, is_readable in pdfs.items() if is_readable)
                connection.execute("insert into pools values (?, ?, ?)", (collection, pool, keys))


def _read_collection_pdfs(workspace: WorkspacePaths, collection: str, corpora: list[str] | None) -> dict[str, bool]:
    """Return whether each PDF is readable, sorted by hash. `corpora` defaults to those with a labelled PDF."""
    import polars as pl

    catalog, _ = workspace.read_catalog_and_inventory()

    def read_table(table: str, *columns: str) -> pl.DataFrame:
        return pl.concat(
            pl.read_parquet(path.read_bytes(), columns=list(columns)) for path in catalog.list_table_paths(table)
        )

    documents = read_table("documents", "corpus", "sha256", "status")
    if corpora is None:
        labels = read_table("labels", "collection", "sha256").filter(collection=collection)
        corpora = documents.join(labels, on="sha256", how="semi")["corpus"].unique().to_list()
    pdfs = documents.filter(pl.col("corpus").is_in(corpora)).group_by("sha256")
    return dict(pdfs.agg(pl.col("status").is_in(["ok", "no_text"]).any()).sort("sha256").iter_rows())


def _upgrade_manifest_to_2(manifest: Record) -> None:
    if manifest["kind"] == "router":
        manifest["settings"].setdefault("all_archives", False)


def _upgrade_state_to_2(kind: str, state: Record) -> None:
    """Add the keys that a `state` of release 0.1 lacks, each with the value that disables its feature."""
    if kind == "router":
        state.setdefault("second_round", None)
        state["calibration"].setdefault("informed", None)
        state["planner"].setdefault("unserved", [])
        state["policy"].setdefault("breaks_ties", False)
    else:
        state.setdefault("familiar", None)
        if "stack" in (classifier := state["classifier"]):
            classifier.setdefault("kinds", None)
            classifier["stack"].setdefault("oversize", None)


MIGRATIONS = [Migration(2, _upgrade_workspace_to_2, _upgrade_manifest_to_2, _upgrade_state_to_2)]
FORMAT_VERSION = MIGRATIONS[-1].format_version


def list_pending(format_version: int) -> list[Migration]:
    """Return the migrations that data of `format_version` needs, oldest first."""
    return [migration for migration in MIGRATIONS if migration.format_version > format_version]


def upgrade_inventory(record: Record) -> Record:
    """Return the inventory file's `record` in the current format. A batch of format 1 may have any table."""
    if "batches" in record:
        return record
    tables = list(definitions.load_tables())
    return {"batches": {name: {"scope": scope, "tables": tables} for name, scope in record.items()}}
