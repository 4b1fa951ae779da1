"""A router's model card and its charts, written for an operator who has not read the paper."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from archivesift.arrays import Floats, Mask
from archivesift.intervals import Interval
from archivesift.messages import MessageLike, Operation, RunOperation
from archivesift.reports import charts
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import (
    BRUTE_FORCE,
    FIXED_ORDER,
    TERMS_EXPLAINED,
    describe_policies,
    describe_two_rounds,
    format_recall,
)
from archivesift.routing.evaluation.simulation import Simulator, ask_best
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.training.data import DataWarnings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


CURVE_POINTS = 30
RELIABILITY_EDGES = (0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8)
MIN_PAIRS_PER_POINT = 30
MAX_PLOTTED_ARCHIVES = 5


class Point(NamedTuple):
    requests: float
    sum_seconds: float
    max_seconds: float
    recall: float


@dataclass(frozen=True)
class Curves:
    lines: dict[str, list[Point]]
    published: Point

    def plot_requests(self) -> Figure:
        return charts.draw_line_chart(
            {name: self._get_line(name, "requests") for name in self.lines},
            points={"the published policy": (self.published.requests, self.published.recall)},
            x_label="Requests per URI",
            y_label="Recall",
        )

    def plot_times(self) -> Figure:
        labels = {"max_seconds": "Wait per URI, in seconds", "sum_seconds": "Load per URI, in seconds"}
        figure, panels = charts.create_figure(1, 2)
        for axes, (cost, label) in zip(panels, labels.items(), strict=True):
            for name in self.lines:
                axes.plot(*self._get_line(name, cost), label=name)
            axes.plot(getattr(self.published, cost), self.published.recall, "D", color="#1d2530")
            axes.set(xlabel=label, ylabel="Recall")
        panels[0].legend(frameon=False, loc="lower right")
        return figure

    def _get_line(self, name: str, cost: str) -> tuple[list[float], list[float]]:
        return [getattr(point, cost) for point in self.lines[name]], [point.recall for point in self.lines[name]]


def simulate_curves(priorities: Mapping[str, Floats], simulator: Simulator, *, published: Mask) -> Curves:
    """Simulate each of `priorities` at geometrically spaced budgets, from no archive to all."""

    def simulate_point(ask: Mask) -> Point:
        result = simulator.simulate(ask)
        means = (float(values.mean()) for values in (result.requests, result.sum_seconds, result.max_seconds))
        return Point(next(means), next(means), next(means), result.compute_recall())

    budgets = [0, *np.geomspace(1, published.shape[1], CURVE_POINTS)]
    lines = {
        name: [simulate_point(ask_best(order, budget)) for budget in budgets] for name, order in priorities.items()
    }
    return Curves(lines, simulate_point(published))


@dataclass(frozen=True)
class Reliability:
    """Binned mean probabilities and observed hit rates, for all archives pooled and for the largest."""

    lines: dict[str, tuple[Floats, Floats]]

    def plot(self) -> Figure:
        figure, [axes] = charts.create_figure()
        axes.plot([0, 1], [0, 1], color="#9aa3ad", linewidth=1)
        for name, line in self.lines.items():
            axes.plot(*line, marker="o", markersize=4, label=charts.escape_mathtext(name))
        # Cut-offs lie at a few percent, which a linear scale would compress.
        ticks, roots = [0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1], (lambda x: np.sqrt(np.abs(x)), np.square)
        axes.set_xscale("function", functions=roots)
        axes.set_yscale("function", functions=roots)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=ticks, yticks=ticks, xlabel="Probability", ylabel="Share held")
        axes.legend(frameon=False)
        return figure


def compute_reliability(probabilities: Floats, outcomes: Outcomes) -> Reliability:
    largest = np.argsort(-outcomes.is_held.sum(axis=0), kind="stable")[:MAX_PLOTTED_ARCHIVES]
    columns = {"all archives": list(range(len(outcomes.archives)))}
    columns |= {outcomes.archives[column]: [column] for column in largest.tolist()}
    return Reliability(
        {name: _bin_probabilities(probabilities, outcomes, indices) for name, indices in columns.items()}
    )


def _bin_probabilities(probabilities: Floats, outcomes: Outcomes, columns: list[int]) -> tuple[Floats, Floats]:
    probabilities, hits, weights = (a[:, columns].ravel() for a in (probabilities, outcomes.hits, outcomes.weights))
    bins = np.digitize(probabilities, RELIABILITY_EDGES)
    is_plotted = np.bincount(bins, weights > 0) >= MIN_PAIRS_PER_POINT
    total, predicted, observed = (np.bincount(bins, x)[is_plotted] for x in (weights, weights * probabilities, hits))
    return predicted / total, observed / total


@dataclass(frozen=True)
class RouterCard:
    """`scores` holds the metrics of each policy. The router's are under the key `method`."""

    name: str
    method: str
    calibration: str
    description: tuple[str, ...]
    scores: dict[str, dict[str, Interval]]
    curves: Curves
    reliability: Reliability
    by_archive: pl.DataFrame
    notes: tuple[str, ...]
    data_warnings: DataWarnings
    goal_warnings: tuple[str, ...]
    version: int = 0
    """0 until the router is published."""
    card_path: Path | None = None

    @property
    def warnings(self) -> list[MessageLike]:
        return [*self.data_warnings.iter_messages(), *self.goal_warnings]

    def to_frame(self) -> pl.DataFrame:
        """Return the scores as rows of the `evaluations` view."""
        return pl.DataFrame(
            {"dataset": self.calibration, "method": method, "metric": metric} | score._asdict()
            for method, scores in self.scores.items()
            for metric, score in scores.items()
        ).fill_nan(None)

    def build_report(self) -> Report:
        subject = "the router" if self.name == "router" else f"the router {self.name}"
        report = Report(f"Model card of {subject}" + (f", version {self.version}" if self.version else ""))
        report.add_text(self._summarize_scores(), is_lead=True).add_text(TERMS_EXPLAINED)
        report.add_heading("How it decides")
        for text in self.description:
            report.add_text(text)
        describe_policies(report.add_heading("What it finds and costs"), self.scores, self.method, self.calibration)
        report.add_chart(self.curves.plot_requests, "Recall against requests, as the goal is raised or lowered.")
        report.add_chart(self.curves.plot_times, "Recall against simulated time, as the goal is raised or lowered.")
        report.add_heading("By archive").add_table(
            self.by_archive,
            f"Each archive on {self.calibration}. Asked from is the lowest probability of a hit at which "
            "the archive is asked in one round. Share asked is the share of URIs for which that happens. "
            "Two rounds are the server's.",
        )
        report.add_chart(
            self.reliability.plot,
            "Reliability: of the URIs that are given a probability, the share that is really held. "
            "The probabilities are right where the points lie on the grey line.",
        )
        report.add_heading("What to keep in mind")
        evaluate = RunOperation(Operation.EVALUATE_ROUTER, options={"name": self.name, "dataset": "OTHER"})
        bias_note = (
            t"The cut-off was set on the URIs that are scored here, so these figures are optimistic. "
            t"For independent ones, {evaluate}."
        )
        for message in (*self.warnings, bias_note, *self.notes):
            report.add_text(message)
        return report

    def build_evaluation_report(self, title: str) -> Report:
        """Return a report of the scores only, which are available before publishing."""
        report = Report(title).add_text(self._summarize_scores(), is_lead=True)
        describe_policies(report, self.scores, self.method, self.calibration)
        return report

    def _summarize_scores(self) -> str:
        router, fixed, brute = (self.scores[policy] for policy in (self.method, FIXED_ORDER, BRUTE_FORCE))
        return (
            f"On {self.calibration}, the router finds {format_recall(router['recall'])} with "
            f"{router['requests'].value:.2f} requests per URI, instead of {brute['requests'].value:.0f}. "
            f"A fixed order of archives finds {fixed['recall'].value:.1%} with as many. "
            f"{describe_two_rounds(self.scores)}"
        ).strip()
