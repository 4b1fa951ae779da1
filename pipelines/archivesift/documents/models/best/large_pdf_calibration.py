"""Recalibrates the margins of PDFs that are larger than the labelled ones.

Labelled samples are biased towards small files. Above their size range, margins are rescaled according to the model's
performance on held-out sites.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from archivesift.arrays import Mask, Scores
from archivesift.documents.models.calibration import Calibration
from archivesift.documents.models.cutoffs import fit_f1_cutoff

SIZE_QUANTILE = 0.98
"""The upper end of the labelled size range. A quantile is robust to a single huge file."""


@dataclass(frozen=True)
class LargePdfCalibration:
    """Above `size_bytes`, a margin becomes `slope * margin + intercept`."""

    size_bytes: float
    slope: float
    intercept: float

    @classmethod
    def fit(cls, sizes: Scores, by_cluster: Scores, by_site: Scores, is_in_scope: Mask) -> Self:
        """Fit on margins held out `by_cluster` and `by_site`. It is the identity unless the latter are weaker."""
        baseline, conservative = (
            _fit_cutoff_line(np.r_[by_cluster, other_margins], np.tile(is_in_scope, 2))
            for other_margins in (by_cluster, by_site)
        )
        slope, intercept = conservative[0] / baseline[0], (conservative[1] - baseline[1]) / baseline[0]
        size_bytes = float(np.quantile(sizes, SIZE_QUANTILE))
        return cls(size_bytes, slope, intercept) if slope < 1 else cls(size_bytes, 1.0, 0.0)

    def adjust_margins(self, margins: Scores, sizes: Scores) -> Scores:
        return np.where(sizes > self.size_bytes, self.slope * margins + self.intercept, margins)


def _fit_cutoff_line(margins: Scores, is_in_scope: Mask) -> tuple[float, float]:
    """Return the slope and intercept that map `margins` to log-odds relative to the F1-optimal cut-off."""
    scores = expit(margins)
    calibration = Calibration.fit(scores, is_in_scope)
    cutoff = fit_f1_cutoff(calibration.predict_probabilities(scores))
    return calibration.slope, calibration.intercept - float(logit(cutoff))
