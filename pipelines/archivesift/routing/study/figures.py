"""Figures 1 to 5 and Table 7, from the cross-validation results."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from archivesift.reports import charts
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import format_list
from archivesift.routing.study import results
from archivesift.routing.study.experiments import MAX_ROWS_PER_CLASS, PANELS
from archivesift.routing.study.results import ResultRows, build_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# With fewer hits, the small archive's ROC curve is only a few steps.
MIN_HITS_TO_DRAW = 100


def describe_cross_validation(report: Report, result_rows: ResultRows) -> None:
    setup = result_rows.filter(exhibit="cross-validation").group_by("archive_id")
    overall = setup.pop(None)
    if not setup:
        report.add_text(
            "Figures 1 to 5 and Table 7 are left out: no archive has its hits spread over enough domains "
            "for folds by domain. Train on a larger or more varied cache."
        )
        return
    hits = {archive: rows.get_count("hits") or 0 for archive, rows in setup.items()}
    large, *_ = plotted = _select_plotted_archives(hits)
    report.add_text(
        f"The curves come from {overall.get_count('folds')}-fold cross-validation on {overall.get_count('uris'):,} "
        "URIs of the training data, with folds by registered domain. A site is never on both sides, so the "
        "curves lie lower than with random folds. Terms are ranked on each fold's training rows, and a "
        f"learner sees at most {MAX_ROWS_PER_CLASS:,} hits and as many misses. As in the paper, the plots "
        "show a large archive and a small one. The tables give the area under the curve (AUC) for every "
        "archive."
    )
    if concentrated := [a for a, rows in setup.items() if (rows.get_value("top_domain_share") or 0) > 0.5]:
        report.add_text(
            f"One domain has most of the hits of {format_list(concentrated)}. The fold that holds it out learns "
            "nothing about it, so those curves may even fall below chance."
        )
    report.add_chart(
        partial(_draw_figure_1, result_rows, large),
        f"Figure 1. The ROC curve of logistic regression for {large}. To find more of what the archive "
        "holds, a router must send it more requests that find nothing.",
    )
    for exhibit, panel in PANELS.items():
        rows = result_rows.filter(exhibit=exhibit)
        report.add_heading(panel.title, level=3)
        report.add_chart(
            partial(_draw_roc_curves, rows, {archive: hits[archive] for archive in plotted}), panel.caption
        )
        _describe_aucs(report, rows, hits)
        if exhibit == "figure 2: 3-grams":
            report.add_text(
                f"For {large}, the two least alike rankings share {setup[large].get_count('least_overlap'):,} of "
                "their 1,000 3-grams. In the paper, for archiveit, they shared 563."
            )
    _describe_timings(report, result_rows)


def _select_plotted_archives(hits: dict[str, int]) -> list[str]:
    large, *others = hits
    return [large, *([a for a in others if hits[a] >= MIN_HITS_TO_DRAW][-1:] or others[:1])]


def _describe_aucs(report: Report, panel: ResultRows, hits: dict[str, int]) -> None:
    auc_rows = panel.filter(metric="auc")
    rows = (
        {"AUC": archive, "Hits": hits[archive]}
        | {v: row.get_value("auc") for v, row in archive_rows.group_by("variant").items()}
        for archive, archive_rows in auc_rows.group_by("archive_id").items()
    )
    report.add_table(build_table(rows))


def _describe_timings(report: Report, result_rows: ResultRows) -> None:
    columns = {"Learning": "learning_seconds", "100,000 predictions": "seconds_per_100k_predictions"}
    report.add_table(
        build_table(
            {"Learner": learner}
            | {label: rows.get_value(metric) for label, metric in columns.items()}
            | {f"Paper: {label.lower()}": rows.get_paper_value(metric) for label, metric in columns.items()}
            for learner, rows in result_rows.filter(exhibit="table 7").group_by("variant").items()
        ),
        "Table 7. CPU seconds, averaged over archives and folds, with the features already built. The "
        "paper learned from over a million URIs with Spark, so compare the order of the learners and not "
        "the times.",
    )


def _draw_roc_curves(panel: ResultRows, hits: dict[str, int]) -> Figure:
    figure, plots = charts.create_figure(1, len(hits), size=(4.1 * len(hits), 3.7))
    for axes, (archive, count) in zip(plots, hits.items(), strict=True):
        for variant, rows in panel.filter(archive_id=archive).group_by("variant").items():
            axes.plot(*rows.get_series("tpr"), label=variant, linewidth=1.4)
        _format_roc_axes(axes, f"{archive} ({count:,} hits)")
    plots[0].legend(frameon=False, fontsize="small", loc="lower right")
    return figure


def _draw_figure_1(result_rows: ResultRows, archive: str) -> Figure:
    figure, [axes] = charts.create_figure(size=(5.4, 4.2))
    fprs, tprs = result_rows.filter(exhibit="figure 5", variant="logistic regression", archive_id=archive).get_series(
        "tpr"
    )
    tpr = results.FEATURED_TPR
    fpr = float(np.interp(tpr, tprs, fprs))
    axes.plot(fprs, tprs, label="logistic regression")
    axes.plot(fpr, tpr, "o", color="#1d2530", clip_on=False, label=f"TPR {tpr:g}, at FPR {fpr:.2f}")
    _format_roc_axes(axes, archive).legend(frameon=False, loc="lower right", fontsize="small")
    axes.set(xlabel="FPR: share of absent URIs that are asked for", ylabel="TPR: share of held URIs that are found")
    return figure


def _format_roc_axes(axes: Axes, title: str) -> Axes:
    axes.plot([0, 1], [0, 1], color="#aab3bf", linestyle=":", linewidth=1, label="chance")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1), ylim=(0, 1.01))
    axes.set_title(charts.escape_mathtext(title), fontsize="medium")
    return axes
