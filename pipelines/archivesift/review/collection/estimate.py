"""Estimates the number of unread in-scope PDFs, from the random draws alone.

Each draw samples the PDFs unread at that time, from which the model keeps removing positives, so the sample's positive
rate is biased upwards. But if `remainder` in-scope PDFs of a stratum are unread now, the probability that a past draw
from it was positive is exactly:

    (remainder + in-scope PDFs found since the draw) / (PDFs unread at the draw)

This likelihood has one parameter per stratum, and does not depend on the model's quality. The profile likelihood of a
total maximises over its allocations to the strata.
"""

from dataclasses import dataclass
from math import hypot

import numpy as np
from numpy.typing import NDArray

from archivesift.arrays import Mask, Rows, Scores
from archivesift.review.collection.pdf_list import DecisionIndex

CONFIDENCE = 0.95
NORMAL_QUANTILE = 1.96
MAX_CANDIDATES = 600

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Estimate:
    """`remainder` is the maximum-likelihood count of in-scope PDFs in `unread`, with a 95% interval."""

    remainder: int
    low: int
    high: int
    sample_size: int
    positive_count: int
    unread: int
    unsampled: int
    """The unread PDFs of strata without a draw. `high` includes them all."""
    skipped: int
    unreadable: int
    """The unreadable PDFs that are neither labelled nor skipped."""

    @property
    def max_remainder(self) -> int:
        """The upper bound, if every skipped and unreadable PDF is in scope too."""
        return self.high + self.skipped + self.unreadable


@dataclass(frozen=True)
class _StratumSample:
    """One stratum's draws. `read_since` and `positives_since` include the draw itself."""

    unread: int
    is_positive: Mask
    read_since: Rows
    positives_since: Rows

    def compute_log_likelihood(self, remainders: Counts) -> Scores:
        probability = (remainders[:, None] + self.positives_since) / (self.unread + self.read_since)
        return np.asarray(np.log(np.where(self.is_positive, probability, 1 - probability)).sum(axis=1))

    @property
    def sampling_weight(self) -> float:
        return 1 / float((1 / (self.unread + self.read_since)).sum())


def estimate_remainder(decisions: DecisionIndex) -> Estimate:
    """Estimate the in-scope PDFs among the unread. Without draws, the interval covers every count.

    A skipped PDF counts as negative for the lower bound, and as positive for the upper bound.
    """
    is_answered = decisions.is_sampled & decisions.is_labelled & decisions.is_readable
    unread, skipped = int(decisions.is_pending.sum()), int(decisions.is_skipped.sum())
    samples = _collect_samples(decisions, decisions.is_in)
    mode, low, high = _compute_interval(samples)
    if skipped:
        high = max(high, _compute_interval(_collect_samples(decisions, decisions.is_in | decisions.is_skipped))[2])
    unsampled = unread - sum(sample.unread for sample in samples)
    return Estimate(
        mode,
        low,
        high + unsampled,
        sample_size=int(is_answered.sum()),
        positive_count=int((is_answered & decisions.is_in).sum()),
        unread=unread,
        unsampled=unsampled,
        skipped=skipped,
        unreadable=int((~decisions.is_readable & ~decisions.is_read).sum()),
    )


def _collect_samples(decisions: DecisionIndex, is_positive: Mask) -> list[_StratumSample]:
    """Return the sample of each stratum that has both draws and unread PDFs."""
    read_rows = np.flatnonzero(decisions.is_read & decisions.is_readable)
    unread = np.bincount(decisions.strata[decisions.is_pending])
    samples = []
    for stratum in np.flatnonzero(unread):
        rows = read_rows[decisions.strata[read_rows] == stratum]
        if len(sampled_rows := rows[decisions.is_sampled[rows]]):
            counts_since = (
                _count_since(decisions, sampled_rows, counted_rows) for counted_rows in (rows, rows[is_positive[rows]])
            )
            samples.append(_StratumSample(int(unread[stratum]), is_positive[sampled_rows], *counts_since))
    return samples


def _count_since(decisions: DecisionIndex, sampled_rows: Rows, counted_rows: Rows) -> Rows:
    times = np.sort(decisions.read_at[counted_rows])
    return len(times) - np.searchsorted(times, decisions.read_at[sampled_rows])


def _compute_interval(samples: list[_StratumSample]) -> tuple[int, int, int]:
    """Return the mode, and the bounds of the shortest interval with `CONFIDENCE` of the likelihood."""
    if not samples:
        return 0, 0, 0
    totals, log_likelihood = _compute_profile_likelihood(samples)
    order = np.argsort(-log_likelihood, kind="stable")
    mass = np.cumsum((np.exp(log_likelihood - log_likelihood.max()) * np.gradient(totals))[order])
    interval_totals = totals[order[: np.searchsorted(mass, CONFIDENCE * mass[-1]) + 1]]
    mode, margin = int(interval_totals[0]), _compute_small_sample_margin(samples)
    below, above = (round(hypot(end - mode, margin)) for end in (interval_totals.min(), interval_totals.max()))
    return mode, max(mode - below, 0), min(mode + above, int(totals[-1]))


def _compute_profile_likelihood(samples: list[_StratumSample]) -> tuple[Counts, Scores]:
    """Return totals and their log-likelihoods. Each stratum's is concave, so greedy allocation is optimal."""
    candidates = [_list_candidates(sample.unread) for sample in samples]
    steps = np.concatenate([np.diff(remainders) for remainders in candidates])
    gains = np.concatenate(
        [np.diff(sample.compute_log_likelihood(values)) for sample, values in zip(samples, candidates, strict=True)]
    )
    order = np.argsort(-gains / steps, kind="stable")
    return np.append(0, steps[order].cumsum()), np.append(0, gains[order].cumsum())


def _compute_small_sample_margin(samples: list[_StratumSample]) -> float:
    """Return the margin of error that the likelihood omits when `samples` has many strata.

    A stratum of n draws shows (n - 1) / n of its variance, so each further stratum omits that of one draw.
    """
    positive_rate = float(np.concatenate([sample.is_positive for sample in samples]).mean())
    other_samples = sorted(samples, key=lambda sample: len(sample.is_positive))[:-1]
    variance = positive_rate * (1 - positive_rate) * sum(sample.sampling_weight**2 for sample in other_samples)
    return NORMAL_QUANTILE * float(np.sqrt(variance))


def _list_candidates(unread: int) -> Counts:
    """Return a grid from 0 to `unread`: every integer, or `MAX_CANDIDATES` that are densest near zero."""
    if unread < MAX_CANDIDATES:
        return np.arange(unread + 1, dtype=np.int64)
    return np.unique(np.round(np.linspace(0, 1, MAX_CANDIDATES) ** 2 * unread).astype(np.int64))
