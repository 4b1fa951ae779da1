"""Ranks and selects the terms for each of the paper's classifiers (section 4.1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import entr

from archivesift.routing.features.uri_features import RoutingVocabulary, split_uris
from archivesift.routing.models.paper import compute_log_counts


@dataclass(frozen=True)
class TermCounts:
    """For each term in the training rows, the count of URIs with it and of hits among them."""

    columns: np.ndarray
    uris: np.ndarray
    hits: np.ndarray
    uri_count: int
    hit_count: int

    @classmethod
    def from_matrix(cls, terms: sparse.csr_array, is_held: np.ndarray, is_training: np.ndarray) -> Self:
        is_hit = is_held & is_training
        uris, hits = (terms.T @ rows.astype(np.float32) for rows in (is_training, is_hit))
        seen = np.flatnonzero(uris)
        return cls(seen, uris[seen].astype(float), hits[seen].astype(float), is_training.sum(), is_hit.sum())


Ranking = Callable[[TermCounts, np.random.Generator], np.ndarray]


def score_by_frequency(counts: TermCounts, _: np.random.Generator) -> np.ndarray:
    return counts.uris


def score_by_difference(counts: TermCounts, _: np.random.Generator) -> np.ndarray:
    """Return the summed distances of a term's frequencies among hits and misses from the overall one."""
    overall = counts.uris / counts.uri_count
    among_held = counts.hits / max(counts.hit_count, 1)
    among_others = (counts.uris - counts.hits) / max(counts.uri_count - counts.hit_count, 1)
    distance: np.ndarray = np.abs(among_held - overall) + np.abs(among_others - overall)
    return distance


def score_by_entropy(counts: TermCounts, _: np.random.Generator) -> np.ndarray:
    """Return the information gain, in bits."""
    return _compute_gain(counts, lambda fraction: (entr(fraction) + entr(1 - fraction)) / np.log(2))


def score_by_gini(counts: TermCounts, _: np.random.Generator) -> np.ndarray:
    return _compute_gain(counts, lambda fraction: 2 * fraction * (1 - fraction))


def score_randomly(counts: TermCounts, generator: np.random.Generator) -> np.ndarray:
    return generator.random(len(counts.uris))


RANKINGS: dict[str, Ranking] = {
    "most common": score_by_frequency,
    "difference": score_by_difference,
    "entropy": score_by_entropy,
    "gini": score_by_gini,
    "random": score_randomly,
}


def rank_columns(counts: TermCounts, ranking: str, *, seed: int = 0) -> np.ndarray:
    """Return the columns of the term table by descending `ranking`, and by frequency on a tie."""
    scores = RANKINGS[ranking](counts, np.random.default_rng(seed))
    columns: np.ndarray = counts.columns[np.lexsort((-counts.uris, -scores))]
    return columns


def _compute_gain(counts: TermCounts, impurity: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return the decrease in `impurity` from splitting the URIs on each term."""
    without = counts.uri_count - counts.uris
    after = counts.uris * impurity(counts.hits / counts.uris)
    after += without * impurity((counts.hit_count - counts.hits) / np.maximum(without, 1))
    gain: np.ndarray = impurity(np.array(counts.hit_count / max(counts.uri_count, 1))) - after / counts.uri_count
    return gain


@dataclass(frozen=True)
class Terms:
    """The best `count` terms of one kind by one ranking, taken from one part of the URI."""

    kind: str
    count: int
    ranking: str
    part: str = "uri"


@dataclass(frozen=True)
class FeatureSet:
    terms: tuple[Terms, ...]
    has_counts: bool = False


SUFFIXES = Terms("suffix", 250, "most common")
TRIGRAMS = Terms("3-gram", 3000, "difference")
TOKENS = Terms("token", 2000, "entropy")
TABLE_6 = FeatureSet((SUFFIXES, TRIGRAMS, TOKENS), has_counts=True)


class FeatureTables:
    """The features of `uris`. Each term table is built lazily and cached."""

    def __init__(self, uris: pl.Series, read_features: Callable[[pl.Series], pl.DataFrame] = split_uris) -> None:
        self._parts = read_features(uris)
        self._tables: dict[tuple[str, str], tuple[RoutingVocabulary, sparse.csr_array]] = {}
        self.counts = compute_log_counts(self._parts)

    def get_table(self, kind: str, part: str = "uri") -> tuple[RoutingVocabulary, sparse.csr_array]:
        if (kind, part) not in self._tables:
            self._tables[kind, part] = RoutingVocabulary.fit_transform(self._parts, kind, part)
        return self._tables[kind, part]


class Selector:
    """Selects terms for one archive. Rankings use only the rows in `is_training`, and are cached."""

    def __init__(self, tables: FeatureTables, is_held: np.ndarray, is_training: np.ndarray, seed: int) -> None:
        self._tables, self._is_held, self._is_training, self._seed = tables, is_held, is_training, seed
        self._ranked: dict[tuple[str, str, str], np.ndarray] = {}

    def select_columns(self, terms: Terms) -> np.ndarray:
        """Return the column indices in `FeatureTables.get_table` for `terms`."""
        key = (terms.kind, terms.part, terms.ranking)
        if key not in self._ranked:
            _, table = self._tables.get_table(terms.kind, terms.part)
            counts = TermCounts.from_matrix(table, self._is_held, self._is_training)
            self._ranked[key] = rank_columns(counts, terms.ranking, seed=self._seed)
        return self._ranked[key][: terms.count]

    def build_matrix(self, features: FeatureSet, rows: np.ndarray) -> sparse.csr_array:
        """Return `features` for `rows`: the counts first, and then each kind of term."""
        blocks = [sparse.csr_array(self._tables.counts[rows])] if features.has_counts else []
        for terms in features.terms:
            blocks.append(self._tables.get_table(terms.kind, terms.part)[1][rows][:, self.select_columns(terms)])
        return _stack_columns(blocks)


def downsample_rows(is_held: np.ndarray, is_usable: np.ndarray, *, per_class: int, seed: int) -> np.ndarray:
    """Return the usable row indices, with hits and misses each sampled down to `per_class`.

    Sampling shifts a classifier's scores but hardly changes their order, which alone determines an ROC curve.
    """
    generator = np.random.default_rng(seed)
    classes = (np.flatnonzero(is_usable & is_held), np.flatnonzero(is_usable & ~is_held))
    return np.sort(np.concatenate([generator.permutation(rows)[:per_class] for rows in classes]))


def _stack_columns(blocks: Sequence[sparse.csr_array]) -> sparse.csr_array:
    matrix = sparse.hstack(blocks, format="csr", dtype=np.float64)
    if matrix.shape[1] == 0:  # No URI has a term of this kind, and a learner needs a column.
        matrix = sparse.csr_array((matrix.shape[0], 1))
    # scikit-learn's solvers take 32-bit indices only.
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix
