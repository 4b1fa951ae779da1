"""Divides requests between a first round and a second round that depends on the first's answers.

Arrays have shape (archive,) or (URI, archive). `probabilities` are the router's, and `posteriors` are the second-round
model's. A request's *utility ratio* is its probability divided by its archive's threshold.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from archivesift.arrays import Floats, Mask
from archivesift.routing.models.policy import ALWAYS, Planner, break_ties
from archivesift.routing.options import DEFAULT_RECALL

CUTOFF_RANGE = (1e-12, 1e6)
BISECTION_STEPS = 26


class SecondRoundThresholds(NamedTuple):
    """The trade-off between saved requests and the latency of a second round."""

    min_first_round_ratio: float
    """A request with at least this utility ratio is sent in the first round."""
    min_gain: float
    """The second round is sent if the sum of (utility ratio - 1) over its requests reaches this."""


# Chosen on cache-2015 and requests-2016-2017: see `benchmarks/routing_rounds.py --choose`.
BATCH_THRESHOLDS = SecondRoundThresholds(min_first_round_ratio=30.0, min_gain=0.0)
LIVE_THRESHOLDS = SecondRoundThresholds(min_first_round_ratio=4.0, min_gain=3.0)


class Requests(NamedTuple):
    first: Mask
    second: Mask
    awaited: Mask
    """The requests of the first round whose answers the second waits for."""

    @property
    def ask(self) -> Mask:
        return self.first | self.second


@dataclass(frozen=True, eq=False)
class RoundsPolicy:
    """A policy with two rounds, or with one if `second_round_thresholds` is None.

    `is_first` marks the archives whose answers the second round reads. `floors` enforce the limits. They apply to the
    router's raw probabilities, which answers and online calibration do not change.
    """

    thresholds: Floats
    floors: Floats
    is_first: Mask
    second_round_thresholds: SecondRoundThresholds | None = None

    @classmethod
    def fit_one_round(cls, planner: Planner, probabilities: Floats, hits: Floats) -> Self:
        thresholds = planner.fit_policy(probabilities, hits).thresholds
        return cls(thresholds, planner.compute_floors(break_ties(probabilities)), np.zeros(len(thresholds), np.bool_))

    @classmethod
    def fit_two_rounds(
        cls,
        planner: Planner,
        probabilities: Floats,
        posteriors: Floats,
        hits: Floats,
        *,
        first_archives: Collection[str],
        second_round_thresholds: SecondRoundThresholds,
    ) -> Self:
        """Return the policy that meets the budget or recall of `planner` on these URIs."""
        costs = np.where(planner.is_always, ALWAYS, planner.cost_vector)
        is_first = np.isin(planner.archives, list(first_archives))
        unit_policy = cls(costs, planner.compute_floors(break_ties(probabilities)), is_first, second_round_thresholds)
        ratios = unit_policy.compute_utility_ratios(probabilities, probabilities)
        posterior_ratios = unit_policy.compute_utility_ratios(posteriors, probabilities)
        hits, budget = hits * planner.is_served, planner.budget

        def ask(cutoff: float) -> Mask:
            return unit_policy.select_rounds(ratios / cutoff, posterior_ratios / cutoff).ask

        if budget is not None:
            _, cutoff = _bisect_cutoff(lambda cutoff: int(ask(cutoff).sum()) > budget * len(hits))
        elif planner.recall == 1:  # No finite sample bounds the lowest probability of a hit.
            cutoff = CUTOFF_RANGE[0]
        else:
            target_hits = (planner.recall or DEFAULT_RECALL) * hits.sum(dtype=np.float64)
            required_hits = float(min(target_hits, hits[ratios > 0].sum(dtype=np.float64))) * (1 - 1e-9)
            cutoff, _ = _bisect_cutoff(lambda cutoff: float(hits[ask(cutoff)].sum(dtype=np.float64)) >= required_hits)
        return replace(unit_policy, thresholds=costs * cutoff)

    def decide(self, probabilities: Floats, posteriors: Floats) -> Requests:
        """Return both rounds for URIs whose `posteriors` are already known."""
        ratios = self.compute_utility_ratios(probabilities, probabilities)
        return self.select_rounds(ratios, self.compute_utility_ratios(posteriors, probabilities))

    def compute_utility_ratios(self, estimates: Floats, probabilities: Floats) -> Floats:
        """Return `estimates` over the thresholds: +inf if always asked, and 0 below `floors`."""
        divisors, addends = self._ratio_operands
        ratios = (estimates if self.second_round_thresholds else break_ties(estimates)) / divisors + addends
        return np.where(break_ties(probabilities) >= self.floors, ratios, 0) if self._has_floors else ratios

    @cached_property
    def _ratio_operands(self) -> tuple[Floats, Floats]:
        """A divisor and an addend that give +inf for a threshold of 0, since `np.errstate` is slow for one URI."""
        is_always = self.thresholds == ALWAYS
        return np.where(is_always, 1, self.thresholds), np.where(is_always, np.inf, 0)

    @cached_property
    def _has_floors(self) -> bool:
        return bool(self.floors.any())

    def select_rounds(self, ratios: Floats, posterior_ratios: Floats) -> Requests:
        first = self.select_first_round(ratios)
        awaited = first & self.is_first
        second = self.select_second_round(posterior_ratios, first) & awaited.any(axis=-1, keepdims=True)
        return Requests(first, second, awaited)

    def select_first_round(self, ratios: Floats) -> Mask:
        """Defer `ratios` from 1 to `min_first_round_ratio`, provided that a first archive is asked."""
        is_candidate = ratios >= 1
        if self.second_round_thresholds is None:
            return is_candidate
        has_awaited = is_candidate.dot(self.is_first[:, None])
        is_confident = ratios >= self.second_round_thresholds.min_first_round_ratio
        first: Mask = is_candidate & (self.is_first | ~has_awaited | is_confident)
        return first

    def select_second_round(self, ratios: Floats, is_asked: Mask) -> Mask:
        if self.second_round_thresholds is None:
            return np.zeros_like(is_asked)
        is_candidate: Mask = (ratios >= 1) & ~(is_asked | self.is_first)
        if not np.count_nonzero(is_candidate):  # As for most single URIs.
            return is_candidate
        gain = np.where(is_candidate, ratios - 1, 0).sum(axis=-1, keepdims=True)
        second: Mask = is_candidate & (gain >= self.second_round_thresholds.min_gain)
        return second


def _bisect_cutoff(predicate: Callable[[float], bool]) -> tuple[float, float]:
    """Return two close cut-offs: `predicate` is true up to the first, and false from the second."""
    low, high = CUTOFF_RANGE
    for _ in range(BISECTION_STEPS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if predicate(middle) else (low, middle)
    return low, high
