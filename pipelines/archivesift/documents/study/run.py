"""Runs the documents study in stages, and publishes its report and rows."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

from archivesift.documents.options import StudyOptions
from archivesift.documents.study.data import StudyInputs
from archivesift.documents.study.experiments import DocumentExperiment, ExperimentPlan, SelectedTrial, TrialCache
from archivesift.documents.study.figures import list_series, select_series_trials
from archivesift.documents.study.report import build_study_report
from archivesift.documents.study.results import StudyResults, StudyRows
from archivesift.files.atomic_io import write_file_atomically
from archivesift.messages import Operation, RunOperation
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.runs.stages import StageRunner, Summary, run_stage_inline
from archivesift.store.checks import run_checks
from archivesift.store.layout import validate_name
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace


@dataclass(frozen=True)
class DocumentStudy:
    collection: str
    recommended: str
    """The name of the recommended method."""
    path: Path
    """The HTML report."""
    findings: Report

    def build_report(self) -> Report:
        options = {"collection": self.collection, "method": self.recommended}
        report = Report(self.findings.title, list(self.findings.blocks))
        report.add_text(t"To train the advised method, {RunOperation(Operation.TRAIN_CLASSIFIER, options=options)}.")
        return report.add_text(t"With its charts: `{self.path}`")


@dataclass(frozen=True)
class TrainedMethods:
    experiment: DocumentExperiment
    entries: list[SelectedTrial]
    is_changed = False  # A log line is enough, since the study's report has these scores.

    def build_report(self) -> Report:
        scores = (f"{entry.name} {self.experiment.compute_development_f1(entry.trial):.3f}" for entry in self.entries)
        return Report("Development F1").add_text(", ".join(scores))


def run_study(workspace: Workspace, options: StudyOptions, *, run: StageRunner = run_stage_inline) -> DocumentStudy:
    """Compare the papers' methods on the labels of `options.collection`, and replace its report and rows.

    An interrupted study resumes from its last checkpoint.
    """
    collection, full = validate_name(options.collection, "collection"), options.full
    run_checks(workspace, "documents", collection=collection)
    with workspace.lock(Lock.DOCUMENTS_STUDY, collection), threadpool_limits(1):
        with workspace.open_reader() as reader:
            inputs = StudyInputs.read(reader, collection, supplement=options.supplement)
        partitions = inputs.build_partitions(options.seeds)
        bases = inputs.build_bases(vectors=options.vectors, is_full_search=full)
        plans = [ExperimentPlan.from_partition(partition, bases) for partition in partitions]
        with track_progress(f"Studying {collection}", total=sum(plan.step_count for plan in plans)) as task:
            documents = pl.concat([inputs.examples, inputs.supplement])
            cache = TrialCache.from_documents(workspace, documents, task).bind_context(examples=len(inputs.examples))
            rows = StudyRows.concat([_run_plan(workspace, plan, cache, run, is_full_search=full) for plan in plans])
        return run(publish_study, collection)(workspace, StudyResults(collection, rows, full, inputs.caveats))


def _run_plan(
    workspace: Workspace, plan: ExperimentPlan, cache: TrialCache, run: StageRunner, *, is_full_search: bool
) -> StudyRows:
    experiment, split_name = DocumentExperiment(plan, cache), f"{plan.partition.kind} split {plan.partition.seed}"
    for base in plan.bases:
        run(search_settings, f"{base}, {split_name}")(workspace, experiment, base)
    parts = [run(train_methods, f"{ratio}, {split_name}")(workspace, experiment, ratio) for ratio in plan.ratios]
    parts.append(run(train_default, split_name)(workspace, experiment))
    entries = [entry for part in parts for entry in part.entries]
    for series in list_series(is_cnn_search_full=is_full_search):
        entries += select_series_trials(series, experiment)
    return StudyRows.from_experiment(experiment, entries)


def search_settings(workspace: Workspace, experiment: DocumentExperiment, base: str) -> Summary:
    """Search the settings of one base classifier on one split."""
    score = experiment.compute_development_f1(experiment.search(base))
    text = f"The best of {len(experiment.searches[base]):,} trials has a development F1 of {score:.3f}."
    return Summary(Report(f"Search of {base}").add_text(text), is_changed=False)


def train_methods(workspace: Workspace, experiment: DocumentExperiment, ratio: str) -> TrainedMethods:
    """Train the papers' methods on one split, at one ratio of PDFs out of scope to PDFs in scope."""
    return TrainedMethods(experiment, list(experiment.train_methods(ratio)))


def train_default(workspace: Workspace, experiment: DocumentExperiment) -> TrainedMethods:
    """Train archivesift's default method on one split."""
    return TrainedMethods(experiment, [experiment.train_default_method()])


def publish_study(workspace: Workspace, results: StudyResults) -> DocumentStudy:
    """Write the study's report, and replace its rows in the tables."""
    report, path = build_study_report(results), workspace.reports / f"documents-study-{results.collection}.html"
    write_file_atomically(path, report.to_html())
    with workspace.open_batch({"collection": results.collection, "study": "documents"}, replace=True) as batch:
        for table, frame in results.build_tables().items():
            batch.write(table, frame)
    return DocumentStudy(results.collection, results.recommended, path, report)
