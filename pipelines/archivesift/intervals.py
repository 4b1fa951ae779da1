"""95% confidence intervals for scores."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Z_95 = 1.959964

Statistic = Callable[[np.ndarray], float]
"""A score as a function of each row's weight, which is its number of occurrences in a resample."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def compute_wilson_interval(successes: float, trials: float) -> Interval:
    """Return `successes / trials` with its Wilson score interval, or (NaN, 0, 1) if `trials` is 0."""
    if trials <= 0:
        return Interval(math.nan, 0.0, 1.0)
    proportion, shrinkage = successes / trials, Z_95**2 / trials
    centre = (proportion + shrinkage / 2) / (1 + shrinkage)
    margin = math.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4) / (1 + shrinkage)
    return Interval(proportion, max(0.0, centre - margin), min(1.0, centre + margin))


def bootstrap_interval(statistic: Statistic, groups: ArrayLike, *, seed: int = 0, resamples: int = 500) -> Interval:
    """Return `statistic` with a percentile interval, resampling `groups`, which has one group id per row.

    Rows of one domain or near-duplicate cluster are correlated, so resampling single rows would give too narrow an
    interval. Resamples on which `statistic` is NaN are skipped.
    """
    group_ids, group_indices = np.unique(np.asarray(groups), return_inverse=True)
    rng = np.random.default_rng(seed)

    def score_resample() -> float:
        draw_counts = np.bincount(rng.integers(len(group_ids), size=len(group_ids)), minlength=len(group_ids))
        return statistic(draw_counts[group_indices].astype(float))

    scores = [score for score in (score_resample() for _ in range(resamples)) if not math.isnan(score)]
    low, high = np.percentile(scores, [2.5, 97.5]) if scores else (math.nan, math.nan)
    return Interval(float(statistic(np.ones(len(group_indices)))), float(low), float(high))
