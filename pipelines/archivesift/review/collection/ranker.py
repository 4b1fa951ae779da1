"""The queue's model: ridge regression on terms, topics, numeric features and sites, refitted after every decision.

The numeric features pass through a Gaussian kernel. The dual is solved by conjugate gradients, so a fit's time is
linear in the label count.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem

from archivesift.arrays import Mask, Rows, Scores
from archivesift.documents.features.numeric_features import (
    POSITION_FEATURES,
    TRAITS,
    compute_quantile_ranks,
    compute_quantiles,
    describe_trait,
)
from archivesift.documents.models.best.reasons import find_extreme_indices, format_term
from archivesift.review.collection.pdf_list import DecisionIndex
from archivesift.review.collection.ranker_features import Features, Floats

TOPIC_WEIGHT, NUMERIC_WEIGHT, SITE_WEIGHT = 0.3, 0.1, 0.1
LANDMARK_COUNT = 200
PENALTY = 3.0
"""The ridge penalty of a negative. The positives together weigh as much as the negatives."""
MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS, BACKGROUND_FRACTION = 100, 500, 0.25
BACKGROUND_WEIGHT = 0.04
"""Some unread PDFs count as negatives of this weight, so that one positive is enough to train on."""
MARGIN_SCALE = 4.0
MIN_COVARIANCE = 1e-4
"""Below this, the margins do not separate the labels, and are not rescaled."""
RESIDUAL_PENALTY = 0.5
"""Labels are checked by a fit without class weights, which would make many correct negatives look doubtful."""
FOLD_COUNT = 5
MAX_WORD_REASONS, MAX_NUMERIC_REASONS = 4, 2
MIN_SITE_REASON_MARGIN = 0.1


@dataclass(frozen=True)
class Weights:
    words: Floats
    topics: Floats
    numeric: Floats
    sites: Floats
    """Indexed by site rank."""


@dataclass(frozen=True)
class RankerReasons:
    positive: list[str]
    negative: list[str]


class _DesignMatrix:
    """The centred features of the rows `indices`. A PDF without terms is imputed with the mean."""

    def __init__(self, features: Features, embedding: Floats, sites: Rows, indices: Rows | None = None) -> None:
        self._words = features.words if indices is None else features.words[indices]
        self._has_words = features.has_words if indices is None else features.has_words[indices]
        self._embedding = embedding if indices is None else embedding[indices]
        self._topics = features.topics if indices is None else features.topics[indices]
        self._sites = sites if indices is None else sites[indices]
        self._site_count = int(sites.max()) + 1
        self._mean = features.mean_words

    def compute_margins(self, weights: Weights) -> Floats:
        word_margins: Floats = (self._words @ weights.words - self._mean @ weights.words) * self._has_words
        dense_margins: Floats = self._topics @ weights.topics + self._embedding @ weights.numeric
        return np.asarray(word_margins + dense_margins + weights.sites[self._sites])

    def solve(self, targets: Scores, penalties: Scores) -> Weights:
        diagonal = penalties.astype(np.float32)

        def multiply(duals: Floats) -> Floats:
            return self.compute_margins(self._to_weights(duals)) + diagonal * duals

        kernel = LinearOperator((len(targets), len(targets)), multiply, dtype=np.float32)
        return self._to_weights(cg(kernel, targets.astype(np.float32), rtol=0.005, maxiter=200)[0])

    def _to_weights(self, duals: Floats) -> Weights:
        word_weights = self._words.T @ duals - self._mean * (duals @ self._has_words)
        site_weights = SITE_WEIGHT * np.bincount(self._sites, duals, self._site_count).astype(np.float32)
        return Weights(word_weights, TOPIC_WEIGHT * (duals @ self._topics), duals @ self._embedding, site_weights)


class Ranker:
    """Arguments and results are indexed by the rows of the `PdfList`."""

    def __init__(self, features: Features, site_ranks: Rows, *, seed: int = 0) -> None:
        """`site_ranks` is from `rank_sites`."""
        self._features, self._sites = features, site_ranks[features.rows]
        self._quantiles = compute_quantiles(features.numeric.astype(float))
        self._median_ranks = self._compute_ranks(self._quantiles[None, :, self._quantiles.shape[1] // 2])
        feature_ranks = self._compute_ranks(features.numeric)
        gamma = 1 / max(2 * float(feature_ranks.var(axis=0).sum()), 1e-6)
        self._kernel = Nystroem(gamma=gamma, n_components=min(LANDMARK_COUNT, len(feature_ranks)), random_state=seed)
        self._kernel.fit(feature_ranks)
        self._embedding = self._embed_ranks(feature_ranks)
        background_count = np.clip(BACKGROUND_FRACTION * len(feature_ranks), MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS)
        self._background = np.random.default_rng(seed).permutation(len(feature_ranks))[: int(background_count)]

    def fit(self, decisions: DecisionIndex) -> Weights | None:
        """Return the weights for `decisions`, or None if there is no positive label."""
        is_in, is_labelled = self._get_labels(decisions)
        if not is_in.any():
            return None
        indices = np.concatenate([np.flatnonzero(is_labelled), self._background[~is_labelled[self._background]]])
        row_weights, is_positive = np.where(is_labelled[indices], 1, BACKGROUND_WEIGHT), is_in[indices]
        positive_weight = max(row_weights[~is_positive].sum() / is_positive.sum(), 1)
        matrix, targets = self._build_matrix(indices), np.where(is_positive, 1.0, -1.0)
        weights = matrix.solve(targets, PENALTY / np.where(is_positive, positive_weight, row_weights))
        return _calibrate_weights(weights, matrix.compute_margins(weights), targets, row_weights)

    def predict_scores(self, weights: Weights, pdf_count: int) -> Scores:
        """Return `pdf_count` scores from 0 to 1, with NaN for unreadable PDFs."""
        scores = np.full(pdf_count, np.nan)
        scores[self._features.rows] = expit(MARGIN_SCALE * self._build_matrix().compute_margins(weights))
        return scores

    def compute_residuals(self, decisions: DecisionIndex, clusters: NDArray[np.int64]) -> Scores:
        """Return each label's absolute out-of-fold residual. The folds are grouped by `clusters`."""
        rows, residuals = self._features.rows, np.full(len(clusters), np.nan)
        is_in, is_labelled = self._get_labels(decisions)
        for fold in range(FOLD_COUNT):
            is_train = is_labelled & (clusters[rows] % FOLD_COUNT != fold)
            test_indices = np.flatnonzero(is_labelled & ~is_train)
            if len(test_indices) and 0 < is_in[is_train].sum() < is_train.sum():
                matrix = self._build_matrix(np.flatnonzero(is_train))
                weights = matrix.solve(np.where(is_in[is_train], 1.0, -1.0), np.full(is_train.sum(), RESIDUAL_PENALTY))
                margins = self._build_matrix(test_indices).compute_margins(weights)
                residuals[rows[test_indices]] = np.abs(is_in[test_indices] - expit(MARGIN_SCALE * margins))
        return residuals

    def explain_score(self, weights: Weights, row: int, terms: pl.DataFrame) -> RankerReasons:
        """Return the largest contributions to the score of `row`. `terms` is from `select_readable_terms`."""
        columns = terms["column"].to_numpy()
        is_row = self._features.rows == row
        values = self._features.words[np.flatnonzero(is_row)].sum(axis=0)[columns]
        excess = np.maximum(values - self._features.mean_words[columns], 0)
        contributions = (excess * weights.words[columns]).astype(float)
        reasons = [
            (f"“{format_term(terms['term'][int(index)])}”", contributions[index])
            for index in find_extreme_indices(contributions, MAX_WORD_REASONS)
        ]
        reasons += self._explain_numeric_features(weights, self._features.numeric[is_row])
        site_margin = float(weights.sites[self._sites[is_row][0]] - weights.sites[self._sites].mean())
        reasons += [("its site or folder", site_margin)] if abs(site_margin) >= MIN_SITE_REASON_MARGIN else []
        return RankerReasons(
            [name for name, contribution in reasons if contribution > 0],
            [name for name, contribution in reasons if contribution < 0],
        )

    def _explain_numeric_features(self, weights: Weights, values: Floats) -> list[tuple[str, float]]:
        """A feature's contribution is the change in the margin when it alone is set to its median."""
        pdf_ranks = self._compute_ranks(values)
        variants = np.vstack([pdf_ranks, np.where(np.eye(len(TRAITS)), self._median_ranks, pdf_ranks)])
        margins = (self._embed_ranks(variants) @ weights.numeric).astype(float)
        is_notable = (np.abs(pdf_ranks - self._median_ranks)[0] > 1 / 6) & ~np.isin(TRAITS, list(POSITION_FEATURES))
        contributions = (margins[0] - margins[1:]) * is_notable
        return [
            (describe_trait(TRAITS[index], values[0, index], pdf_ranks[0, index]), contributions[index])
            for index in find_extreme_indices(contributions, MAX_NUMERIC_REASONS)
        ]

    def _build_matrix(self, indices: Rows | None = None) -> _DesignMatrix:
        return _DesignMatrix(self._features, self._embedding, self._sites, indices)

    def _get_labels(self, decisions: DecisionIndex) -> tuple[Mask, Mask]:
        is_in = decisions.is_in[self._features.rows]
        return is_in, is_in | decisions.is_out[self._features.rows]

    def _compute_ranks(self, numeric: NDArray[np.floating]) -> Floats:
        return compute_quantile_ranks(numeric.astype(float), self._quantiles).astype(np.float32)

    def _embed_ranks(self, feature_ranks: Floats) -> Floats:
        """Return the Nyström embedding of `feature_ranks`, with a last column of ones for the intercept."""
        # This is `Nystroem.transform` without its validation, which dominates the time for one PDF.
        landmarks, similarity = self._kernel.components_, 2 * feature_ranks @ self._kernel.components_.T
        similarity -= np.square(feature_ranks).sum(axis=1, keepdims=True)
        similarity -= np.square(landmarks).sum(axis=1)
        similarity *= self._kernel.gamma
        scaled = np.sqrt(NUMERIC_WEIGHT, dtype=np.float32) * self._kernel.normalization_.T
        mapped = np.exp(similarity, out=similarity) @ scaled
        return np.column_stack([mapped, np.ones(len(mapped), np.float32)]).astype(np.float32, copy=False)


def _calibrate_weights(weights: Weights, margins: Floats, targets: Scores, row_weights: Scores) -> Weights:
    """Return `weights` rescaled by the least-squares line from `margins` to `targets`, which retains the order.

    The penalty shrinks every margin towards the mean label, so unread PDFs would all score above 0.5 once most labels
    are positive.
    """
    mean_margin, mean_target = (float(np.average(values, weights=row_weights)) for values in (margins, targets))
    variance, covariance = (
        float(np.average((margins - mean_margin) * deviations, weights=row_weights))
        for deviations in (margins - mean_margin, targets - mean_target)
    )
    if covariance < MIN_COVARIANCE:
        return weights
    slope = covariance / variance
    numeric = slope * weights.numeric
    numeric[-1] += mean_target - slope * mean_margin
    return Weights(slope * weights.words, slope * weights.topics, numeric, slope * weights.sites)
