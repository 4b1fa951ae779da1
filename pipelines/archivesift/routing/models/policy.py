"""Converts probabilities to requests, by one cut-off that all archives share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from archivesift.arrays import Floats, Integers, Mask
from archivesift.routing.options import DEFAULT_ALWAYS, DEFAULT_RECALL, check_budget, check_fraction, check_policy

_DIGIT_BITS = 16
_DIGITS = 2**_DIGIT_BITS

ALWAYS, NEVER = 0.0, math.inf
TIE_BREAK = 1e-7


def allocate_requests(iter_priorities: Callable[[], Iterable[Floats]], request_count: int) -> Iterator[Mask]:
    """Yield a mask per chunk that selects the `request_count` highest priorities, the earliest on a tie.

    `iter_priorities` is called for each of three passes. +inf is always selected, and -inf never.
    """
    cutoff, remaining_ties = _radix_select(iter_priorities, request_count)
    for chunk in iter_priorities():
        keys = _to_sort_keys(chunk)
        ask, tied = keys > cutoff, np.flatnonzero(keys == cutoff)[:remaining_ties]
        ask.flat[tied] = True
        remaining_ties -= len(tied)
        yield (ask & (chunk > -np.inf)) | (chunk == np.inf)


def _to_sort_keys(priorities: Floats) -> Integers:
    """Return the bits of `priorities` as integers, which preserves the order of non-negative floats."""
    return np.maximum(priorities, 0).astype(np.float32).view(np.int32)


def _radix_select(iter_priorities: Callable[[], Iterable[Floats]], rank: int) -> tuple[int, int]:
    """Return the `rank`-th highest sort key, and how many keys equal to it are within `rank`.

    One pass counts the high 16 bits, and one the low 16 bits.
    """
    key = 0
    for shift in (_DIGIT_BITS, 0):
        counts = np.zeros(_DIGITS, np.int64)
        for chunk in iter_priorities():
            shifted = _to_sort_keys(chunk).ravel() >> shift
            counts += np.bincount(shifted[shifted >> _DIGIT_BITS == key] % _DIGITS, minlength=_DIGITS)
        digit = max(int((counts[::-1].cumsum() >= rank).sum()) - 1, 0)
        rank -= int(counts[digit + 1 :].sum())
        key = key * _DIGITS + digit
    return key, rank


def break_ties(probabilities: Floats) -> Floats:
    """Increase `probabilities` by a tiny factor that grows with each URI's mean over all archives.

    An archive without a model has a constant probability. A cut-off would otherwise select all or none of its requests,
    and leave much of a budget unspent.
    """
    mean = probabilities.sum(axis=-1, keepdims=True, dtype=np.float64) / probabilities.shape[-1]
    perturbed: Floats = probabilities * (1 + TIE_BREAK * mean)
    return perturbed


@dataclass(frozen=True, eq=False)
class Policy:
    """Asks an archive if its probability reaches its threshold, after `break_ties` if `breaks_ties`."""

    archives: tuple[str, ...]
    thresholds: Floats
    breaks_ties: bool = False

    def ask(self, probabilities: Floats) -> Mask:
        return (break_ties(probabilities) if self.breaks_ties else probabilities) >= self.thresholds


@dataclass(frozen=True)
class Planner:
    """An operator's goal and rules, from which a `Policy` is fitted.

    The goal is a `budget`, a `recall`, or a method's `thresholds`. `costs` (default 1) multiply an archive's threshold.
    `limits` are the maximum fraction of URIs for which it is asked. `excluded` overrides `limits`, which override
    `always`. `unserved` archives are never asked, and their hits do not count in recall. Rules for ids outside
    `archives` are ignored.
    """

    archives: tuple[str, ...]
    always: tuple[str, ...] = DEFAULT_ALWAYS
    excluded: tuple[str, ...] = ()
    costs: Mapping[str, float] = field(default_factory=dict)
    limits: Mapping[str, float] = field(default_factory=dict)
    budget: float | None = None
    recall: float | None = None
    thresholds: tuple[float, ...] | None = None
    unserved: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_policy(budget=self.budget, recall=self.recall, costs=self.costs, limits=self.limits)

    @property
    def is_always(self) -> Mask:
        return np.array([archive in self.always for archive in self.archives], np.bool_) & self.is_allowed

    @property
    def is_served(self) -> Mask:
        return np.array([archive not in self.unserved for archive in self.archives], np.bool_)

    @property
    def is_allowed(self) -> Mask:
        return np.array([archive not in self.excluded for archive in self.archives], np.bool_) & self.is_served

    @property
    def cost_vector(self) -> Floats:
        return np.array([self.costs.get(archive, 1.0) for archive in self.archives], np.float64)

    def compute_floors(self, probabilities: Floats) -> Floats:
        """Return each archive's minimum threshold, which enforces `limits` on `probabilities`."""
        floors = np.zeros(len(self.archives))
        for column, (archive, is_allowed) in enumerate(zip(self.archives, self.is_allowed, strict=True)):
            limit = self.limits.get(archive, 1) if is_allowed else 0
            if limit < 1:
                floors[column] = _find_cutoff_for_count(probabilities[:, column], int(limit * len(probabilities)))
        return floors

    def compute_priorities(self, probabilities: Floats, floors: Floats | None = None) -> Floats:
        """Return `probabilities` over costs, with +inf for always asked and -inf for never asked."""
        floors = self.compute_floors(probabilities) if floors is None else floors
        priorities = np.where(self.is_always, np.inf, probabilities / self.cost_vector)
        return np.where(probabilities >= floors, priorities, -np.inf)

    def fit_policy(self, probabilities: Floats, hits: Floats) -> Policy:
        """Return the policy that meets the goal on the calibration data `probabilities` and `hits`."""
        if self.budget is not None:
            return self.fit_to_budget(probabilities, self.budget)
        if self.recall is None and self.thresholds is not None:
            return self.with_thresholds(probabilities, np.array(self.thresholds))
        return self.fit_to_recall(probabilities, hits, self.recall or DEFAULT_RECALL)

    def allocate_budget(self, probabilities: Floats, budget: float) -> Mask:
        """Return the request mask that spends exactly `budget` per URI. The earlier URI wins a tie."""
        check_budget(budget)
        chunks = [self.compute_priorities(probabilities)]
        return next(allocate_requests(lambda: chunks, round(budget * len(probabilities))))

    def fit_to_budget(self, probabilities: Floats, budget: float) -> Policy:
        """Return the policy that makes at most `budget` requests per URI on `probabilities`.

        The archives in `always` count towards the budget, and are asked even if they exceed it.
        """
        check_budget(budget)
        count = round(min(budget, len(self.archives)) * len(probabilities))
        probabilities = break_ties(probabilities)
        cutoff = _find_cutoff_for_count(self.compute_priorities(probabilities).ravel(), count)
        return replace(self._build_policy(cutoff, probabilities), breaks_ties=True)

    def fit_to_recall(self, probabilities: Floats, hits: Floats, recall: float) -> Policy:
        """Return the cheapest policy that finds `recall` of `hits`, or the closest that the rules allow.

        Pass calibration data: training data overstates the recall that a router will reach.
        """
        check_fraction(recall, "recall")
        if recall == 1:  # No finite sample bounds the lowest probability of a hit.
            return self._build_policy(ALWAYS, probabilities)
        priorities, hits = self.compute_priorities(probabilities), hits * self.is_served
        is_reachable = (hits > 0) & (priorities > -np.inf)
        order = np.argsort(-priorities[is_reachable])
        cumulative_hits = np.cumsum(hits[is_reachable][order], dtype=np.float64)
        last_index = np.searchsorted(cumulative_hits, recall * hits.sum(dtype=np.float64) * (1 - 1e-9))
        min_priority = priorities[is_reachable][order][: last_index + 1].min(initial=np.inf)
        return self._build_policy(float(min_priority) * (1 - 1e-12), probabilities)

    def with_thresholds(self, probabilities: Floats, thresholds: Floats) -> Policy:
        """Return the policy with `thresholds`, overridden by `always`, `limits` and `excluded`."""
        effective_thresholds = np.where(self.is_always, ALWAYS, thresholds)
        return Policy(self.archives, np.maximum(effective_thresholds, self.compute_floors(probabilities)))

    def _build_policy(self, cutoff: float, probabilities: Floats) -> Policy:
        return self.with_thresholds(probabilities, cutoff * self.cost_vector)


def _find_cutoff_for_count(values: Floats, count: int) -> float:
    """Return a cut-off that at most `count` of `values` reach: a midpoint, to tolerate rounding."""
    if count <= 0:
        return NEVER
    if count >= len(values):
        return ALWAYS
    max_rejected = float(np.partition(values, len(values) - count - 1)[len(values) - count - 1])
    accepted = values[values > max_rejected]
    if max_rejected == -np.inf:
        return ALWAYS
    if not len(accepted) or accepted.min() == np.inf:
        return NEVER if max_rejected == np.inf else max_rejected * (1 + 1e-6)
    return (max_rejected + float(accepted.min())) / 2
