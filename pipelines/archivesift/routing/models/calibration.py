"""Hierarchical Platt scaling, which also corrects for hit rates that have shifted since training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from archivesift.arrays import Floats, Mask, sigmoid

# The centre of the log-odds for the slopes: a probability of 5%, close to a typical cut-off.
PIVOT = -3.0
# Precisions of normal priors: (the shared coefficient, each archive's offset from it).
SHIFT_PRIORS = (0.1, 4.0)
SLOPE_PRIORS = (4.0, 25.0)


@dataclass(frozen=True, eq=False)
class Calibrator:
    slopes: Floats
    shifts: Floats

    def __call__(self, log_odds: Floats) -> Floats:
        return sigmoid(log_odds * self.slopes + self.shifts).astype(np.float32)

    @classmethod
    def make_identity(cls, archive_count: int) -> Self:
        return cls(np.ones(archive_count), np.zeros(archive_count))

    @classmethod
    def fit(cls, log_odds: Floats, is_held: Mask, weights: Floats) -> Self:
        """Fit a slope and shift per column of `log_odds`, each shrunk towards a shared value."""
        from scipy.optimize import minimize

        centred, archive_count = log_odds - PIVOT, log_odds.shape[1]
        priors = np.array([[shared, *[offset] * archive_count] for shared, offset in (SLOPE_PRIORS, SHIFT_PRIORS)])

        def add_shared_column(values: Floats) -> Floats:
            return values[:, :1] + values[:, 1:]

        def compute_loss(flat: Floats) -> tuple[float, Floats]:
            values = flat.reshape(priors.shape)
            slope_offsets, shifts = add_shared_column(values)
            data_loss, residuals = compute_log_loss(log_odds + slope_offsets * centred + shifts, is_held, weights)
            per_archive = np.array([(residuals * centred).sum(axis=0), residuals.sum(axis=0)])
            gradient = np.column_stack([per_archive.sum(axis=1), per_archive]) + priors * values
            return data_loss + float((priors * values**2).sum()) / 2, gradient.ravel()

        solution = minimize(compute_loss, np.zeros(priors.size), jac=True, method="L-BFGS-B", options={"maxiter": 100})
        slope_offsets, shifts = add_shared_column(solution.x.reshape(priors.shape))
        return cls(1 + slope_offsets, shifts - slope_offsets * PIVOT)


def compute_log_loss(log_odds: Floats, is_held: Mask, weights: Floats) -> tuple[float, Floats]:
    """Return the weighted log loss, and its derivative by each of `log_odds`."""
    losses = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds))) - is_held * log_odds
    return float((weights * losses).sum(dtype=np.float64)), weights * (sigmoid(log_odds) - is_held)
