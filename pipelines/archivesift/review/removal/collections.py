"""Plans the removal of a collection. Its decisions and holds are first copied to the workspace's quarantine."""

from dataclasses import asdict
from pathlib import Path

import polars as pl

from archivesift.clock import utc_now
from archivesift.deposit.export.writers import recover_pending_export
from archivesift.documents.labels.collections import check_collection, clear_deselections
from archivesift.documents.labels.journal import Journal
from archivesift.documents.search.policy_store import PolicyRevision, list_policy_revisions
from archivesift.errors import InputError
from archivesift.files.atomic_io import write_file_atomically
from archivesift.files.outputs import write_frames
from archivesift.files.paths import is_directory
from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import format_count
from archivesift.review.removal.plan import RemovalPlan
from archivesift.store.definitions import load_query, load_tables
from archivesift.store.engine import get_schema
from archivesift.store.locks import Lock
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

_LABEL_SHEET = """
select sha256, if(in_scope, 'yes', 'no') as label, note, decided_by, if(is_random, 'at random', null) as drawn
from labels where collection = $collection order by decided_at, sha256
"""
_HOLD_SHEET = (
    "select sha256, reason, note, held_by from holds where collection = $collection and is_standing order by all"
)
_SKIPS = """
select sha256, decided_by, decided_at, note from decisions join actions on actions.id = action
where collection = ? and verdict = 'skip' and can_be_undone
"""


def plan_collection_removal(workspace: Workspace, collection: str) -> RemovalPlan:
    """Plan to remove `collection`. Raise `InputError` if it has a deposit, which later exports depend on."""
    journal, registry = Journal(workspace), Registry(workspace)
    journal.flush()
    check_collection(workspace, collection)
    with workspace.try_lock(Lock.EXPORT, collection) as is_acquired:
        if not is_acquired:
            raise InputError(t"{collection!r} is being exported. Try again when that has finished.")
        contents = _read_removable_contents(workspace, collection)
    decision_counts = {
        "label": contents["label_count"],
        "skip": len(journal.execute(_SKIPS, collection)),
        "held PDF": contents["held_count"],
        "hold rule": contents["hold_rule_count"],
    }
    # A router can have the name of a collection that has no classifier.
    version_count = sum(version.kind == "classifier" for version in registry.get_history(collection).versions)
    counts, inbox_directory = (
        decision_counts | {"model version": version_count},
        workspace.inbox / "labels" / collection,
    )
    removed = ["The collection, with its policy and settings."]
    removed += [f"Its {format_count(count, noun)}." for noun, count in counts.items() if count]
    kept = ["Its corpora and their PDFs, the corrections to their records, and every other collection."]
    kept.append(
        f"A copy of its contents, in {workspace.quarantine}. To restore its labels, upload labels.csv from there."
    )
    if contents["held_count"]:
        kept.append("Its holds are in holds.csv there. Upload that too, or the held PDFs can be deposited.")
    if is_directory(inbox_directory):
        kept.append(f"The sheets in {inbox_directory}. They go there too, so that no refresh loads them.")

    def execute() -> None:
        with (
            workspace.lock(Lock.TRAINING, collection),
            workspace.lock(Lock.EXPORT, collection),
            workspace.lock(Lock.LABELS, collection),
        ):
            _read_removable_contents(workspace, collection)  # An export may have run during the wait for a lock.
            _copy_contents(workspace, collection)
            if is_directory(inbox_directory):
                workspace.move_to_quarantine(inbox_directory)
            if version_count:
                registry.remove_model(collection)
            clear_deselections(workspace, collection)
            journal.delete_collection(collection)
            workspace.remove({"collection": collection})

    required_name = collection if any(decision_counts.values()) else ""
    return RemovalPlan(f"the collection {collection}", removed, kept, execute, required_name)


def _read_removable_contents(workspace: Workspace, collection: str) -> dict[str, int]:
    """Return the counts of `collection`, or raise `InputError` if it has a deposit. Requires `Lock.EXPORT`."""
    recover_pending_export(workspace, collection)
    contents = workspace.query(load_query("review/collection_contents"), collection=collection).row(0, named=True)
    if deposit_count := contents["deposit_count"]:
        raise InputError(
            t"{collection!r} has {format_count(deposit_count, 'deposit')}, whose history stops PDFs from being "
            t"deposited twice. If one never reached your repository, {RunOperation(Operation.WITHDRAW)}."
        )
    return contents


def _copy_contents(workspace: Workspace, collection: str) -> None:
    """Write the policy, labels, holds and skips of `collection` as sheets, and its stored rows as Parquet."""
    journal = Journal(workspace)
    directory = workspace.quarantine / "collections" / collection / f"{utc_now():%Y-%m-%dT%H%M%S.%f}"
    revisions = list_policy_revisions(workspace, collection)
    write_file_atomically(directory / "policy.txt", revisions[-1].text)
    revision_rows = pl.DataFrame(map(_build_revision_row, revisions[1:]), infer_schema_length=None)
    _write_unless_empty(revision_rows, directory / "policy_revisions.csv")
    skips = pl.DataFrame(
        journal.execute(_SKIPS, collection), ["sha256", "decided_by", "decided_at", "note"], orient="row"
    )
    _write_unless_empty(skips, directory / "skips.csv")
    queries = {"labels.csv": _LABEL_SHEET, "holds.csv": _HOLD_SHEET} | {
        f"{table}.parquet": f"from stored.{table} where collection = $collection"
        for table in load_tables()
        if "collection" in get_schema(table)
    }
    with workspace.open_reader() as reader:
        for file_name, query in queries.items():
            _write_unless_empty(reader.query(query, collection=collection), directory / file_name)


def _build_revision_row(revision: PolicyRevision) -> dict[str, object]:
    """Return `revision` with each of its confirmed lists as one cell, or without those cells if it has none."""
    row = asdict(revision)
    confirmed = row.pop("confirmed") or {}
    return row | {
        f"{side}_{name}": "; ".join(items) for side, topics in confirmed.items() for name, items in topics.items()
    }


def _write_unless_empty(rows: pl.DataFrame, path: Path) -> None:
    if rows.height:
        write_frames([rows], path)
