"""Stratifies a collection, so that its random draws stay valid as PDFs are added and removed.

A pool is the set of readable PDFs at the time of a draw. PDFs with identical pool membership form a stratum, so each
addition to a crawl is one. A draw that selected a PDF of a stratum is a uniform draw from that stratum, whatever else
its pool contained.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from archivesift.arrays import Mask, Rows
from archivesift.documents.labels.journal import Journal

Keys = NDArray[np.uint64]
"""Hash prefixes, as in `PdfList.keys`."""


@dataclass(frozen=True)
class Pool:
    """`changed` is the symmetric difference from the previous pool."""

    name: str
    changed: Keys


@dataclass(frozen=True)
class Strata:
    """The zero-based stratum of each row, and the names of the pools whose draws are valid."""

    row_strata: Rows
    pools: frozenset[str]


def stratify(keys: Keys, pools: Sequence[Pool]) -> Strata:
    """Return the strata of `keys`. `pools` is ordered from oldest to newest."""
    row_strata, is_member = np.zeros(len(keys), dtype=np.intp), np.zeros(len(keys), dtype=np.bool_)
    for pool in pools:
        is_member[find_rows(pool.changed, keys)] ^= True
        split_ids: Rows = 2 * row_strata + is_member
        dense_ids: Rows = np.cumsum(np.bincount(split_ids) > 0)
        row_strata = dense_ids[split_ids] - 1
    return Strata(row_strata, frozenset(pool.name for pool in pools))


def find_rows(search_keys: Keys, keys: Keys) -> Rows:
    """Return the index of each of `search_keys` in the sorted `keys`, omitting those that are absent."""
    rows = np.searchsorted(keys, search_keys)
    is_inside = rows < len(keys)
    candidates: Rows = rows[is_inside]
    is_match: Mask = keys[candidates] == search_keys[is_inside]
    return candidates[is_match]


def read_pools(journal: Journal, collection: str) -> list[Pool]:
    with journal.open_transaction() as database:
        return _query_pools(database, collection)


def record_pool(journal: Journal, collection: str, name: str, members: Keys) -> None:
    """Append the pool `name` with `members`, unless it is already the newest pool."""
    with journal.open_transaction() as database:
        database.execute("begin immediate")
        pools = _query_pools(database, collection)
        changed = _compute_symmetric_difference([members, *(pool.changed for pool in pools)])
        if len(changed) or not pools or pools[-1].name != name:
            row = (collection, name, changed.astype("<u8").tobytes())
            database.execute("insert into pools values (?, ?, ?)", row)


def _query_pools(database: sqlite3.Connection, collection: str) -> list[Pool]:
    query = "select pool, changed from pools where collection = ? order by rowid"
    return [Pool(name, np.frombuffer(data, "<u8")) for name, data in database.execute(query, (collection,))]


def _compute_symmetric_difference(key_arrays: Iterable[Keys]) -> Keys:
    keys, counts = np.unique(np.concatenate(list(key_arrays)), return_counts=True)
    return np.asarray(keys[counts % 2 == 1])
