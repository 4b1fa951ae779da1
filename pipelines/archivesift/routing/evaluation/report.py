"""The result of an evaluation, with its tables and charts, which the study shares."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from archivesift.files.atomic_io import write_atomically
from archivesift.intervals import Interval
from archivesift.memento.archives import ArchiveList
from archivesift.reports import charts
from archivesift.reports.report import Report
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import RecallCurve, to_point_estimate
from archivesift.routing.evaluation.two_rounds import BATCH, LIVE, WAITING
from archivesift.routing.evaluation.uri_filter import FilterCounts

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Scores = Mapping[str, Interval]

TIME_STATISTICS = {"mean": "mean", "median": "median", "p95": "95th"}
TERMS_EXPLAINED = (
    "A router chooses which web archives to ask for a URI. A holding is one archive having at least one "
    "memento of one URI, so a URI that three archives have counts as three holdings. Recall is the share of "
    "holdings that are found. Brute force asks every archive. A fixed order asks the same archives for every "
    "URI, beginning with those that hold most."
)
TIMES_EXPLAINED = (
    "Load adds up the response times of a URI's requests, and wait is the time until the last answer. Both "
    "are simulated, in seconds. Complete is the share of URIs whose TimeMap lacks no archive, including "
    "those that nobody holds."
)
ROUNDS_EXPLAINED = (
    "A prediction uses one round. The server uses the live kind of two rounds, which sends a second round "
    "only if its expected gain justifies the delay. A batch of lookups always sends it."
)
MAX_REPLAYED_URIS = 10_000
SERVER_EXPLAINED = (
    f"The server's row replays up to {MAX_REPLAYED_URIS:,} URIs in random order through a new server's router, which "
    "adapts to the answers. Its exploration requests are not counted. The other rows do not adapt."
)
UNANSWERED = "A request there costs every policy as much as any other, and can find nothing."

SERVER, FIXED_ORDER, BRUTE_FORCE = "server", "fixed order", "brute force"
BUDGETS = (1.5, 2, 3, 4)
RECALLS = (0.9, 0.95)
MIN_X_LIMIT = 8


def save_page(report: Report, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(report.to_html(), encoding="utf-8")


def format_interval(score: Interval, *, sign: str = "") -> str:
    if math.isnan(score.value):
        return ""
    value, low, high = (f"{number:{sign}.3f}" for number in score)
    return value if math.isnan(score.low) or low == high else f"{value} ({low} to {high})"


def build_summary_cells(scores: Scores) -> dict[str, object]:
    return {
        "Requests": scores["requests"].value,
        "Recall (95% interval)": format_interval(scores["recall"]),
        "Load": scores["sum_seconds_mean"].value,
        "Wait": scores["max_seconds_mean"].value,
        "Complete": scores["complete_share"].value,
    }


def get_policy_label(policy: str, method: str) -> str:
    return "router, one round" if policy == method else f"router, {policy}" if policy in WAITING else policy


def describe_policies(report: Report, scores: Mapping[str, Scores], method: str, dataset: str) -> None:
    """Add to `report` a table of each policy's mean `scores`. `method` is the one-round router's key."""
    rows = (
        {"Policy": get_policy_label(policy, method), **build_summary_cells(policy_scores)}
        | {"Mean of archives": policy_scores["mean_archive_recall"].value}
        for policy, policy_scores in scores.items()
    )
    report.add_table(pl.DataFrame(rows), f"Means per URI on {dataset}. The intervals resample whole domains.")
    report.add_text(
        f"{TIMES_EXPLAINED} Mean of archives is the plain mean of each archive's recall, in which a small "
        "archive counts as much as a large one."
    )
    if LIVE in scores:
        report.add_text(ROUNDS_EXPLAINED)
    if SERVER in scores:
        report.add_text(SERVER_EXPLAINED)


def format_recall(recall: Interval) -> str:
    """Return `recall` as a percentage of the holdings, with its interval if it has one."""
    interval = "" if math.isnan(recall.low) else f" (95% interval: {recall.low:.1%} to {recall.high:.1%})"
    return f"{recall.value:.1%} of the holdings{interval}"


def describe_two_rounds(scores: Mapping[str, Scores]) -> str:
    if BATCH not in scores:
        return ""
    live, batch = (
        f"{scores[kind]['recall'].value:.1%} with {scores[kind]['requests'].value:.2f}" for kind in (LIVE, BATCH)
    )
    return f"In two rounds, before it adapts, the router finds {batch} requests in a batch, and {live} in the server."


def format_archive_name(archive_id: str, archive_list: ArchiveList) -> str:
    """Return the name of `archive_id` with the id, or only the id if `archive_list` has no other name."""
    archive = archive_list.get(archive_id)
    return f"{archive.name} ({archive_id})" if archive and archive.name not in ("", archive_id) else archive_id


def build_time_cells(scores: Scores) -> dict[str, object]:
    return {
        f"{name}, {label}": scores[f"{kind}_seconds_{statistic}"].value
        for kind, name in {"sum": "Load", "max": "Wait"}.items()
        for statistic, label in TIME_STATISTICS.items()
    }


def describe_times(times: ResponseTimes, archives: Sequence[str]) -> str:
    """Return a sentence that names the source of the simulated `times` of each of `archives`."""
    sources = {
        "measured": "the loaded samples",
        "Table 8": "the times that Bornand et al. published in 2016",
        "other archives": "the other archives' times",
    }
    groups = {source: [a for a in archives if times.get_source(a) == key] for key, source in sources.items()}
    parts = [f"{source} for {_abbreviate_list(group)}" for source, group in groups.items() if group]
    return f"Response times are simulated, from {'; '.join(parts)}."


def _abbreviate_list(archives: Sequence[str]) -> str:
    return format_list(archives) if len(archives) <= 6 else f"{len(archives)} archives"


def format_list(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


@dataclass(frozen=True)
class Evaluation:
    """`scores` maps each policy to its metrics. The one-round router's key is `method`."""

    name: str
    version: int
    method: str
    dataset: str
    filter_counts: FilterCounts
    pair_count: int
    loaded_pair_count: int
    scores: dict[str, dict[str, Interval]]
    curves: dict[str, RecallCurve]
    by_archive: pl.DataFrame
    notes: tuple[str, ...]
    path: Path

    def to_frame(self) -> pl.DataFrame:
        """Return every number as a row of the `evaluations` view."""
        counts = {f"uris_{reason}": to_point_estimate(count) for reason, count in asdict(self.filter_counts).items()}
        router_scores = self.scores[self.method] | counts | {"pairs": to_point_estimate(self.pair_count)}
        key = {"name": self.name, "version": self.version, "dataset": self.dataset}
        return pl.DataFrame(
            key | {"method": method, "metric": metric} | score._asdict()
            for method, scores in (self.scores | {self.method: router_scores}).items()
            for metric, score in scores.items()
        ).fill_nan(None)

    def build_report(self) -> Report:
        report = Report(f"Evaluation of {self.name}, version {self.version}, on {self.dataset}")
        report.add_text(self._describe_result(), is_lead=True).add_text(TERMS_EXPLAINED).add_text(
            f"Scored {self.filter_counts.kept:,} of {self.filter_counts.total:,} URIs, with {self.pair_count:,} of "
            f"{self.loaded_pair_count:,} holdings. Left out: {self.filter_counts}."
        )
        describe_policies(report, self.scores, self.method, self.dataset)
        report.add_table(
            self._build_other_goals_table(), "The same router in one round at other goals, reset on these URIs."
        )
        report.add_chart(self._draw_chart, "Recall against requests. The marks are the policies of the first table.")
        report.add_table(
            pl.DataFrame({"Policy": self._get_label(p), **build_time_cells(s)} for p, s in self.scores.items()),
            "Seconds per URI: mean, median and 95th percentile.",
            digits=2,
        )
        report.add_table(self.by_archive, "Each archive in one round, and its recall in the two rounds of a batch.")
        for note in self.notes:
            report.add_text(note)
        return report

    def _describe_result(self) -> str:
        router_scores, fixed, brute = (self.scores[policy] for policy in (self.method, FIXED_ORDER, BRUTE_FORCE))
        server, gain = self.scores[SERVER], router_scores["recall_gain_over_fixed_order"]
        comparison = "better" if gain.low > 0 else "worse" if gain.high < 0 else "neither clearly better nor worse"
        return (
            f"The server finds {format_recall(server['recall'])} with {server['requests'].value:.2f} requests per URI. "
            f"In one round, without adapting, the router finds {router_scores['recall'].value:.1%} with "
            f"{router_scores['requests'].value:.2f} requests per URI, where brute force sends "
            f"{brute['requests'].value:.0f}. A fixed order of archives finds {fixed['recall'].value:.1%} with as many "
            f"requests, so the router is {comparison}: its recall differs by {format_interval(gain, sign='+')}."
        )

    def _get_label(self, policy: str) -> str:
        return get_policy_label(policy, self.method)

    def _build_other_goals_table(self) -> pl.DataFrame:
        labels = {format_recall_metric(budget): f"Recall at {budget:g} requests" for budget in BUDGETS}
        labels |= {format_requests_metric(recall): f"Requests for recall {recall:g}" for recall in RECALLS}
        return pl.DataFrame(
            {"Measure": label} | {self._get_label(p): _format_if_reachable(self.scores[p][metric]) for p in self.curves}
            for metric, label in labels.items()
        )

    def _draw_chart(self) -> Figure:
        return draw_recall_chart(
            {self._get_label(policy): (curve.requests, curve.recall) for policy, curve in self.curves.items()},
            {f"{self._get_label(policy)}, as scored": scores for policy, scores in self.scores.items()},
            min_requests=self.scores[self.method]["requests"].value,
        )


def draw_recall_chart(
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]], marks: Mapping[str, Scores], *, min_requests: float
) -> Figure:
    """Plot recall against requests for `lines` and `marks`. The x-axis extends past `min_requests`."""
    max_requests = max(np.asarray(requests).max() for requests, _ in lines.values())
    x_limit = min(max(MIN_X_LIMIT, min_requests + 1), max_requests)
    points = {name: (scores["requests"].value, scores["recall"].value) for name, scores in marks.items()}
    figure = charts.draw_line_chart(
        lines,
        points={name: point for name, point in points.items() if point[0] <= x_limit},
        x_label="Requests per URI",
        y_label="Recall",
        x_limits=(0, x_limit),
    )
    figure.axes[0].legend(loc="lower right", frameon=False)
    return figure


def format_recall_metric(budget: float) -> str:
    return f"recall_at_{budget:g}"


def format_requests_metric(recall: float) -> str:
    return f"requests_for_{recall:g}"


def _format_if_reachable(score: Interval) -> str:
    return "out of reach" if math.isnan(score.value) else format_interval(score)
