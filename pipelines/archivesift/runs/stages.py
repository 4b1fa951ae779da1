"""The stage protocol, and the order of the training stages.

A stage is a function of a workspace whose result has `build_report()`. Code that chains stages takes a `StageRunner`:
`run_stage_inline` in commands, and one that creates Prefect tasks in flows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, Protocol

from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.store.locks import Lock
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace


class Reportable(Protocol):
    def build_report(self) -> Report: ...


class TrainingPlan(Protocol):
    """The names and settings of one training. It holds no rows and no model."""

    @property
    def name(self) -> str:
        """The name that the model is published under."""


class PublishedVersion(Reportable, Protocol):
    @property
    def version(self) -> int: ...


class StageRunner(Protocol):
    def __call__[**P, R: Reportable](
        self, stage: Callable[Concatenate[Workspace, P], R], subject: str
    ) -> Callable[Concatenate[Workspace, P], R]:
        """Return what to call in place of `stage`. `subject` names its dataset, corpus or model."""


def run_stage_inline[**P, R: Reportable](
    stage: Callable[Concatenate[Workspace, P], R], subject: str
) -> Callable[Concatenate[Workspace, P], R]:
    """Return `stage` unwrapped. This is the `StageRunner` of commands."""
    return stage


@dataclass(frozen=True)
class Summary:
    """The result of a stage that returns only a report."""

    content: Report
    is_changed: bool = True
    """If false, a flow logs the report and makes no artifact of it."""

    def build_report(self) -> Report:
        return self.content


class PublishStage[Plan: TrainingPlan, Published: PublishedVersion](Protocol):
    def __call__(self, workspace: Workspace, plan: Plan, /, *, promote: bool) -> Published: ...


@dataclass(frozen=True)
class TrainingStages[Plan: TrainingPlan, Published: PublishedVersion]:
    """The stages that train one kind of model. Each reads its predecessors' output from the workspace."""

    check: Callable[[Workspace, Plan], Reportable]
    build_features: Callable[[Workspace, Plan], Reportable]
    fit: Callable[[Workspace, Plan], Reportable]
    calibrate: Callable[[Workspace, Plan], Reportable]
    evaluate: Callable[[Workspace, Plan], Reportable]
    publish: PublishStage[Plan, Published]

    def train(
        self, workspace: Workspace, plan: Plan, run: StageRunner = run_stage_inline, *, promote: bool = True
    ) -> Published:
        """Run every stage in order. With `promote`, the new version becomes current."""
        with workspace.lock(Lock.TRAINING, plan.name):
            self.prepare(workspace, plan, run)
            self.learn(workspace, plan, run)
            return run(self.publish, plan.name)(workspace, plan, promote=promote)

    def prepare(self, workspace: Workspace, plan: Plan, run: StageRunner) -> None:
        for stage in (self.check, self.build_features):
            run(stage, plan.name)(workspace, plan)

    def learn(self, workspace: Workspace, plan: Plan, run: StageRunner) -> None:
        for stage in (self.fit, self.calibrate, self.evaluate):
            run(stage, plan.name)(workspace, plan)


def promote_model(workspace: Workspace, name: str, version: int) -> Summary:
    """Make `version` the current version of the model `name`."""
    registry = Registry(workspace)
    before = registry.get_current_version(name)
    registry.promote(name, version)
    report = Report(f"Promotion of {name}").add_text(f"Version {version} is now current.")
    if before not in (None, version):
        report.add_text(t"To return to version {before}, {RunOperation(Operation.ROLL_BACK_MODEL, (name,))}.")
    return Summary(report)
