"""Thresholds fitted on the cache against those fitted on outside requests (the paper's section 4.2)."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from archivesift.reports import charts
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import format_interval, format_list
from archivesift.routing.evaluation.simulation import Simulator, compute_positive_rate, pad_columns
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.study import results
from archivesift.routing.study.data import StudyData
from archivesift.routing.study.results import ResultRow, ResultRows, build_table
from archivesift.routing.training.learners.paper import Classifiers
from archivesift.routing.training.learners.paper_terms import FeatureTables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HELD_OUT_FOLDS = 5
TARGETS = (0.5, 0.6, 0.7, 0.8, 0.9)
RANDOM_URIS, OTHER_DOMAINS, OUTSIDE = "cache, random URIs", "cache, other domains", "outside requests"

Source = tuple[Classifiers, Outcomes]


def measure_thresholds(data: StudyData, tables: FeatureTables, simulator: Simulator) -> Iterator[ResultRow]:
    """Yield the test TPR and FPR for each source, on the archives that get a threshold from every source."""
    sources = _fit_sources(data, tables, simulator.seed)
    has_threshold = [c.has_enough_hits & outcomes.is_held.any(axis=0) for c, outcomes in sources.values()]
    is_compared = pad_columns(np.all(has_threshold, axis=0, keepdims=True), len(data.test.archives), False)[0]
    is_compared &= ~data.is_always & data.test.is_held.any(axis=0)
    for name, (classifiers, outcomes) in sources.items() if is_compared.any() else ():
        source_scores, test_scores = (classifiers.predict_scores(part.uris["uri_r"]) for part in (outcomes, data.test))
        for target in TARGETS:
            ask = classifiers.find_operating_points(source_scores, outcomes, target).ask(test_scores)
            yield from _measure_rates(pad_columns(ask, len(is_compared), False), is_compared, simulator, name, target)


def _fit_sources(data: StudyData, tables: FeatureTables, seed: int) -> dict[str, Source]:
    cache = data.train
    is_sampled = np.random.default_rng(seed).permutation(len(cache)) % HELD_OUT_FOLDS == 0
    is_new_domain = cache.assign_folds(HELD_OUT_FOLDS, seed=seed) == 0
    without_sample, without_domains = (
        Classifiers.fit(cache, tables=tables, is_training=~held_out, seed=seed)
        for held_out in (is_sampled, is_new_domain)
    )
    return {
        RANDOM_URIS: (without_sample, cache.take(is_sampled)),
        OTHER_DOMAINS: (without_domains, cache.take(is_new_domain)),
        OUTSIDE: (without_sample, data.calibration),
    }


def _measure_rates(
    ask: np.ndarray, is_compared: np.ndarray, simulator: Simulator, name: str, x: float
) -> Iterator[ResultRow]:
    test, hits = simulator.outcomes, simulator.hits * is_compared
    misses = test.weights * ~test.is_held * is_compared
    for metric, pairs in {"tpr": hits, "fpr": misses}.items():
        yield ResultRow(
            "thresholds", metric, simulator.bootstrap_ratio((pairs * ask).sum(axis=1), pairs.sum(axis=1)), name, x=x
        )
        for column in np.flatnonzero(is_compared):
            rate = compute_positive_rate(ask[:, column], pairs[:, column])
            yield ResultRow("thresholds", metric, rate, name, test.archives[column], x=x)


def describe_thresholds(report: Report, result_rows: ResultRows) -> None:
    archives = result_rows.filter(exhibit="thresholds").group_by("archive_id")
    if not archives:
        report.add_text("No archive has enough hits in every part of the data to compare the sources of thresholds.")
        return
    pooled = archives.pop(None)
    report.add_text(
        "The paper found that thresholds set on the cache ask too seldom, because a cache holds many URIs of "
        "each site. Here the classifiers learn from four fifths of the cache, and take their thresholds from "
        "the other fifth or from the calibration data. That fifth is drawn at random, as in the paper, or is "
        f"made of whole domains. The test hits of {format_list(archives)} are pooled."
    )
    report.add_text(_describe_result(pooled.filter(x=results.FEATURED_TPR)))
    report.add_chart(partial(_draw_chart, pooled), "The TPR reached on the test data. The dotted line is the target.")
    report.add_table(
        build_table(
            {"Target TPR": f"{target:.1f}", "Thresholds from": name, **_build_rate_cells(rows)}
            for target, by_target in pooled.group_by("x").items()
            for name, rows in by_target.group_by("variant").items()
        )
    )
    report.add_table(
        build_table(_build_archive_row(archive, rows, result_rows) for archive, rows in archives.items()),
        f"The TPR that each archive reaches for a target of {results.FEATURED_TPR:g}.",
    )


def _describe_result(pooled: ResultRows) -> str:
    cache, outside = (pooled.filter(variant=name).get_scores()["tpr"] for name in (RANDOM_URIS, OUTSIDE))
    return (
        f"Set for a TPR of {results.FEATURED_TPR:g}, thresholds from random URIs of the cache reach "
        f"{format_interval(cache)} on the test data, and those from outside requests {format_interval(outside)}."
    )


def _build_rate_cells(rows: ResultRows) -> dict[str, object]:
    return {"TPR reached (95% interval)": format_interval(rows.get_scores()["tpr"]), "FPR": rows.get_value("fpr")}


def _build_archive_row(archive: str, rows: ResultRows, result_rows: ResultRows) -> dict[str, object]:
    hits = result_rows.filter(exhibit="archives", archive_id=archive).get_count("test_hits")
    sources = rows.filter(x=results.FEATURED_TPR).group_by("variant")
    return {
        "Archive": archive,
        "Test hits": hits,
        **{name: source_rows.get_value("tpr") for name, source_rows in sources.items()},
    }


def _draw_chart(pooled: ResultRows) -> Figure:
    figure, [axes] = charts.create_figure(size=(6, 3.8))
    for name, rows in pooled.group_by("variant").items():
        axes.plot(*rows.get_series("tpr"), marker="o", label=name)
    axes.plot(TARGETS, TARGETS, color="#555555", linestyle=":")
    axes.set(xlabel="Target TPR", ylabel="TPR on the test data", xticks=TARGETS, ylim=(0, 1.02))
    axes.legend(frameon=False, title="Thresholds from")
    return figure
