"""Detects new outcomes that are independent of their URIs, as when a dump's columns are misaligned.

Recall alone can favour such a dump: it is the most recent data, and a router that ignores the URI does best on it. So
the AUC on the new rows is tested against their permutations.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from archivesift.arrays import Floats, Mask
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.features.uri_features import split_uris
from archivesift.routing.prediction.published import PublishedRouter
from archivesift.routing.training.learners.linear import DesignMatrix

MAX_URIS = 10_000
# A router separates domains better than the pages of one domain, so fewer are inconclusive.
MIN_DOMAINS = 10
PERMUTATIONS = 100
FOLDS = 3
# Outcomes are noise if their AUC margin is below this fraction of the margin on the calibration data,
MIN_RETAINED_MARGIN = 1 / 3
# or within this many standard deviations of the margin of a permutation.
MIN_Z_SCORE = 3.0


class AucMargin(NamedTuple):
    """AUC - 0.5, where AUC is the probability that a hit ranks above a miss of the same archive."""

    value: float
    deviation: float
    """The standard deviation of `value` over random permutations of the rows."""


def detect_label_noise(current: PublishedRouter, added: Outcomes) -> str | None:
    """Return the reason to reject `added` as noise, or None. Too few outcomes for the test give None."""
    added = added.take(np.random.default_rng(0).permutation(len(added))[:MAX_URIS]).select_archives(current.archives)
    if not added.is_held.any() or added.uris["domain"].n_unique() < MIN_DOMAINS:
        return None
    sample = current.calibration
    weights = np.maximum(sample.hits, 1)
    baseline = compute_auc_margin(sample.probabilities, sample.hits > 0, weights, permutations=0).value
    margin = compute_auc_margin(current.router.predict(added.uris["uri_r"]), added.is_held, added.weights)
    if not margin.deviation or max(margin.value, 0) + MIN_Z_SCORE * margin.deviation > baseline:
        return None
    if _is_signal(margin, baseline) or _is_signal(_cross_validate_margin(added), baseline):
        return None
    return (
        f"The new outcomes of {added.name} look unrelated to their URIs. The router ranks a hit above a miss "
        f"in {0.5 + margin.value:.0%} of cases, where chance gives 50% and the earlier data {0.5 + baseline:.0%}."
    )


def compute_auc_margin(
    scores: Floats, is_held: Mask, weights: Floats, *, permutations: int = PERMUTATIONS
) -> AucMargin:
    """Return the margin of `scores` pooled over archives, or 0 if no archive has both hits and misses."""
    ranks = pl.DataFrame(scores, orient="row").select(pl.all().rank() / pl.len()).to_numpy()
    rates = (weights * is_held).sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
    residuals = weights * (is_held - rates)
    if (pairs := float((residuals * is_held).sum())) < 1e-3:
        return AucMargin(0.0, 0.0)
    rng = np.random.default_rng(0)
    permuted = [np.vdot(residuals, ranks[rng.permutation(len(ranks))]) for _ in range(permutations)]
    return AucMargin(float(np.vdot(residuals, ranks)) / pairs, float(np.std(permuted or [0])) / pairs)


def _is_signal(margin: AucMargin, baseline: float) -> bool:
    return margin.value > max(MIN_RETAINED_MARGIN * baseline, MIN_Z_SCORE * margin.deviation)


def _cross_validate_margin(added: Outcomes) -> AucMargin:
    """Return the margin of a linear model, cross-validated by domain on `added`. It survives drift."""
    design, folds = DesignMatrix.from_parts(split_uris(added.uris["uri_r"])), added.assign_folds(FOLDS)
    lifts = np.zeros(added.is_held.shape)
    for fold in np.unique(folds):
        coefficients = design.fit(added.is_held, added.is_known * (folds != fold)[:, None].astype(np.float32))
        lifts[folds == fold] = design.matrix[folds == fold] @ coefficients
    return compute_auc_margin(lifts, added.is_held, added.weights)
