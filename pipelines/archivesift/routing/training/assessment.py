"""Simulates a calibrated router on its calibration data, and builds its model card."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from archivesift.intervals import Interval
from archivesift.memento.archives import ArchiveList
from archivesift.reports.report import Report
from archivesift.routing.evaluation.baselines import compute_hit_rates, score_fixed_order
from archivesift.routing.evaluation.report import (
    BRUTE_FORCE,
    FIXED_ORDER,
    describe_times,
    format_archive_name,
    format_list,
)
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import Simulator, ask_best, compute_recall_by_archive, pin_scores
from archivesift.routing.evaluation.two_rounds import LIVE, build_two_round_policies, has_two_rounds
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.methods import get_method
from archivesift.routing.models.policy import Planner
from archivesift.routing.models.rounds import Requests
from archivesift.routing.options import DEFAULT_RECALL, DEFAULT_TPR, RouterSettings
from archivesift.routing.prediction.published import CalibratedRouter
from archivesift.routing.training.card import RouterCard, compute_reliability, simulate_curves
from archivesift.routing.training.data import DataWarnings
from archivesift.routing.training.learners.linear import MIN_HITS

# The relative excess over a budget above which the card warns.
GOAL_TOLERANCE = 0.02


@dataclass(frozen=True)
class TrainingSummary:
    """The card's statistics of the training data. `hit_counts` has one entry per router archive."""

    name: str
    uri_count: int
    hit_counts: list[int]
    unlearned: list[str]
    warnings: DataWarnings

    def describe(self, method: str) -> str:
        return (
            f"The method is {method}. {get_method(method).summary} It learned {len(self.hit_counts)} archives "
            f"from {self.uri_count:,} URIs of {self.name}."
        )


@dataclass(frozen=True, eq=False)
class CalibrationResult:
    """The result of the calibration stage: the router to store, and the outcomes that set its policy."""

    stored: CalibratedRouter
    outcomes: Outcomes

    def build_report(self, title: str, settings: RouterSettings) -> Report:
        report = Report(title).add_text(
            f"The probabilities and the cut-off were set on {len(self.outcomes):,} URIs of {self.outcomes.name}."
        )
        return report.add_text(self.describe_goal(settings)).add_text(self.describe_rounds())

    def describe_goal(self, settings: RouterSettings) -> str:
        planner = self.stored.planner
        if planner.budget is not None:
            goal = f"to find the most with {planner.budget:g} requests per URI on average"
        elif planner.thresholds is not None:
            goal = f"to find {settings.tpr or DEFAULT_TPR:.0%} of each archive's holdings"
        else:
            recall = planner.recall or DEFAULT_RECALL
            goal = f"to find {100 * recall:g}% of the holdings with the fewest requests"
        rules = {
            "Always asked": np.array(planner.archives)[planner.is_always].tolist(),
            "Never asked, as they do not speak Memento themselves": planner.excluded,
            "Left out, as the aggregator does not serve them": planner.unserved,
            "Costs": [f"{archive} {cost:.3g}" for archive, cost in planner.costs.items()],
            "Limits": [f"{archive} for {limit:.1%} of URIs" for archive, limit in planner.limits.items()],
        }
        sentences = (f"{rule}: {format_list(items)}." for rule, items in rules.items() if items)
        return " ".join([f"The goal is {goal}.", *sentences])

    def describe_rounds(self) -> str:
        planner, model = self.stored.planner, self.stored.second_round
        if not (model and has_two_rounds(planner, model)):
            cause = "The paper's policy has" if planner.thresholds else "The data is enough for"
            return f"{cause} only one round of requests."
        return (
            f"In two rounds, it asks {format_list(model.first_archives)} and the most probable archives first. "
            "It selects the others once it knows whether the URI is held there, how often and since when."
        )

    def simulate_two_rounds(self) -> dict[str, Requests]:
        planner, model, sample = self.stored.planner, self.stored.second_round, self.stored.calibration
        if model is None or sample.informed is None or not has_two_rounds(planner, model):
            return {}
        policies = build_two_round_policies(planner, model, sample.probabilities, sample.informed, sample.hits)
        return {name: policy.decide(sample.probabilities, sample.informed) for name, policy in policies.items()}


def build_router_card(
    name: str,
    settings: RouterSettings,
    summary: TrainingSummary,
    calibrated: CalibrationResult,
    *,
    times: ResponseTimes,
    archive_list: ArchiveList,
) -> RouterCard:
    """Return the model card of `calibrated`, with scores over the served archives only."""
    planner, probabilities = calibrated.stored.planner, calibrated.stored.calibration.probabilities
    served = planner.is_served
    outcomes = calibrated.outcomes.select_archives(np.array(planner.archives)[served].tolist())
    simulator = Simulator(outcomes, times, seed=settings.seed)
    ask = calibrated.stored.policy.ask(probabilities)[:, served]
    fixed_priorities = pin_scores(
        score_fixed_order(len(outcomes), compute_hit_rates(outcomes.is_held, outcomes.is_known)),
        always=planner.is_always[served],
        allowed=planner.is_allowed[served],
    )
    rounds = {
        name: Requests(*(m[:, served] for m in masks)) for name, masks in calibrated.simulate_two_rounds().items()
    }
    scores = {
        settings.method: simulator.compute_scores(ask),
        **{label: simulator.compute_scores(requests) for label, requests in rounds.items()},
        FIXED_ORDER: simulator.compute_scores(ask_best(fixed_priorities, ask.sum() / len(ask), seed=settings.seed)),
        BRUTE_FORCE: simulator.compute_scores(np.ones_like(ask)),
    }
    priorities = {
        "this router, one round": planner.compute_priorities(probabilities)[:, served],
        FIXED_ORDER: fixed_priorities,
    }
    trained_hits = np.array(summary.hit_counts)[served]
    columns = {
        "Archive": [format_archive_name(archive, archive_list) for archive in outcomes.archives],
        "Holdings in training": trained_hits,
        "Holdings": outcomes.is_held.sum(axis=0),
        "Asked from": list(map(_format_threshold, calibrated.stored.policy.thresholds[served])),
        "Share asked": ask.mean(axis=0),
        "Recall": compute_recall_by_archive(ask, outcomes.hits),
    }
    if rounds:
        columns["Recall in two rounds"] = compute_recall_by_archive(rounds[LIVE].ask, outcomes.hits)
    by_archive = pl.DataFrame(columns).fill_nan(None)
    return RouterCard(
        name=name,
        method=settings.method,
        calibration=outcomes.name,
        description=(
            summary.describe(settings.method),
            calibrated.describe_goal(settings),
            calibrated.describe_rounds(),
        ),
        scores=scores,
        curves=simulate_curves(priorities, simulator, published=ask),
        reliability=compute_reliability(probabilities[:, served], outcomes),
        by_archive=by_archive.sort("Holdings", "Holdings in training", descending=True, maintain_order=True),
        notes=(
            *_iter_notes(summary, outcomes.archives, trained_hits + outcomes.is_held.sum(axis=0)),
            describe_times(times, outcomes.archives),
        ),
        data_warnings=summary.warnings,
        goal_warnings=tuple(_iter_goal_warnings(planner, scores[settings.method])),
    )


def _format_threshold(threshold: float) -> str:
    return "always" if threshold <= 0 else "never" if threshold > 1 else f"{100 * threshold:.3g}%"


def _iter_notes(summary: TrainingSummary, archives: tuple[str, ...], hits: np.ndarray) -> Iterator[str]:
    if small := [archive for archive, count in zip(archives, hits, strict=True) if count < MIN_HITS]:
        yield (
            f"The data has under {MIN_HITS} holdings for {format_list(small)}. That is too few to learn "
            "what each collects, so expect a low recall there."
        )
    if summary.unlearned:
        yield (
            f"There are too few answers from {format_list(summary.unlearned)} to support a decision, so the router "
            "leaves them out. The aggregator asks an unlearned archive for every URI."
        )


def _iter_goal_warnings(planner: Planner, scores: dict[str, Interval]) -> Iterator[str]:
    requests, recall = scores["requests"].value, scores["recall"].value
    if planner.budget is not None and requests > planner.budget * (1 + GOAL_TOLERANCE):
        yield f"The archives that are always asked exceed the budget: {requests:.3g} requests per URI."
    if planner.recall is not None and recall < planner.recall - 1e-6:
        yield f"A recall of {planner.recall:g} is unreachable: the rules allow {recall:.3f}."
