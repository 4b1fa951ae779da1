"""Holds: "in scope, but do not deposit". A hold excludes a PDF from every export, and is not a training label."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from archivesift.crawls.versions import find_versions
from archivesift.documents.labels.collections import check_corpus
from archivesift.documents.labels.options import HOLD_REASONS
from archivesift.errors import InputError
from archivesift.store.definitions import load_query
from archivesift.store.layout import validate_name
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.workspace import QuerySource, Workspace

REVIEW_PAGE = "review page"

_ACTIVE_HOLDS = """
select distinct on (sha256) sha256, reason, note, held_by, source, held_at, corpus
from holds
where collection = $collection and is_standing
order by sha256, corpus nulls first
"""


@dataclass(frozen=True, slots=True)
class Hold:
    sha256: str
    reason: str
    note: str | None
    held_by: str | None
    source: str
    held_at: datetime
    corpus: str | None
    """The corpus, if the hold is on all of it."""


def set_holds(
    workspace: Workspace,
    collection: str,
    sha256s: Iterable[str],
    *,
    reason: str = "other",
    note: str = "",
    held_by: str = "",
    source: str = REVIEW_PAGE,
) -> None:
    """Hold `sha256s`, replacing any earlier hold on each."""
    rows = build_hash_frame(set(sha256s)).with_columns(
        reason=pl.lit(validate_reason(reason)), note=pl.lit(note or None)
    )
    record_holds(workspace, collection, rows, is_held=True, by=held_by, source=source)


def release_holds(
    workspace: Workspace,
    collection: str,
    sha256s: Iterable[str],
    *,
    released_by: str = "",
    source: str = REVIEW_PAGE,
    from_corpora: bool = True,
) -> int:
    """Release the holds on `sha256s`, and return the number of PDFs that were held.

    With `from_corpora`, also exempt them from holds on corpora that contain them or a copy.
    """
    requested = build_hash_frame(set(sha256s))
    with workspace.open_reader() as reader:
        query = "select sha256, corpus from holds where collection = $collection and is_standing"
        held = reader.query(query, collection=collection).join(requested, on="sha256", how="semi")
        if from_corpora:
            copies = find_held_copies(reader, collection, requested["sha256"])
            held = pl.concat([held, copies.select("sha256", "corpus")]).unique()
        else:
            held = held.filter(pl.col("corpus").is_null())
    record_holds(workspace, collection, held, is_held=False, by=released_by, source=source)
    return held["sha256"].n_unique()


def hold_corpus(
    workspace: Workspace,
    collection: str,
    corpus: str,
    *,
    reason: str = "already held",
    note: str = "",
    held_by: str = "",
    source: str = REVIEW_PAGE,
) -> None:
    """Hold all current and future PDFs of `corpus`, and their copies in other corpora."""
    check_corpus(workspace, corpus)
    requested = {"corpus": corpus, "reason": validate_reason(reason), "note": note or None}
    active_holds = read_held_corpora(workspace, collection).select(*requested).rows(named=True)
    if requested not in active_holds:
        record_holds(workspace, collection, pl.DataFrame([requested]), is_held=True, by=held_by, source=source)


def release_corpus(
    workspace: Workspace, collection: str, corpus: str, *, released_by: str = "", source: str = REVIEW_PAGE
) -> None:
    """Release the hold on `corpus`. Holds on individual PDFs remain."""
    held = read_held_corpora(workspace, collection)["corpus"].to_list()
    if corpus not in held:
        raise InputError(t"The corpus {corpus!r} is not held from {collection!r}. Held: {', '.join(held) or 'none'}.")
    rows = pl.DataFrame({"corpus": [corpus]})
    record_holds(workspace, collection, rows, is_held=False, by=released_by, source=source)


def get_active_holds(workspace: Workspace, collection: str) -> dict[str, Hold]:
    """Return the active hold on each held PDF. Copies of a held corpus's PDFs are not included."""
    return {row[0]: Hold(*row) for row in read_holds(workspace, collection).iter_rows()}


def read_holds(reader: QuerySource, collection: str) -> pl.DataFrame:
    """Return the active hold on each held PDF as rows. An individual hold overrides a corpus hold."""
    return reader.query(_ACTIVE_HOLDS, collection=collection)


def read_held_corpora(reader: QuerySource, collection: str) -> pl.DataFrame:
    return reader.query(load_query("documents/held_corpora"), collection=collection)


def find_held_copies(reader: Reader, collection: str, sha256s: Iterable[str]) -> pl.DataFrame:
    """Return those `sha256s` that are copies of a held corpus's PDFs, such as scans or copies with a cover sheet.

    The columns are `sha256`, `copy_of`, and the `corpus` and `reason` of the hold.
    """
    requested = set(sha256s)
    rows = []
    for held in read_held_corpora(reader, collection).iter_rows(named=True):
        query = "select sha256 from documents where corpus = $corpus"
        members, released = set(reader.query(query, corpus=held["corpus"])["sha256"]), set(held["released"])
        copies = find_versions(reader, requested - members - released, among=members - released, copies_only=True)
        rows += [(sha256, others[0], held["corpus"], held["reason"]) for sha256, others in copies.items()]
    return pl.DataFrame(rows, dict.fromkeys(("sha256", "copy_of", "corpus", "reason"), pl.String), orient="row")


def validate_reason(reason: str) -> str:
    if reason not in HOLD_REASONS:
        raise InputError(t"{reason!r} is no reason for a hold. Choose one of: {', '.join(HOLD_REASONS)}.")
    return reason


def record_holds(
    workspace: Workspace, collection: str, rows: pl.DataFrame, *, is_held: bool, by: str, source: str
) -> None:
    """Append `rows` to the table `holds`. `by` and `source` are the defaults for `decided_by` and `source`."""
    author = pl.coalesce(pl.col("^decided_by$"), pl.lit(by or None, pl.String))
    origin = pl.coalesce(pl.col("^source$"), pl.lit(source))
    rows = rows.with_columns(decided_by=author, source=origin)
    workspace.append_rows(
        {"collection": validate_name(collection, "collection")}, "holds", rows, collection=collection, is_held=is_held
    )
