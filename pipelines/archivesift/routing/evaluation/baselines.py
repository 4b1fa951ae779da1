"""Baseline policies, which need no classifier.

Pass scores through `simulation.pin_scores`, then to `ask_best` or `RecallCurve.from_scores`.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


def ask_all(uri_count: int, archives: Sequence[str]) -> np.ndarray:
    return np.ones((uri_count, len(archives)), dtype=bool)


def ask_only(uri_count: int, archives: Sequence[str], selected: Collection[str] = ("ia",)) -> np.ndarray:
    """Return a request mask that asks the `selected` archives for every URI."""
    return np.tile(np.array([archive in selected for archive in archives], dtype=bool), (uri_count, 1))


def compute_hit_rates(is_held: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return each archive's hits over its known answers, or 0. `is_held` and `is_known` may be weights."""
    rates: np.ndarray = is_held.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    return rates


def score_fixed_order(uri_count: int, rates: np.ndarray) -> np.ndarray:
    """Return the same ranking by `rates` for every URI. `rates` must not come from the test data."""
    return np.tile(_score_by_rank(rates), (uri_count, 1))


@dataclass(frozen=True)
class SuffixProfile:
    """An order of archives for each public suffix (after AlSum et al. 2014, who profile top-level domains).

    Archives rank by how many URIs with that suffix they hold. Ties and new suffixes follow the overall order.
    """

    by_suffix: dict[str, np.ndarray]
    overall: np.ndarray

    @classmethod
    def fit(cls, suffixes: Iterable[str], is_held: np.ndarray) -> Self:
        names, suffix_indices = np.unique(np.array(list(suffixes), dtype=str), return_inverse=True)
        hits = np.zeros((len(names), is_held.shape[1]))
        np.add.at(hits, suffix_indices, is_held)
        overall = _score_by_rank(hits.sum(axis=0))
        tie_break = overall / len(overall)
        orders = [_score_by_rank(row + tie_break) for row in hits]
        return cls(dict(zip(names.tolist(), orders, strict=True)), overall)

    def predict_scores(self, suffixes: Iterable[str]) -> np.ndarray:
        rows = [self.by_suffix.get(suffix, self.overall) for suffix in suffixes]
        return np.array(rows).reshape(-1, len(self.overall))


def _score_by_rank(values: np.ndarray) -> np.ndarray:
    """Return 0 for the largest of `values`, -1 for the next, and so on. Ties keep their order."""
    return -np.argsort(np.argsort(-values, kind="stable")).astype(np.float32)
