"""Fits the method `paper`: three classifiers per archive, of which the lowest FPR wins (section 4.2)."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from threadpoolctl import threadpool_limits

from archivesift.arrays import logit, sigmoid
from archivesift.messages import Message
from archivesift.progress import track_progress
from archivesift.routing.evaluation.simulation import compute_positive_rate, find_tpr_threshold
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.features.uri_features import RoutingVocabulary
from archivesift.routing.models.base import FitOptions, FittedRouter
from archivesift.routing.models.paper import NO_CLASSIFIER, PaperRouter, compute_linear_scores
from archivesift.routing.options import DEFAULT_TPR
from archivesift.routing.training.learners.paper_terms import (
    TABLE_6,
    FeatureSet,
    FeatureTables,
    Selector,
    downsample_rows,
)

# The paper drops the forest, which it found both slowest and worst. The other three are linear.
ROUTING_LEARNERS = ("logistic regression", "multinomial Bayes", "SVM")

# Below this, a classifier would only memorise a few sites. The paper's smallest archive had 14 hits.
MIN_HITS = 10
MAX_ROWS_PER_CLASS = 50_000

MIN_SLOPE = 0.01

log = logging.getLogger(__name__)


def make_logistic_regression(seed: int) -> ClassifierMixin:
    """L-BFGS matches the AUC of the Newton solvers on these features, in about a third of their time."""
    return LogisticRegression(alpha=10, solver="lbfgs", tol=1e-3, random_state=seed)


def make_multinomial_bayes(seed: int) -> ClassifierMixin:
    return MultinomialNB()


def make_random_forest(seed: int) -> ClassifierMixin:
    return RandomForestClassifier(n_estimators=50, max_depth=20, random_state=seed)


def make_linear_svm(seed: int) -> ClassifierMixin:
    """Classes are balanced, since a small archive's hinge loss is otherwise lowest with no predicted hit."""
    return SGDClassifier(loss="hinge", alpha=0.01, class_weight="balanced", max_iter=20, tol=None, random_state=seed)


LEARNERS: dict[str, Callable[[int], ClassifierMixin]] = {
    "logistic regression": make_logistic_regression,
    "multinomial Bayes": make_multinomial_bayes,
    "random forest": make_random_forest,
    "SVM": make_linear_svm,
}


def get_linear_coefficients(model: ClassifierMixin) -> tuple[np.ndarray, float]:
    """Return the weights and the intercept that give the scores of one of `ROUTING_LEARNERS`."""
    if isinstance(model, MultinomialNB):
        (miss, hit), (miss_prior, hit_prior) = model.feature_log_prob_, model.class_log_prior_
        return hit - miss, float(hit_prior - miss_prior)
    return model.coef_[0], float(model.intercept_[0])


def predict_scores(model: ClassifierMixin, features: sparse.csr_array) -> np.ndarray:
    """Return a score for each row of `features`, which increases with the probability of a hit."""
    if isinstance(model, RandomForestClassifier):
        return np.asarray(model.predict_proba(features)[:, 1])
    weights, intercept = get_linear_coefficients(model)
    return np.asarray(features @ weights + intercept)


@dataclass(frozen=True, eq=False)
class Classifiers:
    """`weights` is indexed by feature (see `compute_linear_scores`), archive and `ROUTING_LEARNERS`.

    An archive with too few hits is not routed to, like nara and si in the paper. One with too few misses has a constant
    score, and so is always asked.
    """

    archives: tuple[str, ...]
    vocabularies: tuple[RoutingVocabulary, ...]
    weights: np.ndarray
    has_enough_hits: np.ndarray

    @classmethod
    def fit(
        cls,
        train: Outcomes,
        *,
        features: FeatureSet = TABLE_6,
        tables: FeatureTables | None = None,
        is_training: np.ndarray | None = None,
        seed: int = 0,
    ) -> Self:
        """Fit on all of `train`, or on the rows in `is_training`. Pass its `tables` to reuse them."""
        tables = tables or FeatureTables(train.uris["uri_r"])
        is_usable = train.is_known if is_training is None else train.is_known & is_training[:, None]
        hits, misses = ((is_usable & outcome).sum(axis=0) for outcome in (train.is_held, ~train.is_held))
        columns = np.flatnonzero((hits >= MIN_HITS) & (misses >= MIN_HITS)).tolist()
        fits = {}
        with track_progress("Fitting the paper's classifiers", total=len(columns)) as task, threadpool_limits(1):
            for column in columns:
                fits[column] = _fit_archive(train, column, is_usable[:, column], tables, features, seed)
                task.advance(1, detail=train.archives[column])
        vocabularies, weights = _merge_vocabularies(fits, len(train.archives), tables, features)
        return cls(train.archives, vocabularies, weights, hits >= MIN_HITS)

    def predict_scores(self, uris: pl.Series) -> np.ndarray:
        """Return scores by URI, archive and learner."""
        flat = compute_linear_scores(uris, self.vocabularies, self.weights.reshape(len(self.weights), -1))
        return flat.reshape(len(uris), *self.weights.shape[1:])

    def find_operating_points(self, scores: np.ndarray, calibration: Outcomes, tpr: float) -> OperatingPoints:
        """Set every classifier to `tpr` on the calibration data, and keep the one with the lowest FPR."""
        hits = calibration.hits * self.has_enough_hits
        misses = calibration.weights * ~calibration.is_held
        selected = [_select_lowest_fpr(scores[:, a], hits[:, a], misses[:, a], tpr) for a in range(len(self.archives))]
        learners, thresholds = zip(*selected, strict=True)
        return OperatingPoints(np.array(learners), np.array(thresholds))


@dataclass(frozen=True, eq=False)
class OperatingPoints:
    """Each archive's selected learner and score threshold."""

    learners: np.ndarray
    thresholds: np.ndarray

    def select_learners(self, by_learner: np.ndarray) -> np.ndarray:
        """Index the last axis of `by_learner` by each archive's selected learner."""
        return by_learner[:, np.arange(len(self.learners)), self.learners]

    def ask(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(self.select_learners(scores) >= self.thresholds)


@dataclass(frozen=True, eq=False)
class _ArchiveFit:
    """The selected columns of each term table, and weights by feature and learner."""

    columns: Sequence[np.ndarray]
    weights: np.ndarray


def _fit_archive(
    train: Outcomes, column: int, is_usable: np.ndarray, tables: FeatureTables, features: FeatureSet, seed: int
) -> _ArchiveFit:
    is_held = train.is_held[:, column]
    selector = Selector(tables, is_held, is_usable, seed)
    rows = downsample_rows(is_held, is_usable, per_class=MAX_ROWS_PER_CLASS, seed=seed)
    matrix, weights = selector.build_matrix(features, rows), train.weights[rows, column]
    models = (
        LEARNERS[name](seed).fit(matrix, is_held[rows], sample_weight=weights / weights.mean())
        for name in ROUTING_LEARNERS
    )
    coefficients = [np.concatenate([[intercept], slopes]) for slopes, intercept in map(get_linear_coefficients, models)]
    return _ArchiveFit([selector.select_columns(terms) for terms in features.terms], np.column_stack(coefficients))


def _merge_vocabularies(
    fits: dict[int, _ArchiveFit], archive_count: int, tables: FeatureTables, features: FeatureSet
) -> tuple[tuple[RoutingVocabulary, ...], np.ndarray]:
    """Align the weights of `fits` on the union of their terms, so that features are computed once."""
    unions = [
        np.unique(np.concatenate([np.empty(0, int), *(fit.columns[i] for fit in fits.values())]))
        for i in range(len(features.terms))
    ]
    starts = np.cumsum([1 + tables.counts.shape[1], *map(len, unions)])
    leading_rows = np.arange(starts[0] if features.has_counts else 1)
    weights = np.zeros((starts[-1], archive_count, len(ROUTING_LEARNERS)))
    for archive, fit in fits.items():
        term_rows = [starts[i] + np.searchsorted(unions[i], columns) for i, columns in enumerate(fit.columns)]
        weights[np.concatenate([leading_rows, *term_rows]), archive] = fit.weights
    observed = (tables.get_table(terms.kind, terms.part)[0] for terms in features.terms)
    return tuple(vocabulary.select(union) for vocabulary, union in zip(observed, unions, strict=True)), weights


def _select_lowest_fpr(scores: np.ndarray, hits: np.ndarray, misses: np.ndarray, tpr: float) -> tuple[int, float]:
    thresholds = [find_tpr_threshold(column, hits, tpr) for column in scores.T]
    fprs = [compute_positive_rate(scores[:, i] >= threshold, misses) for i, threshold in enumerate(thresholds)]
    learner = int(np.argmin(np.nan_to_num(fprs)))
    return learner, thresholds[learner]


def fit_paper(train: Outcomes, calibration: Outcomes, options: FitOptions) -> FittedRouter:
    """Fit the paper's router, with an increasing sigmoid per archive from its scores to probabilities.

    The thresholds pass through the same sigmoid, so it changes no request.
    """
    tables = FeatureTables(train.uris["uri_r"], options.read_features)
    classifiers = Classifiers.fit(train, tables=tables, seed=options.seed)
    by_learner = classifiers.predict_scores(calibration.uris["uri_r"])
    points = classifiers.find_operating_points(by_learner, calibration, options.tpr or DEFAULT_TPR)
    scores, weights = points.select_learners(by_learner), points.select_learners(classifiers.weights)
    learners = [
        ROUTING_LEARNERS[i] if column.any() else NO_CLASSIFIER
        for i, column in zip(points.learners, weights.T, strict=True)
    ]
    scalings = [_fit_platt_scaling(scores[:, column], calibration, train, column) for column in range(len(learners))]
    slopes, shifts = np.array(scalings).T
    weights = weights * slopes
    weights[0] += shifts
    is_routed = np.isfinite(points.thresholds)
    _warn_of_unrouted(classifiers, is_routed, options.always)
    return FittedRouter(
        router=PaperRouter(train.archives, tuple(learners), classifiers.vocabularies, weights),
        calibration_probabilities=sigmoid(scores * slopes + shifts),
        thresholds=np.where(is_routed, sigmoid(points.thresholds * slopes + shifts), np.inf),
    )


def _fit_platt_scaling(scores: np.ndarray, calibration: Outcomes, train: Outcomes, column: int) -> tuple[float, float]:
    """Return the slope and shift from `scores` to log-odds. Below `MIN_SLOPE`, predict about the base rate."""
    is_known = calibration.is_known[:, column]
    is_held, weights = calibration.is_held[is_known, column], calibration.weights[is_known, column]
    centre, deviation = scores.mean(), scores.std() or 1.0
    slope, shift = 0.0, 0.0
    if 0 < is_held.sum() < len(is_held):
        model = LogisticRegression().fit((scores[is_known, None] - centre) / deviation, is_held, weights)
        slope, shift = model.coef_[0, 0], model.intercept_[0]
    if slope < MIN_SLOPE:
        slope, shift = MIN_SLOPE, _compute_base_log_odds(calibration if is_known.any() else train, column)
    return slope / deviation, shift - slope * centre / deviation


def _compute_base_log_odds(outcomes: Outcomes, column: int) -> float:
    weights = outcomes.weights[:, column].astype(float)
    hits = weights @ outcomes.is_held[:, column]
    return float(logit(np.array((hits + 0.5) / (max(weights.sum(), 100) + 1))))


def _warn_of_unrouted(classifiers: Classifiers, is_routed: np.ndarray, always: tuple[str, ...]) -> None:
    archives = np.array(classifiers.archives)
    is_unrouted = ~is_routed & ~np.isin(archives, always)
    causes = {
        f"fewer than {MIN_HITS} hits in the training data": ~classifiers.has_enough_hits,
        "no hit in the calibration data": classifiers.has_enough_hits,
    }
    for cause, is_affected in causes.items():
        if names := ", ".join(archives[is_unrouted & is_affected]):
            log.warning(Message(t"The paper's method sets no threshold for {names} ({cause}), so no TPR asks them."))
