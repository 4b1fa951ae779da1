"""Blends a fitted model with a prior score, for PDFs that are unlike every labelled one.

A model that is fitted on a few sites also learns their subjects and templates. The prior is not fitted on the
collection's labels, so it does equally well on a new site. Similarity to the labelled PDFs decides, not the site's
name, because a PDF in a directory or from the API has no reliable site.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from archivesift.arrays import Mask, Rows, Scores

LOG_ODDS_PER_MARGIN = 4.0
MARGIN_RANGE = (-1.5, 1.0)
DEFAULT_SLOPES = (3.0, 1.5)
"""The expected log-odds on a new site per unit of the fitted margin, and of a prior that agrees with every label."""
MIN_SLOPE = 0.1
MIN_SIMILARITY_RANGE = 0.1


def convert_to_margins(probabilities: Scores) -> Scores:
    """Return `probabilities` on the scale of the ridge's margins."""
    return np.asarray(np.clip(logit(probabilities.clip(0, 1)) / LOG_ODDS_PER_MARGIN, *MARGIN_RANGE))


def compute_agreement(priors: Scores, is_in_scope: Mask) -> float:
    """Return how well `priors` rank the labels, from 0 (no better than chance) to 1."""
    return max(0.0, 2 * float(roc_auc_score(is_in_scope, priors)) - 1)


def fit_policy_share(policy_priors: Scores, publication_priors: Scores, is_in_scope: Mask) -> float:
    """Return the policy's share of the prior, in proportion to its agreement with the labels."""
    policy_agreement = compute_agreement(policy_priors, is_in_scope)
    total_agreement = policy_agreement + compute_agreement(publication_priors, is_in_scope)
    return policy_agreement / total_agreement if total_agreement else 0.0


@dataclass(frozen=True)
class HeldOut:
    """A value for each training row, computed without its cluster, and without its site."""

    by_cluster: Scores
    by_site: Scores


@dataclass(frozen=True)
class PriorBlend:
    """The prior's weight falls linearly from `max_weight` at `low_similarity` to 0 at `high_similarity`."""

    max_weight: float
    offset: float
    """Added to the prior, to give it the midpoint between the classes that the fitted margins have."""
    low_similarity: float
    high_similarity: float

    @classmethod
    def fit(
        cls, margins: HeldOut, similarities: HeldOut, priors: Scores, is_in_scope: Mask, sites: Rows | None
    ) -> Self:
        """Fit `max_weight` on held-out `sites`. Without them, it depends on the prior's agreement with the labels."""
        agreement = compute_agreement(priors, is_in_scope)
        slopes = np.array(DEFAULT_SLOPES) * [1, agreement]
        if sites is not None:
            slopes = _fit_slopes(np.column_stack([margins.by_site, priors]), is_in_scope, sites, slopes)
        residuals = margins.by_cluster - priors
        offset = float(residuals[is_in_scope].mean() + residuals[~is_in_scope].mean()) / 2
        high = float(np.median(similarities.by_cluster))
        low = min(float(np.median(similarities.by_site)), high - MIN_SIMILARITY_RANGE)
        return cls(min(float(slopes[1] / slopes.sum()), agreement), offset, low, high)

    def compute_adjustments(self, margins: Scores, priors: Scores, similarities: Scores) -> Scores:
        """Return what to add to `margins`. `similarities` are those to the nearest labelled PDF."""
        weights = np.interp(similarities, [self.low_similarity, self.high_similarity], [self.max_weight, 0])
        return np.asarray(weights * (priors + self.offset - margins))


def _fit_slopes(inputs: Scores, is_in_scope: Mask, sites: Rows, default_slopes: Scores) -> Scores:
    """Return the non-negative slopes of a logistic regression, with a Gaussian prior around `default_slopes`.

    A site's total weight is the square root of its row count, because its rows are correlated.
    """
    weights, design = np.bincount(sites)[sites] ** -0.5, np.column_stack([inputs, np.ones(len(sites))])

    def compute_loss(parameters: Scores) -> tuple[float, Scores]:
        log_odds, deviations = design @ parameters, np.r_[parameters[:-1] - default_slopes, 0]
        loss = weights @ (np.logaddexp(0, log_odds) - is_in_scope * log_odds) + deviations @ deviations / 2
        return loss, design.T @ (weights * (expit(log_odds) - is_in_scope)) + deviations

    bounds = [(MIN_SLOPE, None), (0, None), (None, None)]
    return np.asarray(minimize(compute_loss, np.r_[default_slopes, 0], jac=True, bounds=bounds).x[:-1])
