"""Fits the second round on the calibration data, whose probabilities are out of sample for every method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from archivesift.arrays import Floats, Mask
from archivesift.routing.features.outcomes import Outcomes, compute_training_weights
from archivesift.routing.models.calibration import PIVOT, compute_log_loss
from archivesift.routing.models.policy import Planner
from archivesift.routing.models.second_round import SecondRound, to_log_odds

FOLDS = 3
MAX_FIRST_ARCHIVES = 4
# The minimum hit count outside the first archives for fitting a second round.
MIN_OTHER_HITS = 20
MAX_URIS = 15_000
# Precisions of normal priors: (the shared coefficient, each archive's offset from it).
SHIFT_PRIORS = (3.0, 30.0)
SLOPE_PRIORS = (20.0, 300.0)
# This fraction of answers loses its dates in training, and as many lose the count too, like a TimeGate's.
DETAIL_DROPOUT_RATE = 0.1


def select_first_archives(calibration: Outcomes, planner: Planner) -> tuple[str, ...]:
    """Return the largest archives in `planner.always` or, without any, the largest allowed one."""
    hits = calibration.is_held.sum(axis=0) * planner.is_allowed
    by_size = [calibration.archives[a] for a in np.argsort(-hits, kind="stable") if hits[a]]
    return tuple([archive for archive in by_size if archive in planner.always][:MAX_FIRST_ARCHIVES] or by_size[:1])


def fit_second_round(
    calibration: Outcomes, probabilities: Floats, answers: Floats, first_archives: Sequence[str], *, seed: int
) -> tuple[SecondRound, Floats] | tuple[None, None]:
    """Return the model and its out-of-fold posteriors, or (None, None) with too few hits."""
    columns = tuple(map(calibration.archives.index, first_archives))
    weights = compute_training_weights(calibration) * ~np.isin(calibration.archives, first_archives)
    if not columns or (calibration.is_held & (weights > 0)).sum() < MIN_OTHER_HITS:
        return None, None
    unfitted = SecondRound(tuple(first_archives), columns, np.empty(0), np.empty(0))
    rng, folds = np.random.default_rng(seed), calibration.assign_folds(FOLDS, seed=seed)
    log_odds, masked = to_log_odds(probabilities), _drop_details(answers, rng)
    is_sampled = rng.permutation(len(calibration)) < MAX_URIS

    def fit(rows: Mask) -> SecondRound:
        return _fit_regression(unfitted, log_odds[rows], masked[rows], calibration.is_held[rows], weights[rows])

    posteriors = probabilities.astype(np.float32)
    for fold in np.unique(folds):
        if (is_training := is_sampled & (folds != fold)).any():
            posteriors[folds == fold] = fit(is_training).predict(probabilities[folds == fold], answers[folds == fold])
    return fit(is_sampled), posteriors


def _drop_details(answers: Floats, rng: np.random.Generator) -> Floats:
    masked, draws = answers.copy(), rng.random(answers.shape[:2])
    masked[draws < DETAIL_DROPOUT_RATE, 1:] = np.nan
    masked[draws > 1 - DETAIL_DROPOUT_RATE, 2:] = np.nan
    return masked


def _fit_regression(
    model: SecondRound, log_odds: Floats, answers: Floats, is_held: Mask, weights: Floats
) -> SecondRound:
    """Return `model` with coefficients per archive, each shrunk towards a shared value."""
    terms, outcomes = (part.astype(np.float32) for part in model.build_inputs(log_odds, answers))
    log_odds = log_odds.astype(np.float32)
    centred, term_count = log_odds - PIVOT, terms.shape[1]
    rows = [SHIFT_PRIORS] * term_count + [SLOPE_PRIORS] * outcomes.shape[1]
    # Coefficients are scaled by their priors' standard deviations, to converge in few iterations.
    scales = np.array([[shared, *[per_archive] * log_odds.shape[1]] for shared, per_archive in rows]) ** -0.5

    def unpack_coefficients(flat: Floats) -> list[Floats]:
        values = flat.reshape(scales.shape) * scales
        return np.split((values[:, :1] + values[:, 1:]).astype(np.float32), [term_count])

    def compute_loss(flat: Floats) -> tuple[float, Floats]:
        shifts, slopes = unpack_coefficients(flat)
        predicted = log_odds + terms @ shifts + outcomes @ slopes * centred
        data_loss, residuals = compute_log_loss(predicted, is_held, weights)
        per_archive = np.vstack([terms.T @ residuals, outcomes.T @ (residuals * centred)])
        gradient = np.column_stack([per_archive.sum(axis=1), per_archive]) * scales
        return data_loss + float(flat @ flat) / 2, gradient.ravel() + flat

    options = {"maxiter": 40, "ftol": 1e-5}
    solution = minimize(compute_loss, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    is_other = ~np.isin(np.arange(log_odds.shape[1]), model.columns)
    shifts, slopes = (part * is_other for part in unpack_coefficients(solution.x))
    return replace(model, shifts=shifts, slopes=slopes)
