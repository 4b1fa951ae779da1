"""Simulating the recall and cost of a routing policy (Bornand et al. 2016, section 5).

Arrays have shape (uri_count, archive_count), except that the TPR and FPR functions take one archive's column. `hits` is
a mask of known hits, or their sampling weights. An unknown answer costs a request, and does not affect recall.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from archivesift.intervals import Interval
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.models.rounds import Requests

# Keeps the last hit above its threshold when its score is summed in another order.
ROUNDING_MARGIN = 1e-6
RESAMPLES, RESAMPLE_BLOCKS = 500, 25


@dataclass(frozen=True)
class Simulation:
    """One policy's results, as one value per URI."""

    requests: np.ndarray
    found_hits: np.ndarray
    total_hits: np.ndarray
    sum_seconds: np.ndarray
    max_seconds: np.ndarray

    @property
    def is_complete(self) -> np.ndarray:
        """Whether the merged TimeMap has every archive that holds the URI."""
        return np.asarray(np.isclose(self.found_hits, self.total_hits, rtol=1e-9))

    def compute_recall(self) -> float:
        """Return the fraction of held (URI, archive) pairs that were asked, or NaN if there are none."""
        return _divide(self.found_hits.sum(), self.total_hits.sum())

    def compute_metrics(self) -> dict[str, float]:
        """Return every metric by its name in the `evaluations` view.

        A URI without holdings always has a complete TimeMap, so `complete_share_of_held` excludes those.
        """
        is_complete, is_held = self.is_complete, self.total_hits > 0
        return {
            "requests": float(self.requests.mean()),
            "recall": self.compute_recall(),
            **_summarize_seconds("sum_seconds", self.sum_seconds),
            **_summarize_seconds("max_seconds", self.max_seconds),
            "complete_share": float(is_complete.mean()),
            "complete_share_of_held": _divide(int(is_complete[is_held].sum()), int(is_held.sum())),
        }


def simulate(ask: np.ndarray, hits: np.ndarray, seconds: np.ndarray) -> Simulation:
    """Simulate the requests in `ask` in parallel, with `seconds` from `ResponseTimes.draw`."""
    request_seconds = np.where(ask, seconds, 0)
    return Simulation(
        requests=ask.sum(axis=1),
        found_hits=(ask * hits).sum(axis=1, dtype=float),
        total_hits=hits.sum(axis=1, dtype=float),
        sum_seconds=request_seconds.sum(axis=1, dtype=float),
        max_seconds=request_seconds.max(axis=1, initial=0).astype(float),
    )


def simulate_rounds(requests: Requests, hits: np.ndarray, seconds: np.ndarray) -> Simulation:
    """Simulate `requests` in two rounds. The second starts when the awaited responses have arrived."""
    first, second, awaited = (np.where(ask, seconds, 0).max(axis=1, initial=0) for ask in requests)
    waits = np.maximum(first, awaited + second).astype(float)
    return replace(simulate(requests.ask, hits, seconds), max_seconds=waits)


def compute_recall_by_archive(ask: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return the recall of `ask` in each column of `hits`, or NaN for a column without hits."""
    total_hits = hits.sum(axis=0, dtype=float)
    return np.asarray((ask * hits).sum(axis=0, dtype=float) / np.where(total_hits > 0, total_hits, np.nan))


def pin_scores(scores: np.ndarray, *, always: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """Set `scores` to +inf in the `always` columns, and otherwise to -inf outside the `allowed` columns."""
    scores = scores if allowed is None else np.where(allowed, scores, -np.inf)
    return np.where(always, np.inf, scores)


def pad_columns(array: np.ndarray, archive_count: int, fill: float) -> np.ndarray:
    """Pad `array` with `fill` to `archive_count` columns, for test archives that the router lacks."""
    return np.pad(array, ((0, 0), (0, archive_count - array.shape[1])), constant_values=fill)


def ask_best(scores: np.ndarray, requests: float, *, seed: int = 0) -> np.ndarray:
    """Return a mask of the top `scores`, with a mean of `requests` per URI. Ties are broken at random.

    Infinite scores (see `pin_scores`) override the budget.
    """
    flat = scores.ravel()
    request_count = int(np.clip(round(requests * len(scores)), (flat == np.inf).sum(), (flat > -np.inf).sum()))
    if request_count == 0:
        return np.zeros(scores.shape, dtype=bool)
    cutoff = np.partition(flat, -request_count)[-request_count]
    ask: np.ndarray = flat > cutoff
    tied = np.flatnonzero(flat == cutoff)
    ask[np.random.default_rng(seed).choice(tied, request_count - ask.sum(), replace=False)] = True
    return ask.reshape(scores.shape)


@dataclass(frozen=True)
class RecallCurve:
    """Recall against mean requests per URI as the cutoff decreases. It is linear between points."""

    requests: np.ndarray
    recall: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray, hits: np.ndarray) -> Self:
        """Compute the curve of `scores` (see `pin_scores`) on `hits`."""
        hit_weights = hits.ravel().astype(float)
        # The extra level starts the curve at what is always asked, even when that is nothing.
        levels, level_indices = np.unique(np.concatenate([-scores.ravel(), [-np.inf]]), return_inverse=True)
        request_counts, hit_counts = (np.bincount(level_indices[:-1], w)[levels < np.inf] for w in (None, hit_weights))
        return cls(request_counts.cumsum() / len(scores), hit_counts.cumsum() / (hit_weights.sum() or np.nan))

    def interpolate_recall(self, requests: float) -> float:
        return float(np.interp(requests, self.requests, self.recall))

    def interpolate_requests(self, recall: float) -> float:
        """Return the fewest requests per URI that reach `recall`, or NaN if it is unreachable."""
        indices = np.flatnonzero(self.recall >= recall - 1e-12)
        if len(indices) == 0:
            return float("nan")
        step = slice(max(indices[0] - 1, 0), indices[0] + 1)
        return float(np.interp(recall, self.recall[step], self.requests[step]))

    def downsample(self, point_count: int = 200) -> Self:
        """Return `point_count` points for plotting, densest at few requests, where the curve is steep."""
        fractions = np.linspace(0, 1, point_count) ** 2
        requests = self.requests[0] + fractions * (self.requests[-1] - self.requests[0])
        return type(self)(requests, np.interp(requests, self.requests, self.recall))


def _summarize_seconds(name: str, seconds: np.ndarray) -> dict[str, float]:
    median, p95 = np.percentile(seconds, [50, 95])
    return {f"{name}_mean": float(seconds.mean()), f"{name}_median": float(median), f"{name}_p95": float(p95)}


def _divide(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else float("nan")


def find_tpr_threshold(scores: np.ndarray, hits: np.ndarray, tpr: float) -> float:
    """Return the highest threshold on `scores` that reaches `tpr`, or infinity if there are no `hits`."""
    hit_indices = np.flatnonzero(hits)
    if len(hit_indices) == 0:
        return float("inf")
    best_first = hit_indices[np.argsort(-scores[hit_indices])]
    cumulative_hits = np.cumsum(hits[best_first], dtype=float)
    last = best_first[np.searchsorted(cumulative_hits, tpr * cumulative_hits[-1] * (1 - 1e-9))]
    return float(scores[last]) - ROUNDING_MARGIN


def compute_positive_rate(ask: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the TPR of `ask` if `outcomes` are the hits, the FPR if they are the misses, or NaN if empty."""
    return _divide(outcomes[ask].sum(dtype=float), outcomes.sum(dtype=float))


def compute_roc_curve(scores: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the FPR and the TPR at every threshold, from (0, 0) to (1, 1)."""
    _, level_indices = np.unique(-scores, return_inverse=True)
    false, true = (np.append(0, np.bincount(level_indices, outcomes).cumsum()) for outcomes in (misses, hits))
    return false / false[-1], true / true[-1]


def compute_required_tpr(scores: np.ndarray, calibration_scores: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return for each of `scores` the target TPR above which it passes the threshold, or 1 if it never does."""
    hit_indices = np.flatnonzero(hits)
    best_first = hit_indices[np.argsort(-calibration_scores[hit_indices])]
    cumulative_hits = np.append(0, np.cumsum(hits[best_first], dtype=float))
    higher_count = np.searchsorted(-calibration_scores[best_first], -scores, side="left")
    return np.asarray(cumulative_hits[higher_count] / cumulative_hits[-1]) if len(hit_indices) else np.ones(len(scores))


def to_point_estimate(value: float) -> Interval:
    """Return `value` as an `Interval` with NaN bounds."""
    return Interval(float(value), math.nan, math.nan)


class Simulator:
    """Scores policies on `outcomes`. The bootstrap resamples domains, since holdings cluster by site."""

    def __init__(self, outcomes: Outcomes, times: ResponseTimes, *, seed: int = 0) -> None:
        self.outcomes, self.hits, self.seed = outcomes, outcomes.hits, seed
        self.seconds = times.draw(outcomes.archives, len(outcomes), seed=seed)
        self._domain_indices = outcomes.index_domains()

    def simulate(self, ask: np.ndarray | Requests) -> Simulation:
        if isinstance(ask, Requests):
            return simulate_rounds(ask, self.hits, self.seconds)
        return simulate(ask, self.hits, self.seconds)

    def compute_scores(self, ask: np.ndarray | Requests) -> dict[str, Interval]:
        """Return the metrics of `ask` and its macro-averaged recall. Recall and the means have intervals."""
        result = self.simulate(ask)
        by_archive = compute_recall_by_archive(ask.ask if isinstance(ask, Requests) else ask, self.hits)
        by_archive = by_archive[~np.isnan(by_archive)]
        means = {
            "requests": result.requests,
            "sum_seconds_mean": result.sum_seconds,
            "max_seconds_mean": result.max_seconds,
            "complete_share": result.is_complete,
        }
        scores = {metric: to_point_estimate(value) for metric, value in result.compute_metrics().items()}
        scores |= {metric: self.bootstrap_ratio(values, np.ones(len(values))) for metric, values in means.items()}
        scores["mean_archive_recall"] = to_point_estimate(_divide(by_archive.sum(), len(by_archive)))
        return scores | {"recall": self.bootstrap_ratio(result.found_hits, result.total_hits)}

    def compute_recall_gain(self, ask: np.ndarray | Requests, other: np.ndarray) -> Interval:
        """Return the recall of `ask` minus that of `other`, with a paired bootstrap interval."""
        candidate, baseline = self.simulate(ask), self.simulate(other)
        return self.bootstrap_ratio(candidate.found_hits - baseline.found_hits, candidate.total_hits)

    def bootstrap_ratio(self, numerators: np.ndarray, denominators: np.ndarray) -> Interval:
        """Return the sum of `numerators` over that of `denominators`, both per URI, with its 95% interval."""
        by_domain = np.column_stack(
            [np.bincount(self._domain_indices, values) for values in (numerators, denominators)]
        )
        sums = np.vstack([draws @ by_domain for draws in self._resamples])
        ratios = sums[sums[:, 1] != 0, 0] / sums[sums[:, 1] != 0, 1]
        low, high = np.percentile(ratios, [2.5, 97.5]) if len(ratios) else (math.nan, math.nan)
        return Interval(_divide(*by_domain.sum(axis=0)), float(low), float(high))

    @cached_property
    def _resamples(self) -> list[np.ndarray]:
        """The count of each domain (column) in each resample (row), in blocks.

        `bootstrap_interval` would redraw these for every metric, and triple a simulation's time.
        """
        count, random = int(self._domain_indices.max()) + 1, np.random.default_rng(self.seed)
        draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
        return np.array_split(np.array([row.astype(np.uint8) for row in draws]), RESAMPLE_BLOCKS)
