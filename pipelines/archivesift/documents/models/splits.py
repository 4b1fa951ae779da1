"""Stratified group splits. Near-duplicates share a part, to prevent leakage."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from archivesift.arrays import Mask, Rows


def assign_groups(documents: pl.DataFrame, *, by_site: bool = False) -> Rows:
    """Return a group index per row: its cluster, or if `by_site` its component of sites and clusters."""
    clusters = _encode_values(documents["cluster"])
    if not by_site:
        return clusters
    site = pl.coalesce(pl.col("site").cast(pl.String), pl.col("sha256"))
    sites = _encode_values(documents.select(site).to_series()) + len(documents)
    links = coo_array((np.ones(len(documents)), (clusters, sites)), shape=(2 * len(documents),) * 2)
    return np.asarray(connected_components(links, directed=False)[1][clusters], dtype=np.intp)


def partition_groups(is_in_scope: Mask, groups: Rows, fractions: Sequence[float], *, seed: int) -> list[Rows]:
    """Return the rows of stratified parts whose sizes are about `fractions`, without splitting `groups`.

    Groups are assigned greedily, largest first, to the part that is least full of their classes.
    """
    _, group_indices = np.unique(groups, return_inverse=True)
    counts = np.column_stack([np.bincount(group_indices, weights=side) for side in (~is_in_scope, is_in_scope)])
    weights = counts / np.maximum(counts.sum(axis=0), 1)
    target = np.asarray(fractions)[:, None] / sum(fractions)
    filled = np.zeros((len(fractions), 2))
    part_indices = np.empty(len(counts), dtype=np.intp)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    for group in shuffled[np.argsort(-counts[shuffled].sum(axis=1), kind="stable")]:
        part_indices[group] = np.argmin((filled / target) @ weights[group])
        filled[part_indices[group]] += weights[group]
    return [np.flatnonzero(part_indices[group_indices] == part) for part in range(len(fractions))]


def make_folds(is_in_scope: Mask, groups: Rows, *, fold_count: int = 5, seed: int = 0) -> list[tuple[Rows, Rows]]:
    """Return (training rows, test rows) pairs: `fold_count` of them, or fewer if there are fewer groups."""
    parts = partition_groups(is_in_scope, groups, [1] * fold_count, seed=seed)
    return [(np.setdiff1d(np.arange(len(groups)), test), test) for test in parts if len(test)]


def _encode_values(values: pl.Series) -> Rows:
    return np.asarray(values.rank("dense") - 1, dtype=np.intp)
