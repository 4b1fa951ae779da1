"""Decides whether a collection's new labels may replace those of its current version.

A likelihood-ratio test detects a sheet whose labels are independent of its PDFs, as when one column was sorted
separately. Then models are fitted on the old and on the new labels, and compared.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, logit

from archivesift.arrays import Mask, Scores
from archivesift.documents.evaluation.cross_validation import fit_calibrated
from archivesift.documents.evaluation.measures import Decisions
from archivesift.documents.features.examples import get_labels, read_examples
from archivesift.documents.models.base import DocumentClassifier
from archivesift.documents.models.methods import get_method
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.documents.search.policy_store import read_policy
from archivesift.documents.training.fits import add_features
from archivesift.documents.training.settings import ClassifierSettings
from archivesift.errors import TrainingDataError
from archivesift.messages import Message, Operation, RunOperation
from archivesift.runs.refresh import Comparison, PromotionVerdict, is_reserved
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader
from archivesift.store.registry import Model
from archivesift.store.workspace import Workspace

EXPECTED_SLOPE = 0.7
"""The assumed calibration slope of the current model on valid new labels. New sites lower it."""
MIN_LOG_LIKELIHOOD_RATIO = -2.5
"""A sheet is refused if its labels are over e ** 2.5, or 12, times likelier to be shuffled than valid."""


def evaluate_new_labels(workspace: Workspace, reader: Reader, current: Model) -> PromotionVerdict:
    settings, collection = ClassifierSettings.from_manifest(current.manifest), current.name
    unfitted = settings.build_classifier(read_policy(workspace, collection))
    remedy = RunOperation(Operation.TRAIN_CLASSIFIER, options={"collection": collection})
    advice = t"To adopt them regardless, {remedy}."
    new = read_examples(reader, collection)
    old = _read_training_examples(workspace, reader, current)  # Empty if their corpus was removed.
    if settings.is_positive_only(new) and len(old) and not settings.is_positive_only(old):
        rejection_reason = Message(t"The new labels of {collection} leave hardly any PDF out of scope. {advice}")
        return PromotionVerdict(collection, rejection_reason=rejection_reason)
    changed = _read_changed_labels(workspace, reader, current, old, new)
    for (source,), rows in changed.group_by("source", maintain_order=True):
        if compute_log_likelihood_ratio(rows["probability"].to_numpy(), get_labels(rows)) < MIN_LOG_LIKELIHOOD_RATIO:
            rejection_reason = Message(
                t"The {len(rows):,} new labels of {collection} from {source} do not follow what the current model "
                t"has learned. Check that the sheet's labels were not sorted apart from its PDFs. They may be right "
                t"if it lists only the model's mistakes. {advice}"
            )
            return PromotionVerdict(collection, rejection_reason=rejection_reason)
    if old.is_empty():
        return PromotionVerdict(collection)
    old, new = (add_features(workspace, unfitted, examples) for examples in (old, new))
    comparison = _compare_fits(settings, unfitted, old, new, collection)
    if comparison is None or not comparison.is_loss:
        return PromotionVerdict(collection, comparison)
    rejection_reason = Message(
        t"The new labels of {collection} lower {comparison.measure} from {comparison.current:.3f} to "
        t"{comparison.challenger:.3f}. Check them. {advice}"
    )
    return PromotionVerdict(collection, comparison, rejection_reason)


def compute_log_likelihood_ratio(probabilities: Scores, is_in_scope: Mask) -> float:
    """Return the log-likelihood ratio of `is_in_scope` following `probabilities` against being shuffled.

    Both hypotheses use the observed base rate. The result is near 0 if there are few labels, they are of one class, or
    `probabilities` are nearly constant.
    """
    base_rate = is_in_scope.mean()
    if base_rate in (0, 1):
        return 0.0
    log_odds = EXPECTED_SLOPE * logit(probabilities.clip(0.005, 0.995))
    expected = expit(log_odds + brentq(lambda shift: expit(log_odds + shift).mean() - base_rate, -30, 30))
    return float(np.log(np.where(is_in_scope, expected / base_rate, (1 - expected) / (1 - base_rate))).sum())


def _read_changed_labels(
    workspace: Workspace, reader: Reader, current: Model, old: pl.DataFrame, new: pl.DataFrame
) -> pl.DataFrame:
    """Return the added and reversed labels from sheets, each with its `source` and a `probability`.

    Review decisions are excluded, since each was made with its PDF displayed. A PDF that `current` was trained on gets
    its held-out probability. `new` must have no feature columns: `current` has its own policy and kind model.
    """
    sheets = reader.query(load_query("documents/sheet_labels"), collection=current.name)
    changed = new.join(old, on=["sha256", "in_scope"], how="anti").join(sheets, on="sha256")
    sql = load_query("documents/held_out_probabilities")
    held_out = reader.query(sql, collection=current.name, version=current.version)
    probabilities: Scores = np.empty(0)
    if len(changed):
        model = PublishedClassifier.from_model(current).model
        probabilities, _ = model.classify(add_features(workspace, model.classifier, changed))
    rows = changed.select("sha256", "in_scope", "source").with_columns(probability=pl.Series(probabilities))
    return rows.update(held_out, on="sha256").sort("source")


def _compare_fits(
    settings: ClassifierSettings, unfitted: DocumentClassifier, old: pl.DataFrame, new: pl.DataFrame, collection: str
) -> Comparison | None:
    """Fit on `old` and on `new`, both without the reserved clusters, and compare their F1 on those.

    Noise in the new labels lowers both scores and can mask a regression. So a regression on the unchanged labels is
    returned instead, if there is one. Return None if there are too few labels.
    """
    reserved = pl.concat(examples.filter(is_reserved(examples["cluster"])) for examples in (old, new))
    if not reserved["in_scope"].any():
        return None
    predictions, fold_count = [], get_method(settings.method).fold_count
    for examples in old, new:
        training = examples.filter(~is_reserved(examples["cluster"]))
        try:
            settings.require_min_labels(training, collection)
            model, _ = fit_calibrated(
                unfitted, training, settings.goal, fold_count=fold_count, seed=settings.options.seed
            )
            predictions.append(model.classify(reserved)[1])
        except TrainingDataError:  # Too few labels are unreserved.
            return None
    overall = _compare_predictions("F1", reserved, predictions, np.ones(len(reserved), dtype=bool))
    is_shared = reserved.select("sha256", "in_scope").is_duplicated().to_numpy()
    if overall.is_loss or not is_shared.any():
        return overall
    shared = _compare_predictions("F1 on the labels that did not change", reserved, predictions, is_shared)
    return shared if shared.is_loss else overall


def _read_training_examples(workspace: Workspace, reader: Reader, model: Model) -> pl.DataFrame:
    """Return the training set of `model` with current clusters, so that both fits reserve the same PDFs."""
    with workspace.open_reader(as_of=model.manifest["data"]["as_of"]) as snapshot:
        examples = read_examples(snapshot, model.name)
    sql = "select sha256, cluster from clusters semi join requested using (sha256)"
    return examples.update(reader.query(sql, requested=examples.select("sha256")), on="sha256")


def _compare_predictions(measure: str, reserved: pl.DataFrame, predictions: list[Mask], is_counted: Mask) -> Comparison:
    """Compare F1 on the rows in `is_counted`. A PDF's old and new labels share a total weight of 1."""
    rows = reserved.select("sha256", "cluster", "in_scope").filter(is_counted)
    row_weights = rows.select(1 / pl.len().over("sha256")).to_series().to_numpy()
    current, challenger = (Decisions(is_accepted[is_counted], get_labels(rows)) for is_accepted in predictions)
    paired = Comparison.from_paired_bootstrap(
        measure,
        current=lambda weights: current.compute_f1(weights * row_weights),
        challenger=lambda weights: challenger.compute_f1(weights * row_weights),
        groups=rows["cluster"].to_numpy(),
    )
    return replace(paired, row_count=rows["sha256"].n_unique())
