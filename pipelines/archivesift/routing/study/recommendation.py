"""Compares the policies at equal numbers of requests, and recommends a setting."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import (
    BUDGETS,
    FIXED_ORDER,
    RECALLS,
    build_summary_cells,
    draw_recall_chart,
    format_interval,
    format_list,
    format_recall,
)
from archivesift.routing.evaluation.simulation import RecallCurve, Simulator
from archivesift.routing.study import results
from archivesift.routing.study.data import StudyData, find_sparse_archives
from archivesift.routing.study.policies import Setting, StudyPolicy, TprPolicy
from archivesift.routing.study.results import ResultRow, ResultRows, build_table
from archivesift.routing.training.learners.paper import MIN_HITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


GAIN = "recall_gain_over_fixed_order"

# A more complex policy is selected only if it saves this fraction of the requests.
MIN_SAVING = 0.03


def measure_equal_requests(
    data: StudyData, policies: Mapping[str, StudyPolicy], paper: TprPolicy, simulator: Simulator
) -> Iterator[ResultRow]:
    if data.is_always.any():
        for metric, score in simulator.compute_scores(np.ones_like(data.test.is_held) & data.is_always).items():
            yield ResultRow("equal requests", metric, score, "ia alone", x=1)
    for budget in (budget for budget in BUDGETS if budget <= len(data.train.archives)):
        yield from _compare_policies("equal requests", budget, _ask_at_budget(budget, policies), simulator)
    for tpr in (tpr for tpr in results.TABLE_9[results.ALL] if tpr != results.BRUTE_FORCE_TPR):
        paper_ask = paper.ask_at_tpr(tpr)
        asks = _ask_at_budget(paper_ask.sum() / len(paper_ask), policies) | {"paper": paper_ask}
        yield from _compare_policies("requests of a tpr", tpr, asks, simulator)
    for name, policy in policies.items():
        yield from _measure_curve(policy.compute_curve(), name)


def _ask_at_budget(requests: float, policies: Mapping[str, StudyPolicy]) -> dict[str, np.ndarray]:
    return {name: policy.ask(requests) for name, policy in policies.items()}


def _compare_policies(
    exhibit: str, x: float, asks: Mapping[str, np.ndarray], simulator: Simulator
) -> Iterator[ResultRow]:
    for name, ask in asks.items():
        scores = simulator.compute_scores(ask)
        if name != FIXED_ORDER:
            scores[GAIN] = simulator.compute_recall_gain(ask, asks[FIXED_ORDER])
        yield from (ResultRow(exhibit, metric, score, name, x=x) for metric, score in scores.items())


def _measure_curve(curve: RecallCurve, name: str) -> Iterator[ResultRow]:
    for recall in RECALLS:
        yield ResultRow("requests for recall", "requests", curve.interpolate_requests(recall), name, x=recall)
    downsampled = curve.downsample()
    for requests, recall in zip(downsampled.requests, downsampled.recall, strict=True):
        yield ResultRow("recall curve", "recall", recall, name, x=requests)


def summarize_equal_requests(report: Report, result_rows: ResultRows) -> None:
    policies = result_rows.filter(exhibit="requests for recall").group_by("variant")
    report.add_table(
        build_table(_build_summary_row(name, result_rows.filter(variant=name)) for name in policies),
        "On the test data: the recall at a number of requests per URI, and the requests that a recall takes.",
    )


def _build_summary_row(name: str, policy_rows: ResultRows) -> dict[str, object]:
    budgets, recalls = (policy_rows.filter(exhibit=e).group_by("x") for e in ("equal requests", "requests for recall"))
    return {
        "Policy": name,
        **{f"Recall at {budget:g}": rows.get_value("recall") for budget, rows in budgets.items()},
        **{f"Requests for {recall:g}": _format_requests(rows) for recall, rows in recalls.items()},
    }


def describe_equal_requests(report: Report, result_rows: ResultRows) -> None:
    report.add_text(
        "The fixed order asks the same archives for every URI, ranked by their hit rate on the calibration "
        "data. The suffix profile ranks them for each public suffix, after AlSum et al. (2014). Paper is "
        "the paper's method, which spends more by raising one TPR for all archives. Linear and best are "
        "this product's routers, with calibrated probabilities and one cut-off. Only best also learns "
        "from the calibration data. All of them always ask the Internet Archive (ia)."
    )
    report.add_chart(
        partial(_draw_recall_curves, result_rows),
        "Recall against requests, on the test data. Beyond its highest TPR, the paper's method can only give "
        "a share of the URIs to brute force, and its line runs straight.",
    )
    report.add_table(
        build_table(
            {"Policy": name, **build_summary_cells(rows.get_scores()), "Gain": _format_gain(rows)}
            for by_budget in result_rows.filter(exhibit="equal requests").group_by("x").values()
            for name, rows in by_budget.group_by("variant").items()
        ),
        "At equal requests. Intervals come from a bootstrap over domains. The gain in recall over the "
        "fixed order is paired, so it is clear when its own interval excludes 0, even where the two "
        "recalls' intervals overlap.",
    )
    report.add_table(
        build_table(
            {"TPR": f"{tpr:.1f}", "Requests": rows.filter(variant="paper").get_value("requests")}
            | {name.capitalize(): group.get_value("recall") for name, group in rows.group_by("variant").items()}
            | {"Paper's gain over the fixed order": _format_gain(rows.filter(variant="paper"))}
            for tpr, rows in result_rows.filter(exhibit="requests of a tpr").group_by("x").items()
        ),
        "The recall of each policy with the requests that the paper's method sends in Table 9.",
    )


def _format_gain(rows: ResultRows) -> str:
    scores = rows.get_scores()
    return format_interval(scores[GAIN], sign="+") if GAIN in scores else ""


def _format_requests(rows: ResultRows) -> str:
    requests = rows.get_scores()["requests"].value
    return "out of reach" if math.isnan(requests) else f"{requests:.2f}"


def _draw_recall_curves(result_rows: ResultRows) -> Figure:
    curves = result_rows.filter(exhibit="recall curve").group_by("variant")
    marks = {"recommended": result_rows.filter(exhibit="recommendation").get_scores()}
    if ia_rows := result_rows.filter(exhibit="equal requests", variant="ia alone"):
        marks["ia alone"] = ia_rows.get_scores()
    lines = {name: rows.get_series("recall") for name, rows in curves.items()}
    return draw_recall_chart(lines, marks, min_requests=marks["recommended"]["requests"].value)


@dataclass(frozen=True)
class Recommendation:
    """The chosen `policy` and its `goal`, as in `Setting`. `settings` describes each candidate's setting."""

    policy: str
    recall: float
    goal: dict[str, float]
    settings: dict[str, str]

    def build_operation(self, train: str, calibrate: str) -> RunOperation:
        """Return the training of the recommended router on the datasets `train` and `calibrate`."""
        options = {"train": train, "calibrate": calibrate, "method": self.policy, **self.goal}
        return RunOperation(Operation.TRAIN_ROUTER, options=options)


def select_policy(settings: Mapping[str, Setting]) -> str:
    """Return the first of `settings` within `MIN_SAVING` of the cheapest. Pass the simplest first."""
    min_requests = min(setting.requests for setting in settings.values())
    return next(name for name, setting in settings.items() if min_requests >= (1 - MIN_SAVING) * setting.requests)


def recommend_policy(
    policies: Mapping[str, StudyPolicy], simulator: Simulator, recall: float
) -> tuple[Recommendation, list[ResultRow]]:
    settings = {name: setting for name, candidate in policies.items() if (setting := candidate.find_setting(recall))}
    policy = select_policy(settings)
    rows = [ResultRow("choice", "requests", s.requests, name, x=recall) for name, s in settings.items()]
    rows += _evaluate_setting(policy, settings[policy], policies[FIXED_ORDER], simulator, recall)
    descriptions = {name: setting.description for name, setting in settings.items()}
    return Recommendation(policy, recall, settings[policy].goal, descriptions), rows


def _evaluate_setting(
    policy: str, setting: Setting, fixed: StudyPolicy, simulator: Simulator, recall: float
) -> Iterator[ResultRow]:
    scores = simulator.compute_scores(setting.ask)
    scores[GAIN] = simulator.compute_recall_gain(setting.ask, fixed.ask(scores["requests"].value))
    return (ResultRow("recommendation", metric, score, policy, x=recall) for metric, score in scores.items())


def describe_recommendation(
    report: Report, result_rows: ResultRows, recommendation: Recommendation, names: tuple[str, str, str]
) -> None:
    train, calibrate, test = names
    setting = recommendation.settings[recommendation.policy]
    if recommendation.policy == FIXED_ORDER:
        advice = (
            t"Run no router: ask the same archives for every URI ({setting}). "
            t"On this data no router finds {recommendation.recall:.0%} of the holdings with clearly fewer requests."
        )
    else:
        advice = (
            t"Route with the method called {recommendation.policy}, with a goal of {setting}. "
            t"To train it, {recommendation.build_operation(train, calibrate)}."
        )
    report.add_text(t"{advice} {_describe_test_result(result_rows, test)}", is_lead=True)
    report.add_text(" ".join(_iter_caveats(result_rows, recommendation)))
    if sparse := find_sparse_archives(result_rows):
        report.add_text(
            f"Too few hits to judge: {format_list(sparse)}. Each has under {MIN_HITS} in one of the three "
            "datasets, so its own figures are little more than chance. Gather more lookups before you "
            "decide to drop one."
        )


def _describe_test_result(result_rows: ResultRows, test: str) -> str:
    scores = result_rows.filter(exhibit="recommendation").get_scores()
    brute = result_rows.filter(exhibit="table 9", variant=results.ALL, x=1.0).get_scores()
    wait, full_wait = scores["max_seconds_mean"].value, brute["max_seconds_mean"].value
    return (
        f"On {test}, that found {format_recall(scores['recall'])} "
        f"with {scores['requests'].value:.1f} requests per URI instead of "
        f"{brute['requests'].value:.0f}, and cut the simulated wait from {full_wait:.1f} to {wait:.1f} seconds."
    )


def _iter_caveats(result_rows: ResultRows, recommendation: Recommendation) -> Iterator[str]:
    scores = result_rows.filter(exhibit="recommendation").get_scores()
    yield f"The setting aims for a recall of {recommendation.recall:g}, and was chosen without the test data."
    if scores["recall"].high < recommendation.recall:
        yield "It fell short there, a sign that requests have changed: calibrate on newer ones."
    if recommendation.policy != FIXED_ORDER:
        gain = scores[GAIN]
        verb = "beats" if gain.low > 0 else "loses to" if gain.high < 0 else "cannot be told from"
        yield (
            f"With as many requests, it {verb} a fixed order of archives: its recall differs by "
            f"{format_interval(gain, sign='+')}."
        )


def describe_choice(report: Report, result_rows: ResultRows, recommendation: Recommendation) -> None:
    report.add_table(
        build_table(
            {"Policy": name, "Setting": recommendation.settings[name], "Requests per URI": rows.get_value("requests")}
            for name, rows in result_rows.filter(exhibit="choice").group_by("variant").items()
        ),
        f"How it was chosen: the requests that recall {recommendation.recall:g} takes on the calibration data, "
        "where each URI is scored by classifiers that never saw it. The cheapest wins, unless a "
        f"simpler one is within {MIN_SAVING:.0%} of it. A method that cannot reach that recall is not listed.",
        digits=2,
    )
