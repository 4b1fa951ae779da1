"""The recall and cost of the paper's policy on the test data: Tables 9 to 11 and Figure 6."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from archivesift.reports import charts
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import TIMES_EXPLAINED, build_summary_cells, build_time_cells
from archivesift.routing.evaluation.simulation import Simulator
from archivesift.routing.study import results
from archivesift.routing.study.data import ALWAYS, StudyData
from archivesift.routing.study.policies import TprPolicy
from archivesift.routing.study.results import (
    ALL,
    BRUTE_FORCE_TPR,
    FEATURED_TPR,
    NATIVE,
    TABLE_10,
    ResultRow,
    ResultRows,
    build_table,
    to_percent,
)
from archivesift.routing.training.learners.paper import ROUTING_LEARNERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


POLICIES = {FEATURED_TPR: f"classifiers at TPR {FEATURED_TPR:g}", BRUTE_FORCE_TPR: "brute force"}
NOT_HELD_X = 1.2
TICKS = {0: "0", 0.25: "", 0.5: "0.5", 0.75: "", 1: "1", NOT_HELD_X: "not held"}

OUTCOMES = ("TP", "FN", "TN", "FP")


def measure_recall_by_uri(is_held: np.ndarray, ask: np.ndarray, scope: str, tpr: float) -> Iterator[ResultRow]:
    uris = zip(*(pairs.sum(axis=1).tolist() for pairs in (ask, ask & is_held, is_held)), strict=True)
    dots = Counter(
        (requests, found_count / held_count if held_count else None) for requests, found_count, held_count in uris
    )
    for (requests, recall), count in dots.items():
        yield ResultRow("figure 6", "uris", count, f"{scope}, {POLICIES[tpr]}", x=requests, y=recall)


def describe_figure_6(report: Report, result_rows: ResultRows) -> None:
    report.add_chart(
        partial(_draw_figure_6, result_rows.filter(exhibit="figure 6")),
        "Figure 6. Each URI's recall against the requests sent for it. A dot's area grows with its number of "
        "URIs. Recall is undefined for a URI that nobody holds.",
    )


def _draw_figure_6(result_rows: ResultRows) -> Figure:
    figure, plots = charts.create_figure(1, 2, size=(8.2, 4.4))
    for axes, scope in zip(plots, (ALL, NATIVE), strict=True):
        _draw_dots(axes, result_rows, scope)
        axes.set_xticks(list(TICKS), list(TICKS.values()))
        axes.set(xlabel="Recall of the URI", ylabel="Requests", xlim=(-0.08, 1.33))
        axes.set_ylim(-1, 1.1 * max(result_rows.frame["x"]) + 0.5)
        axes.locator_params(axis="y", integer=True)
        axes.set_title(scope.capitalize(), fontsize="medium")
    keys = [plots[0].scatter([], [], 60, colour, alpha=0.6) for colour in charts.COLOURS[: len(POLICIES)]]
    figure.legend(keys, POLICIES.values(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_dots(axes: Axes, result_rows: ResultRows, scope: str) -> None:
    for colour, policy in zip(charts.COLOURS, POLICIES.values(), strict=False):
        dots = result_rows.filter(variant=f"{scope}, {policy}").frame
        areas = 4 + 900 * dots["value"] / max(result_rows.frame["value"])
        axes.scatter(dots["y"].fill_null(NOT_HELD_X), dots["x"], areas, colour, alpha=0.6, linewidths=0)


def measure_confusion(data: StudyData, paper: TprPolicy) -> Iterator[ResultRow]:
    ask, is_hit, is_known = paper.ask_at_tpr(FEATURED_TPR), data.test.is_held, data.test.is_known
    is_miss = is_known & ~is_hit
    cells = (ask & is_hit, ~ask & is_hit, ~ask & is_miss, ask & is_miss, ask & ~is_known)
    counts = np.column_stack([cell.sum(axis=0) for cell in cells])
    labels = _get_learner_labels(data, paper)
    for archive, archive_counts in sorted(zip(data.test.archives, counts.tolist(), strict=True)):
        yield from _build_table_10_rows(
            archive_counts, TABLE_10.get(archive), labels.get(archive, "never asked"), archive
        )
    yield from _build_table_10_rows(counts.sum(axis=0).tolist(), np.sum(list(TABLE_10.values()), axis=0).tolist())


def _get_learner_labels(data: StudyData, paper: TprPolicy) -> dict[str, str]:
    points = paper.get_operating_points(FEATURED_TPR)
    operating_points = zip(data.train.archives, points.learners, points.thresholds, strict=True)
    labels = {
        archive: ROUTING_LEARNERS[learner] for archive, learner, threshold in operating_points if threshold < np.inf
    }
    return labels | {archive: "always asked" for archive in ALWAYS if archive in data.train.archives}


def _build_table_10_rows(
    counts: Sequence[int], paper_values: Sequence[int] | None, label: str | None = None, archive: str | None = None
) -> Iterator[ResultRow]:
    *confusion, unknown = counts
    paper = _add_rates(*paper_values) if paper_values else {}
    for metric, value in (_add_rates(*confusion) | {"unknown": unknown}).items():
        yield ResultRow("table 10", metric, value, label, archive, x=FEATURED_TPR, paper_value=paper.get(metric))


def _add_rates(tp: int, fn: int, tn: int, fp: int) -> dict[str, float]:
    rates = {"tpr": tp / (tp + fn or math.nan), "fpr": fp / (fp + tn or math.nan)}
    return {"tp": tp, "fn": fn, "tn": tn, "fp": fp, **rates}


def describe_table_10(report: Report, result_rows: ResultRows) -> None:
    report.add_table(
        build_table(
            {
                "Archive": archive or "Total",
                "Learner kept": rows.frame["variant"][0],
                **{outcome: rows.get_count(outcome.lower()) for outcome in OUTCOMES},
                "Unknown": rows.get_count("unknown"),
                "TPR": rows.get_value("tpr"),
                "FPR": rows.get_value("fpr"),
                "Paper: TPR": rows.get_paper_value("tpr"),
                "Paper: FPR": rows.get_paper_value("fpr"),
            }
            for archive, rows in result_rows.filter(exhibit="table 10").group_by("archive_id").items()
        ),
        f"Table 10. The test data at TPR {FEATURED_TPR:g}. TP counts the hits that were asked for, and FN "
        "those that were not. FP counts the misses that were asked for, and TN those that were not. Unknown "
        "counts the requests whose answer the test data lacks. The empty answers of ia count as FP, for the "
        "paper too.",
    )


def measure_costs(data: StudyData, paper: TprPolicy, simulator: Simulator) -> Iterator[ResultRow]:
    brute_force = np.ones_like(data.test.is_held)
    for scope, allowed in {ALL: brute_force, NATIVE: brute_force & data.is_native}.items():
        for tpr in results.TABLE_9[scope]:
            ask = allowed if tpr == BRUTE_FORCE_TPR else allowed & paper.ask_at_tpr(tpr)
            yield from _build_table_9_rows(simulator, ask, scope, tpr)
            if tpr in results.TABLE_11[scope]:
                yield from _build_table_11_rows(ask, allowed, scope, tpr)
                yield from measure_recall_by_uri(data.test.is_held, ask, scope, tpr)


def _build_table_9_rows(simulator: Simulator, ask: np.ndarray, scope: str, tpr: float) -> Iterator[ResultRow]:
    paper_values = dict(zip(results.TABLE_9_METRICS, results.TABLE_9[scope][tpr], strict=True))
    for metric, score in simulator.compute_scores(ask).items():
        yield ResultRow("table 9", metric, score, scope, x=tpr, paper_value=paper_values.get(metric))


def _build_table_11_rows(ask: np.ndarray, allowed: np.ndarray, scope: str, tpr: float) -> Iterator[ResultRow]:
    paper_values = results.TABLE_11[scope]
    saving, paper_saving = (
        1 - ask.sum() / (allowed.sum() or np.nan),
        1 - paper_values[tpr] / paper_values[BRUTE_FORCE_TPR],
    )
    yield ResultRow("table 11", "requests", ask.sum(), scope, x=tpr, paper_value=paper_values[tpr])
    yield ResultRow("table 11", "saved", saving, scope, x=tpr, paper_value=paper_saving)


def describe_table_9(report: Report, result_rows: ResultRows) -> None:
    report.add_text(
        "Each archive's classifier is set to one true positive rate (TPR) on the calibration data, and ia is "
        "always asked. TPR 1.0 stands for brute force. Native archives are those that speak Memento "
        f"themselves. {TIMES_EXPLAINED} The paper calls load sum(T), and wait max(T)."
    )
    scopes = result_rows.filter(exhibit="table 9").group_by("variant")
    for scope, by_scope in scopes.items():
        report.add_table(
            build_table(_build_table_9_cells(tpr, rows) for tpr, rows in by_scope.group_by("x").items()),
            f"Table 9, {scope}. Means per test URI, beside the paper's requests, recall, load and wait.",
        )
    report.add_table(
        build_table(
            {"Archives": scope.split()[0], "TPR": f"{tpr:.1f}", **build_time_cells(rows.get_scores())}
            for scope, by_scope in scopes.items()
            for tpr, rows in by_scope.group_by("x").items()
        ),
        "Table 9, continued. Seconds per URI: mean, median and 95th percentile.",
        digits=2,
    )


def _build_table_9_cells(tpr: float, rows: ResultRows) -> dict[str, object]:
    paper_values = [rows.get_paper_value(metric) for metric in results.TABLE_9_METRICS]
    return {"TPR": f"{tpr:.1f}", **build_summary_cells(rows.get_scores()), "Paper": paper_values}


def describe_table_11(report: Report, result_rows: ResultRows) -> None:
    report.add_table(
        build_table(
            {
                "Archives": scope.split()[0],
                "TPR": f"{tpr:.1f}",
                "Requests": rows.get_count("requests"),
                "% saved": to_percent(rows.get_value("saved")),
                "Paper: requests": rows.get_count("requests", "paper_value"),
                "Paper: % saved": to_percent(rows.get_paper_value("saved")),
            }
            for scope, by_scope in result_rows.filter(exhibit="table 11").group_by("variant").items()
            for tpr, rows in by_scope.group_by("x").items()
        ),
        f"Table 11. Requests in all. The paper's, for {results.TESTED_URIS:,} URIs, leave out those that "
        "ia answered with nothing; ours count them.",
        digits=1,
    )
