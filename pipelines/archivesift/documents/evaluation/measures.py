"""Precision, recall, F1 and calibration error."""

import math
from dataclasses import dataclass

import numpy as np

from archivesift.arrays import Mask, Scores

CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Decisions:
    """Predicted and true labels. `weights` are bootstrap row weights. A zero denominator gives NaN."""

    is_accepted: Mask
    is_in_scope: Mask

    def compute_f1(self, weights: Scores | float = 1.0) -> float:
        denominator = np.sum(weights * self.is_accepted) + np.sum(weights * self.is_in_scope)
        return _divide_or_nan(2 * self.count_true_positives(weights), denominator)

    def compute_precision(self, weights: Scores | float = 1.0) -> float:
        return _divide_or_nan(self.count_true_positives(weights), np.sum(weights * self.is_accepted))

    def compute_recall(self, weights: Scores | float = 1.0) -> float:
        return _divide_or_nan(self.count_true_positives(weights), np.sum(weights * self.is_in_scope))

    def count_true_positives(self, weights: Scores | float = 1.0) -> float:
        return float(np.sum(weights * (self.is_accepted & self.is_in_scope)))


def compute_calibration_error(probabilities: Scores, is_in_scope: Mask) -> float:
    """Return the expected calibration error (ECE) of `probabilities`, over bins of equal width."""
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=probabilities - is_in_scope)).sum() / len(bins))


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan
