"""A finished study, and its report."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from archivesift.messages import QueryView
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import TERMS_EXPLAINED, format_list
from archivesift.routing.study import costs, data, figures, recommendation, thresholds
from archivesift.routing.study.recommendation import Recommendation
from archivesift.routing.study.results import ResultRows

POLICIES_EXPLAINED = (
    "The suffix profile is a fixed order for each ending of a domain, such as .pt. The policies called "
    "paper, linear and best are the three routing methods, each in one round of requests."
)
PAPER_EXPLAINED = (
    t"The sections below repeat Routing Memento Requests Using Binary Classifiers (Bornand, Balakireva and "
    t"Van de Sompel, JCDL 2016) on your data. You need none of them to follow the advice above. Tables and "
    t"figures are numbered as in that paper, and a column headed Paper gives its own figure. "
    t"For every number as a row, {QueryView('routing_study')}."
)
RATES_EXPLAINED = (
    "A hit is a lookup that finds mementos, and a miss is one that finds none. The paper gives each archive "
    "a classifier that scores URIs, and a threshold from which the archive is asked. The true positive rate "
    "(TPR) is the share of an archive's hits for which it is asked, which is that archive's recall. The "
    "false positive rate (FPR) is the share of its misses for which it is asked in vain."
)
FEATURES_EXPLAINED = (
    "This section is for people who tune the paper's method. A classifier sees a URI as features: counts of "
    "its characters, its public suffix (such as co.uk), its tokens (words) and its n-grams (runs of n "
    "letters). An ROC curve shows the TPR against the FPR as the threshold moves. The area under it (AUC) is "
    "0.5 for guessing and 1 for a perfect classifier."
)


@dataclass(frozen=True)
class RoutingStudy:
    train: str
    calibrate: str
    test: str
    recommendation: Recommendation
    result_rows: ResultRows
    path: Path
    archive_names: tuple[str, ...] = ()

    def to_frame(self) -> pl.DataFrame:
        """Return every number as a row of the `routing_study` view."""
        names = {role: pl.lit(name) for role, name in zip(data.ROLES, self._names, strict=True)}
        return self.result_rows.frame.with_columns(**names)

    def build_summary(self) -> Report:
        """Return the first section of the report, which fits a terminal."""
        report = Report(f"Routing study of {self.train}, tested on {self.test}")
        recommendation.describe_recommendation(report, self.result_rows, self.recommendation, self._names)
        report.add_text(TERMS_EXPLAINED).add_text(POLICIES_EXPLAINED)
        recommendation.summarize_equal_requests(report, self.result_rows)
        recommendation.describe_choice(report, self.result_rows, self.recommendation)
        return report

    def build_report(self) -> Report:
        report, rows = self.build_summary(), self.result_rows
        report.add_contents().add_heading("How to read the rest").add_text(PAPER_EXPLAINED).add_text(RATES_EXPLAINED)
        if self.archive_names:
            report.add_text(f"The tables give archives by their ids. They are {format_list(self.archive_names)}.")
        recommendation.describe_equal_requests(report.add_heading("Policies at equal requests"), rows)
        costs.describe_table_9(report.add_heading("What the paper's method finds and costs"), rows)
        costs.describe_table_10(report, rows)
        costs.describe_table_11(report, rows)
        costs.describe_figure_6(report, rows)
        thresholds.describe_thresholds(report.add_heading("Where thresholds should come from"), rows)
        data.describe_datasets(report.add_heading("The data"), rows, self._names)
        data.describe_holdings(report, rows)
        data.describe_times(report, rows)
        data.describe_features(report.add_heading("Features and learners").add_text(FEATURES_EXPLAINED), rows)
        figures.describe_cross_validation(report, rows)
        return report

    @property
    def _names(self) -> tuple[str, str, str]:
        return self.train, self.calibrate, self.test
