"""The scheduled retraining of a router or classifier.

If there is new data, a refresh fits one model on the current version's data and one on the new data, and compares them
on a 20% holdout. Unless the new data is rejected, it trains on all rows, publishes and promotes.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from archivesift.errors import TrainingDataError
from archivesift.files.atomic_io import write_file_atomically
from archivesift.files.paths import path_exists
from archivesift.intervals import Interval, Statistic, bootstrap_interval
from archivesift.messages import MessageLike
from archivesift.reports.report import Report
from archivesift.runs.stages import StageRunner, TrainingPlan, TrainingStages, promote_model, run_stage_inline
from archivesift.store.layout import validate_name
from archivesift.store.locks import Lock
from archivesift.store.registry import Model, Registry
from archivesift.store.workspace import Workspace

HOLDOUT_MODULUS = 5
NO_COMPARISON = "There was no comparison: the data is too little to reserve a fifth."

AlertKind = Literal["recall-fell", "inputs-drifted", "archive-failing", "archive-throttled", "promotion-refused"]
_Train = Callable[[], tuple[int, Report]]


def is_reserved(groups: Iterable[str]) -> np.ndarray:
    """Return the holdout mask of `groups`. It depends only on each group's hash, so it is stable across runs."""
    hashes = (int.from_bytes(hashlib.blake2b(group.encode(), digest_size=4).digest()) for group in groups)
    return np.fromiter((value % HOLDOUT_MODULUS == 0 for value in hashes), dtype=bool)


@dataclass(frozen=True)
class Comparison:
    """Two models scored on the same holdout rows. A higher `measure` is better."""

    measure: str
    row_count: int
    current: float
    challenger: float
    gain: Interval

    @classmethod
    def from_paired_bootstrap(
        cls, measure: str, *, current: Statistic, challenger: Statistic, groups: ArrayLike, seed: int = 0
    ) -> Comparison:
        """Score `current` and `challenger` on the same resamples of `groups`, which has one entry per row."""
        gain = bootstrap_interval(lambda weights: challenger(weights) - current(weights), groups, seed=seed)
        unit_weights = np.ones(len(np.asarray(groups)))
        return cls(measure, len(unit_weights), float(current(unit_weights)), float(challenger(unit_weights)), gain)

    @property
    def is_loss(self) -> bool:
        return self.gain.high < 0


@dataclass(frozen=True)
class Alert:
    """A condition that needs attention. Flows emit it as the event `archivesift.KIND`."""

    kind: AlertKind
    subject: str
    """The model or archive concerned."""
    message: MessageLike


@dataclass(frozen=True)
class Changes[Plan: TrainingPlan]:
    """What has changed in a model's training data since its current version."""

    name: str
    plan: Plan | None = None
    """The training to run, or None."""
    skip_reason: MessageLike = ""
    """Why `plan` is None, or empty if there is no new data."""
    alerts: tuple[Alert, ...] = ()

    @property
    def is_changed(self) -> bool:
        return self.plan is not None or bool(self.alerts)

    def build_report(self) -> Report:
        summary = "There is new data to learn from." if self.plan else "There is nothing new to learn from."
        report = Report(f"Changes for {self.name}").add_text(self.skip_reason or summary)
        return report.add_paragraphs(alert.message for alert in self.alerts)


@dataclass(frozen=True)
class PromotionVerdict:
    """Whether new data may replace that of the current version."""

    name: str
    comparison: Comparison | None = None
    """None if there are too few rows for a holdout."""
    rejection_reason: MessageLike | None = None
    """Why the new data is rejected, with a remedy."""
    alerts: tuple[Alert, ...] = ()
    """Other results of the comparison, such as drift."""

    def build_report(self) -> Report:
        report = Report(f"Comparison for {self.name}").add_text(self.rejection_reason or "The new data is accepted.")
        if self.comparison is None and not self.rejection_reason:
            report.add_text(NO_COMPARISON)
        return _add_comparison(report, self.comparison).add_paragraphs(alert.message for alert in self.alerts)


@dataclass(frozen=True)
class Refresh:
    """The result of refreshing one model."""

    name: str
    outcome: Literal["unchanged", "insufficient", "first", "promoted", "refused"]
    version: int | None
    """The version that is current afterwards."""
    comparison: Comparison | None = None
    alerts: tuple[Alert, ...] = ()
    details: Report | None = None
    """The new version's training report, or the reason that there is none."""

    @property
    def is_changed(self) -> bool:
        return self.outcome != "unchanged" or bool(self.alerts)

    def build_report(self) -> Report:
        report = Report(f"Refresh of {self.name}").add_text(self.describe_outcome())
        _add_comparison(report, self.comparison).add_paragraphs(alert.message for alert in self.alerts)
        return report.extend(self.details) if self.details else report

    def describe_outcome(self) -> MessageLike:
        descriptions: dict[str, MessageLike] = {
            "unchanged": "No version was trained." if self.details else "There is nothing new to learn from.",
            "insufficient": "New data was loaded, but no model can be trained from it yet.",
            "first": t"Version {self.version} is the first, and is now current.",
            "promoted": t"The new data showed no loss, so version {self.version} is now current.",
            "refused": t"The new data was refused, so version {self.version} stays current.",
        }
        return descriptions[self.outcome]


def refresh_model[Plan: TrainingPlan](
    workspace: Workspace,
    name: str,
    *,
    find_changes: Callable[[Workspace, str], Changes[Plan]],
    compare: Callable[[Workspace, Plan], PromotionVerdict],
    load_stages: Callable[[], TrainingStages[Plan, Any]],
    run: StageRunner = run_stage_inline,
) -> Refresh:
    """Train a first version of the model `name`, or retrain it if `find_changes` returns a plan.

    `compare` runs only if a version is current, and must record a rejection so that `find_changes` skips the same data
    later. `load_stages` is lazy because importing the learners takes seconds.
    """
    with workspace.lock(Lock.TRAINING, validate_name(name, "model")):
        _finish_promotion(workspace, name, run)
        changes = run(find_changes, name)(workspace, name)
        current = Registry(workspace).get_current_version(name)
        if (plan := changes.plan) is None:
            refresh = _build_unchanged_result(name, current, changes.skip_reason)
        else:
            stages = load_stages()
            stages.prepare(workspace, plan, run)
            train = partial(_train_and_promote, workspace, plan, stages, run)
            if current is None:
                refresh = _train_first_version(name, train)
            else:
                refresh = _apply_verdict(name, current, run(compare, name)(workspace, plan), train)
    return replace(refresh, alerts=(*refresh.alerts, *changes.alerts))


def get_baseline_versions(workspace: Workspace, current: Model) -> list[Model]:
    """Return `current` and the newest version. Their data does not trigger retraining, so a rollback lasts."""
    registry = Registry(workspace)
    return [current, registry.get(current.name, registry.get_history(current.name).versions[-1].version)]


def _build_unchanged_result(name: str, current: int | None, reason: MessageLike) -> Refresh:
    title = "No model yet" if current is None else "No new version"
    return Refresh(name, "unchanged", current, details=Report(title).add_text(reason) if reason else None)


def _train_first_version(name: str, train: _Train) -> Refresh:
    try:
        version, details = train()
    except TrainingDataError as error:  # More data may yet arrive.
        return _build_unchanged_result(name, None, error.message)
    return Refresh(name, "first", version, details=details)


def _apply_verdict(name: str, current: int, verdict: PromotionVerdict, train: _Train) -> Refresh:
    if verdict.rejection_reason:
        alerts = (*verdict.alerts, Alert("promotion-refused", name, verdict.rejection_reason))
        return Refresh(name, "refused", current, verdict.comparison, alerts)
    version, details = train()
    if verdict.comparison is None:
        details.add_text(NO_COMPARISON)
    return Refresh(name, "promoted", version, verdict.comparison, verdict.alerts, details)


def _train_and_promote[Plan: TrainingPlan](
    workspace: Workspace, plan: Plan, stages: TrainingStages[Plan, Any], run: StageRunner
) -> tuple[int, Report]:
    stages.learn(workspace, plan, run)
    # The marker distinguishes a run that stopped before promotion from a rollback.
    marker = _get_promotion_marker(workspace, plan.name)
    write_file_atomically(marker, str(Registry(workspace).get_history(plan.name).last_number + 1))
    published = run(stages.publish, plan.name)(workspace, plan, promote=False)
    run(promote_model, plan.name)(workspace, plan.name, published.version)
    marker.unlink()
    return published.version, published.build_report()


def _finish_promotion(workspace: Workspace, name: str, run: StageRunner) -> None:
    """Promote the version that an interrupted refresh of `name` published, if it is still the newest."""
    if path_exists(marker := _get_promotion_marker(workspace, name)):
        history = Registry(workspace).get_history(name)
        if history.last_number == int(marker.read_text()) != history.current:
            run(promote_model, name)(workspace, name, history.last_number)
        marker.unlink()


def _get_promotion_marker(workspace: Workspace, name: str) -> Path:
    return workspace.state / "promotions" / name


def _add_comparison(report: Report, comparison: Comparison | None) -> Report:
    if comparison is None:
        return report
    report.add_text(f"Both were fitted without a reserved fifth, and scored on its {comparison.row_count:,} rows.")
    row = {
        "measure": comparison.measure,
        "current data": comparison.current,
        "new data": comparison.challenger,
        "gain (95% interval)": str(comparison.gain),
    }
    return report.add_table(pl.DataFrame([row]))
