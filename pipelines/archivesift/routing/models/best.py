"""The method `best`: small boosted trees over linear models and the hit rates of a URI's neighbourhoods.

Both inputs exist for each archive and for two pooled targets: a hit in any archive, and in any but the largest. All
archives share the trees, so small archives benefit from the data of large ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from operator import itemgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from archivesift.arrays import Floats, Integers
from archivesift.routing.features.uri_features import parse_site, split_uris
from archivesift.routing.models.base import Router
from archivesift.routing.models.calibration import Calibrator
from archivesift.routing.models.linear import FEATURE_PARTS, MAX_COUNT, LinearModels, scale_counts
from archivesift.routing.models.single_uri import split_uri
from archivesift.routing.models.trees import Bins, BitmaskTrees, from_bins, to_bins

LEVEL_COUNT = 4
MAX_SEGMENT_LENGTH = 40
MIN_EXPLAINED_LOG_RATIO = 0.2

POOLED_TARGET_COUNT = 2
NUMERIC_FEATURE_COUNT = 7
# The trees' initial score is the base log-odds plus this multiple of the linear lift.
LINEAR_WEIGHT = 0.5

_COUNT_BINS = to_bins(scale_counts(np.arange(MAX_COUNT + 1)))


def get_neighbourhood_keys(host: str, path: str, query: str) -> tuple[str, str, str, str]:
    """Return the keys of a URI's four neighbourhoods, which also appear in explanations.

    The second splits a domain into home pages, deep pages and queries, whose hit rates differ widely.
    """
    name, domain = parse_site(host)
    kind = "queries" if query else "deep pages" if len(path) > 1 else "home pages"
    segment = path[1 : MAX_SEGMENT_LENGTH + 1].partition("/")[0].lower()
    return f"domain {domain}", f"{kind} of {domain}", f"host {name}", f"prefix {name}/{segment}"


@dataclass(frozen=True, eq=False)
class UriNeighbours:
    """One row per neighbourhood, and a last, neutral row for unseen ones.

    `evidence` holds bins of log(hits / expected hits) for each target, and then of the log size.
    """

    names: Sequence[str]
    sizes: NDArray[np.uint32]
    evidence: Bins

    def get_row_indices(self, names: Iterable[str]) -> Integers:
        return np.fromiter(map(self._row_by_name.get, names, repeat(-1)), np.intp)

    def explain(self, names: Sequence[str], column: int) -> str:
        """Describe the one of `names` with the largest effect on archive `column`, or return ""."""
        rows = self.get_row_indices(names)
        log_ratios = from_bins(self.evidence[rows, column])
        level = int(np.abs(log_ratios).argmax())
        if abs(log_ratios[level]) < MIN_EXPLAINED_LOG_RATIO:
            return ""
        size = self.sizes[rows[level]]
        size_text = f"{size:,} URI{'s' if size > 1 else ''} known"
        return f"{names[level]} ({size_text}) ×{np.exp(log_ratios[level]):.2g}"

    @cached_property
    def _row_by_name(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}


def compute_numeric_features(host: str, path: str, query: str) -> tuple[int, ...]:
    """Return the lengths and character counts that are direct inputs of the trees."""
    name, domain = parse_site(host)
    text = path.encode(errors="replace")
    digits = len(text) - len(text.translate(None, b"0123456789"))
    return len(name), len(name) - len(domain), len(path), path.count("/"), path.count("-"), digits, len(query)


def extract_tree_features(rows: Iterable[tuple[str, str, str]]) -> tuple[list[str], Bins]:
    """Return the flat neighbourhood keys and the (URI, feature) bins for `rows` of (host, path, query)."""
    names: list[str] = []
    counts: list[int] = []
    for row in rows:
        names += get_neighbourhood_keys(*row)
        counts += compute_numeric_features(*row)
    return names, _COUNT_BINS.take(counts, mode="clip").reshape(-1, NUMERIC_FEATURE_COUNT)


def build_tree_inputs(base_bins: Bins, lifts: Floats, evidence: Bins, counts: Bins) -> tuple[Bins, Bins]:
    """Arrange the inputs for `BitmaskTrees.predict`. `evidence` has the shape (URI, level, column)."""
    uri_count, archive_count = len(lifts), len(base_bins)
    lift_bins = to_bins(lifts)
    pooled_evidence = evidence[:, :, archive_count:].reshape(uri_count, LEVEL_COUNT * (POOLED_TARGET_COUNT + 1))
    uri_bins = np.concatenate([lift_bins[:, archive_count:], pooled_evidence, counts], axis=1).T
    pair_bins = np.empty((2 + LEVEL_COUNT, uri_count, archive_count), np.uint8)
    pair_bins[0] = base_bins
    pair_bins[1] = lift_bins[:, :archive_count]
    pair_bins[2:] = evidence[:, :, :archive_count].swapaxes(0, 1)
    return uri_bins, pair_bins


def compute_initial_log_odds(base_log_odds: Floats, lifts: Floats) -> Floats:
    return base_log_odds + LINEAR_WEIGHT * lifts[:, : len(base_log_odds)]


@dataclass(eq=False)
class BestRouter(Router):
    """`model_of` maps each target to its linear model, or to the last pooled one if it has too few hits."""

    archives: tuple[str, ...]
    base_log_odds: Floats
    models: LinearModels
    model_of: Integers
    neighbours: UriNeighbours
    trees: BitmaskTrees
    calibrator: Calibrator

    def predict(self, uris: pl.Series) -> Floats:
        parts = split_uris(uris)
        columns = (parts[part].to_list() for part in FEATURE_PARTS)
        return self._combine(self.models.predict_lifts(parts), zip(*columns, strict=True))

    def predict_few(self, uris: Sequence[str]) -> Floats:
        rows = list(map(split_uri, uris))
        return self._combine(self.models.predict_lifts_few(rows), map(itemgetter(*FEATURE_PARTS), rows))

    def _combine(self, lifts: Floats, rows: Iterable[tuple[str, str, str]]) -> Floats:
        names, counts = extract_tree_features(rows)
        row_indices = self.neighbours.get_row_indices(names).reshape(-1, LEVEL_COUNT)
        evidence = self.neighbours.evidence.take(row_indices, axis=0)
        lifts = lifts.take(self.model_of, axis=1)
        tree_log_odds = self.trees.predict(*build_tree_inputs(self._base_bins, lifts, evidence, counts))
        return self.calibrator(compute_initial_log_odds(self.base_log_odds, lifts) + tree_log_odds)

    @cached_property
    def _base_bins(self) -> Bins:
        return to_bins(self.base_log_odds)

    def explain(self, uri: str) -> list[str]:
        parts = split_uri(uri)
        names = get_neighbourhood_keys(parts["host"], parts["path"], parts["query"])
        return [
            ", ".join(filter(None, [self.neighbours.explain(names, column), self.models.explain(parts, model)]))
            for column, model in enumerate(self.model_of[: len(self.archives)])
        ]
