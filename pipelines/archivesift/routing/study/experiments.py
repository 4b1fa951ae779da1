"""The feature sets and learners of the paper's Figures 1 to 5 and Table 7, and their cross-validation."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from archivesift.progress import ProgressTask, track_progress
from archivesift.routing.evaluation.simulation import compute_roc_curve
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.features.uri_features import TERM_KINDS
from archivesift.routing.study import results
from archivesift.routing.study.data import list_routed_columns
from archivesift.routing.study.results import ResultRow
from archivesift.routing.training.learners.paper import LEARNERS, predict_scores
from archivesift.routing.training.learners.paper_terms import (
    RANKINGS,
    SUFFIXES,
    TABLE_6,
    TOKENS,
    TRIGRAMS,
    FeatureSet,
    FeatureTables,
    Selector,
    Terms,
    downsample_rows,
)

COMPARED_TERMS = 1_000
SUFFIX_COUNTS = (20, 50, 250, 500, 1_000)
TERM_COUNTS = (100, 500, 1_000, 2_500, 5_000)
COMPONENTS = ("host", "path", "query")

# These two bound the cost of the hundreds of fits, whatever the size of the cache.
MAX_URIS = 100_000
MAX_ROWS_PER_CLASS = 4_000

FPRS = np.round(np.linspace(0, 1, 41) ** 2, 6)

Timings = dict[str, list[tuple[float, float]]]
"""For each learner and fold, the seconds to learn and the seconds for one prediction."""


@dataclass(frozen=True)
class RoutingExperiment:
    features: FeatureSet
    learner: str = "logistic regression"


@dataclass(frozen=True)
class Panel:
    """One row of plots in a figure."""

    title: str
    caption: str
    variants: dict[str, RoutingExperiment]


def _make_single_experiment(terms: Terms) -> RoutingExperiment:
    return RoutingExperiment(FeatureSet((terms,)))


def _make_combined_experiment(*terms: Terms) -> RoutingExperiment:
    return RoutingExperiment(FeatureSet((SUFFIXES, *terms), has_counts=True))


def _vary_ranking(terms: Terms) -> dict[str, RoutingExperiment]:
    return {
        ranking: _make_single_experiment(replace(terms, count=COMPARED_TERMS, ranking=ranking)) for ranking in RANKINGS
    }


def _vary_count(terms: Terms, counts: tuple[int, ...]) -> dict[str, RoutingExperiment]:
    return {f"{count:,}": _make_single_experiment(replace(terms, count=count)) for count in counts}


def _vary_kind() -> dict[str, RoutingExperiment]:
    kinds = {kind: replace(TRIGRAMS, kind=kind) for kind in TERM_KINDS if kind.endswith("-gram")}
    return {
        k: _make_single_experiment(replace(terms, count=COMPARED_TERMS))
        for k, terms in (kinds | {"token": TOKENS}).items()
    }


def _vary_combination() -> dict[str, RoutingExperiment]:
    both = (TRIGRAMS, TOKENS)
    return {
        "basic": _make_combined_experiment(),
        "+ 3-grams": _make_combined_experiment(TRIGRAMS),
        "+ tokens": _make_combined_experiment(TOKENS),
        "+ both": _make_combined_experiment(*both),
        **{f"+ both, {part}": _make_combined_experiment(*(replace(t, part=part) for t in both)) for part in COMPONENTS},
    }


PANELS = {
    "figure 2: 3-grams": Panel(
        "Ranking 3-grams",
        "Figure 2, top. Each ranking chooses 1,000 3-grams. The paper found little between the four.",
        _vary_ranking(TRIGRAMS),
    ),
    "figure 2: tokens": Panel(
        "Ranking tokens", "Figure 2, bottom. Each ranking chooses 1,000 tokens.", _vary_ranking(TOKENS)
    ),
    "figure 3: suffixes": Panel(
        "How many public suffixes",
        "Figure 3, top. The paper gained little beyond 250 suffixes.",
        _vary_count(SUFFIXES, SUFFIX_COUNTS),
    ),
    "figure 3: kinds": Panel(
        "Which kind of term",
        "Figure 3, second. 1,000 terms of each kind. In the paper, 3-grams and 4-grams did best.",
        _vary_kind(),
    ),
    "figure 3: 3-grams": Panel(
        "How many 3-grams", "Figure 3, third. The paper settled on 3,000 3-grams.", _vary_count(TRIGRAMS, TERM_COUNTS)
    ),
    "figure 3: tokens": Panel(
        "How many tokens", "Figure 3, bottom. The paper settled on 2,000 tokens.", _vary_count(TOKENS, TERM_COUNTS)
    ),
    "figure 4": Panel(
        "Combining features",
        "Figure 4. The basic features (counts and suffixes) with 3-grams and tokens, from the whole URI "
        "unless a part is named. In the paper, both from the whole URI did best.",
        _vary_combination(),
    ),
    "figure 5": Panel(
        "Which learner",
        "Figure 5. Learners on the features of the paper's Table 6. There the forest did worst, and the "
        "other three were alike.",
        {learner: RoutingExperiment(TABLE_6, learner) for learner in LEARNERS},
    ),
}

EXPERIMENTS = tuple(dict.fromkeys(e for panel in PANELS.values() for e in panel.variants.values()))


@dataclass(frozen=True)
class FoldResult:
    """One experiment on one archive and fold. Times are CPU seconds, to be independent of machine load."""

    tprs: np.ndarray
    auc: float
    hits: float
    learning_seconds: float
    seconds_per_prediction: float


def sample_uris(cache: Outcomes, *, seed: int) -> Outcomes:
    if len(cache) <= MAX_URIS:
        return cache
    return cache.take(np.sort(np.random.default_rng(seed).choice(len(cache), MAX_URIS, replace=False)))


def select_archives(cache: Outcomes, *, folds: int, seed: int) -> list[str]:
    """Return the archives with enough hits in `cache` for cross-validation, largest first."""
    fold_indices = cache.assign_folds(folds, seed=seed)
    return [cache.archives[a] for a in list_routed_columns(cache) if _list_usable_folds(cache, a, fold_indices)]


def cross_validate(
    cache: Outcomes, tables: FeatureTables, archive: str, *, folds: int, seed: int
) -> tuple[list[ResultRow], Timings]:
    """Run every experiment for `archive`, and return its rows and timings."""
    column, fold_indices = cache.archives.index(archive), cache.assign_folds(folds, seed=seed)
    test_folds = _list_usable_folds(cache, column, fold_indices)
    total = len(test_folds) * len(EXPERIMENTS)
    with track_progress("Cross-validating features and learners", total=total) as progress, threadpool_limits(1):
        by_fold = [_run_fold(cache, tables, column, fold_indices == f, seed, progress) for f in test_folds]
    runs = {experiment: [fold[experiment] for fold in by_fold] for experiment in EXPERIMENTS}
    timings = {
        learner: [(r.learning_seconds, r.seconds_per_prediction) for r in runs[RoutingExperiment(TABLE_6, learner)]]
        for learner in results.TABLE_7
    }
    return [*_measure_archive(cache, tables, column), *_average_curves(archive, runs)], timings


def summarize_timings(timings: Sequence[Timings], *, uri_count: int, folds: int) -> Iterator[ResultRow]:
    """Yield the size of the cross-validation, and Table 7 from every archive's timings."""
    yield ResultRow("cross-validation", "uris", uri_count)
    yield ResultRow("cross-validation", "folds", folds)
    for learner, (learning, predicting) in results.TABLE_7.items() if timings else ():
        to_learn, to_predict = np.mean(
            [pair for archive_timings in timings for pair in archive_timings[learner]], axis=0
        )
        yield ResultRow("table 7", "learning_seconds", to_learn, learner, paper_value=learning)
        yield ResultRow("table 7", "seconds_per_100k_predictions", 1e5 * to_predict, learner, paper_value=predicting)


def _list_usable_folds(cache: Outcomes, column: int, fold_indices: np.ndarray) -> list[int]:
    """Return the folds for which both the training and the test rows have hits and misses in `column`."""
    is_held, is_known = cache.is_held[:, column], cache.is_known[:, column]
    with_hits, with_misses = (set(fold_indices[is_held].tolist()), set(fold_indices[is_known & ~is_held].tolist()))
    return sorted(with_hits & with_misses) if min(len(with_hits), len(with_misses)) > 1 else []


def _run_fold(
    cache: Outcomes, tables: FeatureTables, column: int, is_in_fold: np.ndarray, seed: int, progress: ProgressTask
) -> dict[RoutingExperiment, FoldResult]:
    is_held, is_known, weights = cache.is_held[:, column], cache.is_known[:, column], cache.weights[:, column]
    selector = Selector(tables, is_held, is_known & ~is_in_fold, seed)
    training = downsample_rows(is_held, is_known & ~is_in_fold, per_class=MAX_ROWS_PER_CLASS, seed=seed)
    testing = np.flatnonzero(is_known & is_in_fold)
    hits, misses = (weights * is_held)[testing], (weights * ~is_held)[testing]
    runs = {}
    for experiment in EXPERIMENTS:
        train_matrix, test_matrix = (selector.build_matrix(experiment.features, rows) for rows in (training, testing))
        started = time.thread_time()
        model = LEARNERS[experiment.learner](seed).fit(train_matrix, is_held[training])
        learned = time.thread_time()
        scores = predict_scores(model, test_matrix)
        seconds_per_prediction = (time.thread_time() - learned) / len(testing)
        fprs, tprs = compute_roc_curve(scores, hits, misses)
        curve, auc = np.interp(FPRS, fprs, tprs), float(np.trapezoid(tprs, fprs))
        runs[experiment] = FoldResult(curve, auc, float(hits.sum()), learned - started, seconds_per_prediction)
        progress.advance(detail=cache.archives[column])
    return runs


def _average_curves(archive: str, runs: dict[RoutingExperiment, list[FoldResult]]) -> Iterator[ResultRow]:
    """Average the folds' curves, weighted by their hits. Scores of different folds are not on one scale."""
    for exhibit, panel in PANELS.items():
        for variant, experiment in panel.variants.items():
            folds, weights = runs[experiment], [run.hits for run in runs[experiment]]
            yield ResultRow(exhibit, "auc", np.average([r.auc for r in folds], weights=weights), variant, archive)
            tprs = np.average([run.tprs for run in folds], axis=0, weights=weights)
            points = zip(FPRS, tprs, strict=True)
            yield from (ResultRow(exhibit, "tpr", tpr, variant, archive, x=fpr) for fpr, tpr in points)


def _measure_archive(cache: Outcomes, tables: FeatureTables, column: int) -> Iterator[ResultRow]:
    hits_by_domain = cache.uris["domain"].filter(cache.is_held[:, column]).unique_counts().to_numpy()
    metrics = {
        "hits": hits_by_domain.sum(),
        "top_domain_share": hits_by_domain.max() / hits_by_domain.sum(),
        "least_overlap": _count_min_overlap(cache, tables, column),
    }
    for metric, value in metrics.items():
        yield ResultRow("cross-validation", metric, value, archive_id=cache.archives[column])


def _count_min_overlap(cache: Outcomes, tables: FeatureTables, column: int) -> int:
    """Return the smallest number of 3-grams that any two rankings both select (section 4.1)."""
    selector = Selector(tables, cache.is_held[:, column], cache.is_known[:, column], seed=0)
    selections = [
        selector.select_columns(Terms("3-gram", COMPARED_TERMS, name)) for name in RANKINGS if name != "random"
    ]
    return min(len(np.intersect1d(*pair)) for pair in itertools.combinations(selections, 2))
