"""The stages of the routing study. Each experiment is checkpointed, so an interrupted study resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from archivesift.files.outputs import check_not_input
from archivesift.memento.archives import ArchiveList
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import format_archive_name, save_page
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import Simulator
from archivesift.routing.evaluation.uri_filter import BlockList
from archivesift.routing.features.build import build_uri_features, read_uri_features
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.options import RoutingStudyOptions
from archivesift.routing.study import costs, experiments, thresholds
from archivesift.routing.study.data import (
    StudyData,
    measure_datasets,
    measure_features,
    measure_holdings,
    measure_times,
)
from archivesift.routing.study.policies import TprPolicy, fit_policies
from archivesift.routing.study.recommendation import Recommendation, measure_equal_requests, recommend_policy
from archivesift.routing.study.report import RoutingStudy
from archivesift.routing.study.results import ResultRows
from archivesift.routing.training.learners.paper import Classifiers
from archivesift.routing.training.learners.paper_terms import FeatureTables
from archivesift.routing.training.plan import get_input_versions
from archivesift.runs.stage_results import StageResults
from archivesift.runs.stages import StageRunner, Summary, run_stage_inline
from archivesift.store.checkpoints import Checkpoints, compute_key
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    """An experiment's rows. A cross-validation adds `timings`, and the policies add the `recommendation`."""

    rows: ResultRows
    timings: experiments.Timings | None = None
    recommendation: Recommendation | None = None


class StudyRun:
    """The options of one study, and the lazily computed data that its stages share."""

    def __init__(self, workspace: Workspace, options: RoutingStudyOptions) -> None:
        self._workspace, self._block_list = workspace, BlockList.read(options.block_list)
        self.options, self.datasets, self.seed = options, options.datasets, options.seed
        blocked = sorted(self._block_list.hosts | self._block_list.paths)
        key = compute_key("routing study", repr(options), blocked, get_input_versions(workspace, self.datasets))
        self.checkpoints = Checkpoints.from_key(workspace, key)
        self.finished: dict[str, ExperimentResult] = {}

    @cached_property
    def data(self) -> StudyData:
        return StudyData.read(self._workspace, *self.datasets, self._block_list)

    @cached_property
    def times(self) -> ResponseTimes:
        return ResponseTimes.read(self._workspace)

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.data.test, self.times, seed=self.seed)

    @cached_property
    def tables(self) -> FeatureTables:
        return self._build_feature_tables(self.data.train)

    @cached_property
    def sample(self) -> Outcomes:
        """The training URIs that are cross-validated."""
        return experiments.sample_uris(self.data.train, seed=self.seed)

    @cached_property
    def sample_tables(self) -> FeatureTables:
        return self.tables if self.sample is self.data.train else self._build_feature_tables(self.sample)

    def run_experiment(self, title: str, measure: Callable[[], ExperimentResult]) -> Summary:
        """Run the experiment `title` with `measure`, unless an earlier run finished it."""
        results = StageResults(self.checkpoints)
        is_cached = results.has(ExperimentResult, title)
        self.finished[title] = results.load_or_run(ExperimentResult, measure, title)
        origin = "were kept from an earlier run" if is_cached else "were measured"
        text = f"{len(self.finished[title].rows.frame):,} figures {origin}."
        return Summary(Report(title).add_text(text), is_changed=False)

    def _build_feature_tables(self, outcomes: Outcomes) -> FeatureTables:
        stored = partial(read_uri_features, self._workspace, self.datasets[:1])
        return FeatureTables(outcomes.uris["uri_r"], stored)


def run_study(workspace: Workspace, options: RoutingStudyOptions, run: StageRunner = run_stage_inline) -> RoutingStudy:
    """Replicate the paper on three datasets, and recommend the cheapest way to reach `options.recall`.

    No model is published. Nothing is fitted, set or chosen on `options.test`.
    """
    check_not_input(_get_report_path(workspace, options.datasets), [options.block_list])
    study = StudyRun(workspace, options)
    with workspace.lock(Lock.ROUTING_STUDY, study.checkpoints.directory.name):
        for stage in (describe_data, compare_policies, compare_thresholds):
            run(stage, options.train)(workspace, study)
        for archive in experiments.select_archives(study.sample, folds=options.folds, seed=options.seed):
            run(cross_validate, archive)(workspace, study, archive)
        return run(publish_study, options.train)(workspace, study)


def describe_data(workspace: Workspace, study: StudyRun) -> Summary:
    """Check the three datasets, build their features, and count what they hold."""
    data = study.data
    build_uri_features(workspace, study.datasets)

    def measure() -> ExperimentResult:
        rows = [*measure_datasets(data), *measure_holdings(data.train), *measure_features(study.sample_tables)]
        return ExperimentResult(ResultRows.from_rows([*rows, *measure_times(study.times, data.test.archives)]))

    return study.run_experiment("The data", measure)


def compare_policies(workspace: Workspace, study: StudyRun) -> Summary:
    """Fit every method, choose a setting on the calibration data, and simulate all on the test data."""

    def measure() -> ExperimentResult:
        data, simulator, seed = study.data, study.simulator, study.seed
        paper = TprPolicy(data, Classifiers.fit(data.train, tables=study.tables, seed=seed), seed)
        policies = fit_policies(data, paper, seed)
        with track_progress("Simulating the policies"):
            recommendation, rows = recommend_policy(policies, simulator, study.options.recall)
            rows += costs.measure_costs(data, paper, simulator)
            rows += costs.measure_confusion(data, paper)
            rows += measure_equal_requests(data, policies, paper, simulator)
        return ExperimentResult(ResultRows.from_rows(rows), recommendation=recommendation)

    return study.run_experiment("Policies", measure)


def compare_thresholds(workspace: Workspace, study: StudyRun) -> Summary:
    """Compare thresholds that are set on the cache with those set on outside requests."""

    def measure() -> ExperimentResult:
        rows = thresholds.measure_thresholds(study.data, study.tables, study.simulator)
        return ExperimentResult(ResultRows.from_rows(rows))

    return study.run_experiment("Thresholds", measure)


def cross_validate(workspace: Workspace, study: StudyRun, archive: str) -> Summary:
    """Compare the paper's features and learners for `archive`."""

    def measure() -> ExperimentResult:
        rows, timings = experiments.cross_validate(
            study.sample, study.sample_tables, archive, folds=study.options.folds, seed=study.seed
        )
        return ExperimentResult(ResultRows.from_rows(rows), timings=timings)

    return study.run_experiment(f"Cross-validation for {archive}", measure)


def publish_study(workspace: Workspace, study: StudyRun) -> RoutingStudy:
    """Write the study's report, and replace its rows in the view `routing_study`."""
    (train, calibrate, test), results = study.datasets, study.finished.values()
    timings = [result.timings for result in results if result.timings]
    summary = experiments.summarize_timings(timings, uri_count=len(study.sample), folds=study.options.folds)
    archive_list = ArchiveList.load(workspace.root)
    result = RoutingStudy(
        train,
        calibrate,
        test,
        next(result.recommendation for result in results if result.recommendation),
        ResultRows(pl.concat([*(result.rows.frame for result in results), ResultRows.from_rows(summary).frame])),
        _get_report_path(workspace, study.datasets),
        tuple(format_archive_name(archive, archive_list) for archive in sorted(study.data.test.archives)),
    )
    save_page(result.build_report(), result.path)
    scope = {"study_of": train, "calibrated_on": calibrate, "dataset": test}
    with workspace.open_batch(scope, replace=True) as batch:
        batch.write("routing_study", result.to_frame())
    study.checkpoints.clear()
    return result


def _get_report_path(workspace: Workspace, datasets: tuple[str, str, str]) -> Path:
    return workspace.reports.joinpath("routing-study", *datasets, "report.html")
