"""Precision, recall, F1 and accuracy, averaged over the seeds, with 95% intervals."""

import numpy as np
import polars as pl

from archivesift.arrays import Scores
from archivesift.documents.study.data import BY_SITE
from archivesift.intervals import Interval

METRICS = ("precision", "recall", "f1", "accuracy")
KEY_COLUMNS = ("split", "series", "method", "ratio")
RESAMPLE_COUNT = 1000

Key = tuple[str, str, str, str]
"""The values of `KEY_COLUMNS`."""


class BootstrapMetrics:
    """A Poisson bootstrap over clusters, or over sites for the split by site.

    All keys use the same weights, so differences are paired, and a document that several seeds test counts once. A
    pseudo-count of 0.5 for each outcome (Jeffreys' prior) gives an error-free test set a nonzero interval.
    """

    def __init__(self, predictions: pl.DataFrame) -> None:
        is_by_site = pl.col("split") == BY_SITE
        unit = pl.when(is_by_site).then(pl.coalesce("site", "cluster")).otherwise("cluster")
        coded = predictions.with_columns(
            unit=unit.rank("dense") - 1, outcome=2 * pl.col("in_scope") + (pl.col("score") >= 0.5)
        )
        rng = np.random.default_rng(0)
        self._weights = rng.poisson(size=(1 + RESAMPLE_COUNT, coded["unit"].n_unique()))
        self._prior = rng.gamma(0.5, size=(1 + RESAMPLE_COUNT, 4))
        self._weights[0], self._prior[0] = 1, 0  # Draw 0 is the point estimate.
        self._draws = {key: self._resample(rows) for key, rows in coded.group_by(KEY_COLUMNS, maintain_order=True)}

    def __contains__(self, key: Key) -> bool:
        return key in self._draws

    def get_interval(self, key: Key, metric: str = "f1") -> Interval:
        return _compute_interval(self._draws[key][METRICS.index(metric)])

    def compare_f1(self, key: Key, other: Key) -> Interval:
        """Return the F1 of `key` minus that of `other`."""
        return _compute_interval((self._draws[key] - self._draws[other])[METRICS.index("f1")])

    def to_frame(self) -> pl.DataFrame:
        rows = [(*key, metric, *self.get_interval(key, metric)) for key in self._draws for metric in METRICS]
        return pl.DataFrame(rows, [*KEY_COLUMNS, "metric", *Interval._fields], orient="row")

    def _resample(self, predictions: pl.DataFrame) -> Scores:
        """Return an array of shape (metric_count, draw_count)."""
        seeds = predictions.partition_by("seed")
        metrics = [_compute_metrics(self._count_outcomes(rows) + self._prior / len(seeds)) for rows in seeds]
        return np.asarray(np.mean(metrics, axis=0))

    def _count_outcomes(self, predictions: pl.DataFrame) -> Scores:
        units, outcomes = predictions["unit"].to_numpy(), predictions["outcome"].to_numpy()
        return np.column_stack([self._weights[:, units[outcomes == outcome]].sum(axis=1) for outcome in range(4)])


def _compute_metrics(counts: Scores) -> Scores:
    """Return `METRICS` from confusion `counts`. As in scikit-learn, an undefined precision is 0."""
    true_negatives, false_positives, false_negatives, true_positives = counts.T
    accepted, positives = true_positives + false_positives, true_positives + false_negatives
    numerators = [true_positives, true_positives, 2 * true_positives, true_positives + true_negatives]
    denominators = [accepted, positives, accepted + positives, counts.sum(axis=1)]
    divisors: Scores = np.maximum(denominators, 1e-12)
    return np.array(numerators) / divisors


def _compute_interval(draws: Scores) -> Interval:
    value, (low, high) = float(draws[0]), np.percentile(draws[1:], [2.5, 97.5])
    return Interval(value, min(float(low), value), max(float(high), value))
