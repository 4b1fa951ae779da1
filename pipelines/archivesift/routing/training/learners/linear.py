"""Fits the logistic regressions of all archives together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import minimize

from archivesift.arrays import Floats, Mask, quantize, sigmoid
from archivesift.routing.features.outcomes import (
    Outcomes,
    compute_base_log_odds,
    compute_training_weights,
    draw_sample_weights,
)
from archivesift.routing.features.uri_features import COUNTS, RoutingVocabulary, compute_counts
from archivesift.routing.models.base import FitOptions, FittedRouter
from archivesift.routing.models.calibration import Calibrator, compute_log_loss
from archivesift.routing.models.linear import LinearModels, LinearRouter, scale_counts

MIN_HITS = 20

# The vocabulary size and L2 penalty for each term kind and URI part. Path tokens drift with the news, and host 3-grams
# are numerous, so those two have the highest penalties.
TERMS = {
    ("suffix", "host"): (250, 5.0),
    ("token", "host"): (3000, 5.0),
    ("3-gram", "host"): (3000, 50.0),
    ("token", "path"): (3000, 20.0),
    ("token", "query"): (3000, 5.0),
}
COUNT_PENALTY = 5.0
MAX_ITERATIONS = 30

# Omits the full URI's counts, which add only the scheme, and the delimiters that a part cannot contain.
_ABSENT_CHARACTERS = {"host": "#/?", "path": "#?", "query": "#"}
USED_COUNTS = tuple(
    name
    for name, (part, c) in COUNTS.items()
    if part in _ABSENT_CHARACTERS and not (c and c in _ABSENT_CHARACTERS[part])
)


def fit_linear(train: Outcomes, calibration: Outcomes, options: FitOptions) -> FittedRouter:
    sample_weights = draw_sample_weights(train.is_held, seed=options.seed)
    rows = np.flatnonzero(sample_weights)
    design = DesignMatrix.from_parts(options.read_features(train.uris["uri_r"].gather(rows)))
    weights = compute_training_weights(train) * sample_weights
    models = design.build_models(design.fit(train.is_held[rows], weights[rows]))
    base = _compute_base_rates(train, calibration)
    log_odds = base + models.predict_lifts(options.read_features(calibration.uris["uri_r"]))
    router = LinearRouter(train.archives, models, base, Calibrator.make_identity(len(base)))
    return FittedRouter(router, sigmoid(log_odds))


def _compute_base_rates(train: Outcomes, calibration: Outcomes) -> Floats:
    """Return base log-odds from `train`, or from `calibration` for an archive unknown in `train`."""
    trained, calibrated = (
        compute_base_log_odds(data.is_held, compute_training_weights(data)) for data in (train, calibration)
    )
    return np.where(train.is_known.any(axis=0), trained, calibrated)


def has_enough_answers(is_held: Mask, is_known: Mask) -> Mask:
    """Return which columns have the `MIN_HITS` hits and as many misses that a model needs."""
    hits = (is_held & is_known).sum(axis=0)
    has_enough: Mask = np.minimum(hits, is_known.sum(axis=0) - hits) >= MIN_HITS
    return has_enough


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """Features that several fits reuse. The columns are a constant, the centred log counts and the terms."""

    matrix: sparse.csr_array
    penalties: Floats
    count_means: Floats
    vocabularies: tuple[RoutingVocabulary, ...]

    @classmethod
    def from_parts(cls, parts: pl.DataFrame) -> Self:
        counts = scale_counts(compute_counts(parts, USED_COUNTS).to_numpy())
        means = quantize(counts.mean(axis=0), bits=10)
        blocks = [sparse.csr_array(np.column_stack([np.ones(len(parts)), counts - means]), dtype=np.float32)]
        penalties = [np.r_[0.01, COUNT_PENALTY * (counts.std(axis=0) + 0.1) ** 2]]
        vocabularies = []
        for (kind, part), (size, penalty) in TERMS.items():
            vocabulary, matrix = _select_frequent_terms(parts, kind, part, size)
            vocabularies.append(vocabulary)
            blocks.append(matrix)
            penalties.append(np.full(len(vocabulary), penalty))
        return cls(sparse.hstack(blocks, format="csr"), np.concatenate(penalties), means, tuple(vocabularies))

    def fit(self, is_held: Mask, weights: Floats) -> Floats:
        """Return (feature, column) coefficients of the lifts, all 0 for a column with too few answers."""
        rows = np.flatnonzero(weights.any(axis=1))
        columns = np.flatnonzero(has_enough_answers(is_held, weights > 0))
        coefficients = np.zeros((self.matrix.shape[1], is_held.shape[1]))
        if len(columns):
            cells = np.ix_(rows, columns)
            coefficients[:, columns] = _fit_regressions(
                self.matrix[rows], is_held[cells], weights[cells], self.penalties
            )
        return quantize(coefficients)

    def build_models(self, coefficients: Floats) -> LinearModels:
        intercepts, counts, terms = np.split(coefficients, [1, 1 + len(USED_COUNTS)])
        return LinearModels(USED_COUNTS, self.vocabularies, self.count_means, counts, terms, intercepts[0])


def _select_frequent_terms(
    parts: pl.DataFrame, kind: str, part: str, size: int
) -> tuple[RoutingVocabulary, sparse.csr_array]:
    vocabulary, matrix = RoutingVocabulary.fit_transform(parts, kind, part)
    frequencies = matrix.sum(axis=0)
    columns = np.argsort(-frequencies, kind="stable")[: min(size, (frequencies > 1).sum())]
    return vocabulary.select(columns), matrix[:, columns]


def _fit_regressions(matrix: sparse.csr_array, is_held: Mask, weights: Floats, penalties: Floats) -> Floats:
    """Minimise all columns' log losses in one L-BFGS run, so that they share each pass over `matrix`.

    Each coefficient is preconditioned by its curvature at the base rate, to converge in few iterations.
    """
    base, l2 = compute_base_log_odds(is_held, weights).astype(np.float32), penalties[:, None]
    curvature = matrix.power(2).T @ (weights * sigmoid(base) * sigmoid(-base)) + l2
    scales = curvature**-0.5

    def compute_loss(flat: Floats) -> tuple[float, Floats]:
        coefficients = flat.reshape(scales.shape) * scales
        data_loss, residuals = compute_log_loss(matrix @ coefficients.astype(np.float32) + base, is_held, weights)
        gradient = (matrix.T @ residuals + l2 * coefficients) * scales
        return data_loss + float((l2 * coefficients**2).sum()) / 2, gradient.ravel()

    options = {"maxiter": MAX_ITERATIONS, "maxcor": 5}
    solution = minimize(compute_loss, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    coefficients: Floats = solution.x.reshape(scales.shape) * scales
    return coefficients
