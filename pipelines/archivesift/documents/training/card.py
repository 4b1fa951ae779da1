"""The model card: a classifier's training data, estimated accuracy and suspected label errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from archivesift.arrays import Mask, Rows, Scores
from archivesift.documents.evaluation.crawl_estimate import MIN_DENOMINATOR, CrawlEstimate
from archivesift.documents.evaluation.measures import Decisions, compute_calibration_error
from archivesift.documents.features.examples import MAX_EXAMPLES
from archivesift.documents.models.calibration import DecisionRule
from archivesift.documents.models.cutoffs import CutoffTarget, compute_precision_recall_curve
from archivesift.intervals import Interval, bootstrap_interval, compute_wilson_interval
from archivesift.messages import MessageLike, join_messages
from archivesift.reports.charts import draw_line_chart
from archivesift.reports.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINE = "accept all"
MIN_RELIABLE_POSITIVES = 20
TARGET_TOLERANCE = 0.02
SITE_LOSS_TOLERANCE = 0.05
_SAMPLE_ADVICE = "Label a random sample of the PDFs, and train again."
_METRICS_EXPLANATION = (
    "Recall is the share of the in-scope PDFs that the model finds. Precision is the share of those it accepts that "
    "are in scope. F1 combines the two, from 0 to 1, and is high only if both are. Calibration error is how far its "
    'probabilities are off, on average. The row "accept all" shows what taking every PDF would score.'
)


@dataclass(frozen=True)
class Validation:
    """Cross-validation results for one split. Rows with the same value in `groups` share a fold."""

    split: str
    groups: Rows
    probabilities: Scores
    decisions: Decisions

    @property
    def precision(self) -> Interval:
        return compute_wilson_interval(self.decisions.count_true_positives(), int(self.decisions.is_accepted.sum()))

    @property
    def recall(self) -> Interval:
        return compute_wilson_interval(self.decisions.count_true_positives(), int(self.decisions.is_in_scope.sum()))

    @cached_property
    def f1(self) -> Interval:
        """A bootstrap interval, widened to Wilson's, since a bootstrap of few groups or errors is too narrow."""
        decisions, resampled = self.decisions, bootstrap_interval(self.decisions.compute_f1, self.groups)
        union_count = int((decisions.is_accepted | decisions.is_in_scope).sum())
        jaccard = compute_wilson_interval(decisions.count_true_positives(), union_count)
        low, high = (2 * bound / (1 + bound) for bound in (jaccard.low, jaccard.high))
        return Interval(resampled.value, min(low, resampled.low), max(high, resampled.high))

    def build_baseline(self) -> Validation:
        is_in_scope: Mask = self.decisions.is_in_scope
        base_rates = np.full(len(is_in_scope), is_in_scope.mean())
        return Validation(self.split, self.groups, base_rates, Decisions(is_in_scope | True, is_in_scope))

    def get_metrics(self) -> dict[str, Interval]:
        return {"f1": self.f1, "precision": self.precision, "recall": self.recall}

    @property
    def calibration_error(self) -> float:
        return compute_calibration_error(self.probabilities, self.decisions.is_in_scope)


@dataclass(frozen=True)
class LabelCounts:
    total: int
    used: int
    in_scope: int
    random: int
    without_text: int
    corpora: list[str]

    def __str__(self) -> str:
        text = (
            f"{self.used:,} labelled PDFs from {', '.join(self.corpora)}. In scope: {self.in_scope:,}. "
            f"With missing or garbled text: {self.without_text:,}."
        )
        if self.total > MAX_EXAMPLES:
            return f"{text} They are a random sample of the {self.total:,} labels."
        if excluded_count := self.total - self.used:
            return f"{text} Left out because the PDF did not open or is not loaded: {excluded_count:,}."
        return text


@dataclass(frozen=True)
class ClassifierCard:
    collection: str
    method: str
    summary: str
    goal: CutoffTarget
    rule: DecisionRule
    labels: LabelCounts
    validations: list[Validation]
    """The split by cluster, then the split by site if the labels have sites."""
    crawl: CrawlEstimate
    pseudo_labels: Mask
    """The pseudo-labels of the unlabelled training PDFs. Empty unless the labels are positive-only."""
    held_out: pl.DataFrame
    """The `sha256` and out-of-fold `probability` of each labelled PDF."""
    notes: list[str]
    suspect_labels: pl.DataFrame
    """The `sha256`, `title`, `label` and out-of-fold `probability` of the labels that the model doubts most."""

    def build_evaluation_rows(self) -> pl.DataFrame:
        """Return rows for the `evaluations` table."""
        rows: list[tuple[object, ...]] = []
        if self.crawl.is_supported:
            dataset = f"{self.collection}, drawn at random"
            rows.append((dataset, self.method, "precision", *self.crawl.precision))
            rows.append((dataset, self.method, "recall", *self.crawl.recall))
        if len(self.pseudo_labels):  # Positive-only labels cannot measure precision.
            rows.append((f"{self.collection}, examples", self.method, "recall", *self.validations[0].recall))
        for method, validation in self._list_validations():
            dataset = f"{self.collection}, {validation.split}"
            rows += [(dataset, method, metric, *interval) for metric, interval in validation.get_metrics().items()]
            rows.append((dataset, method, "calibration_error", validation.calibration_error, None, None))
        return pl.DataFrame(rows, schema=["dataset", "method", "metric", "value", "low", "high"], orient="row")

    def build_evaluation_report(self, title: str) -> Report:
        report = Report(title).add_text(join_messages(self._iter_summary()), is_lead=True)
        cutoff = t"A PDF is in scope from a probability of {self.rule.cutoff:.3f}, set for {self.goal}."
        if len(self.pseudo_labels):
            return report.add_text(cutoff)
        report.add_paragraphs([*self._iter_warnings(), _METRICS_EXPLANATION, cutoff])
        caption = "Scores on held-out labels, with 95% intervals. Near-duplicates share a fold."
        report.add_table(self._build_score_table(), caption)
        return report.add_chart(self._plot_precision_recall, "Precision against recall, on held-out labels.")

    def build_report(self, title: str) -> Report:
        report = self.build_evaluation_report(title)
        report.add_heading("Training data").add_text(str(self.labels))
        report.add_paragraphs([f"The method is {self.method}: {self.summary}.", *self.notes])
        if not self.suspect_labels.is_empty():
            report.add_heading("Labels for a second look")
            rows = self.suspect_labels.select(
                "sha256",
                "title",
                pl.when("label").then(pl.lit("in scope")).otherwise(pl.lit("out of scope")).alias("labelled"),
                pl.col("probability").alias("probability of in scope"),
            )
            report.add_pdf_table(rows, "The model doubts these most.", collection=self.collection)
        return report

    def _list_validations(self) -> list[tuple[str, Validation]]:
        if len(self.pseudo_labels):
            return []
        baseline = self.validations[0].build_baseline()
        return [*((self.method, validation) for validation in self.validations), (BASELINE, baseline)]

    def _iter_summary(self) -> Iterator[MessageLike]:
        """Yield the estimate for the crawl or else the held-out counts, and any loss on unseen sites."""
        main, crawl = self.validations[0], self.crawl
        if unlabelled_count := len(self.pseudo_labels):
            yield (
                t"This model finds {_format_percent(main.recall)} of your {self.labels.in_scope:,} in-scope examples "
                t"when they are held out, but nothing shows how many PDFs it accepts wrongly. It also learned from "
                t"{unlabelled_count:,} unlabelled PDFs, of which it guesses {self.pseudo_labels.sum():,} to be in "
                t"scope, so its estimates are rough. {_SAMPLE_ADVICE}"
            )
        elif crawl.is_supported:
            recall, precision = _format_percent(crawl.recall), _format_percent(crawl.precision)
            yield (
                t"Expect this model to find {recall} of the in-scope PDFs, and {precision} of those that it accepts "
                t"to be in scope. That comes from the {crawl.sample_count:,} labels that were drawn at random."
            )
        else:
            found_count, in_scope_count = int(main.decisions.count_true_positives()), self.labels.in_scope
            mistaken_count = int(main.decisions.is_accepted.sum()) - found_count
            yield (
                t"Tested on labelled PDFs that it had not learned from, this model found {found_count:,} of the "
                t"{in_scope_count:,} in scope ({main.recall.value:.0%}), and wrongly accepted {mistaken_count:,} of "
                t"the {self.labels.used - in_scope_count:,} out of scope. The rest of the crawl may differ."
            )
        for by_site in self.validations[1:]:
            if not by_site.f1.value >= main.f1.value - SITE_LOSS_TOLERANCE:
                site_precision = by_site.precision.value if by_site.decisions.is_accepted.any() else 0
                yield (
                    t"It does worse on sites that it has not seen: there it found {by_site.recall.value:.0%} of the "
                    t"in-scope PDFs, with a precision of {site_precision:.0%}. Label some PDFs of each new site."
                )

    def _iter_warnings(self) -> Iterator[MessageLike]:
        labels, main, goal, crawl = self.labels, self.validations[0], self.goal, self.crawl
        if not crawl.is_supported:
            counts = (
                t"so far {crawl.sample_count:,} are random, with {crawl.in_scope_count} in scope and "
                t"{crawl.accepted_count} accepted"
            )
            yield (
                t"Too few labels were drawn at random to say what to expect on the crawl. That takes "
                t"{MIN_DENOMINATOR} in scope and {MIN_DENOMINATOR} that the model accepts, but "
                t"{counts if crawl.sample_count else 'no label is known to be random'}. {_SAMPLE_ADVICE}"
            )
        if not main.decisions.is_accepted.any():
            yield "No held-out PDF reached that cut-off."
        if non_random_count := labels.used - labels.random:
            yield (
                t"{non_random_count:,} of the {labels.used:,} labels were chosen, or are not known to have been drawn "
                t"at random, so the scores in the table may not carry over to the crawl."
            )
        if labels.in_scope < MIN_RELIABLE_POSITIVES:
            yield t"With only {labels.in_scope} labels in scope, the cut-off and these estimates are rough."
        for target, observed in (goal.recall, main.recall), (goal.precision, main.precision):
            if target and not observed.value >= target - TARGET_TOLERANCE:
                yield t"The held-out labels fall short of {goal}. More labels may help."
        baseline_f1 = main.build_baseline().decisions.compute_f1()
        if goal == CutoffTarget() and main.f1.low <= baseline_f1:
            yield t"It does not clearly beat accepting every PDF (F1 {baseline_f1:.2f}). Check the labels before use."

    def _build_score_table(self) -> pl.DataFrame:
        rows = [
            (method, validation.split, *map(str, validation.get_metrics().values()), validation.calibration_error)
            for method, validation in self._list_validations()
        ]
        return pl.DataFrame(rows, ["method", "split", "F1", "precision", "recall", "calibration error"], orient="row")

    def _plot_precision_recall(self) -> Figure:
        main, lines = self.validations[0], {}
        is_in_scope = main.decisions.is_in_scope
        for validation in self.validations:
            _, precisions, recalls = compute_precision_recall_curve(validation.probabilities, is_in_scope)
            lines[validation.split] = (recalls, precisions)
        lines["random order"] = (np.array([0.0, 1.0]), np.full(2, is_in_scope.mean()))
        points = {"the cut-off": (main.recall.value, main.precision.value)}
        return draw_line_chart(
            lines, x_label="Recall", y_label="Precision", points=points, x_limits=(0, 1.01), y_limits=(0, 1.02)
        )


def _format_percent(interval: Interval) -> str:
    return f"{interval.value:.0%} (between {interval.low:.0%} and {interval.high:.0%})"
