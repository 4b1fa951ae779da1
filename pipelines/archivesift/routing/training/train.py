"""The stages that train a router: check, build features, fit, calibrate, evaluate, publish.

Each stage saves its result as a checkpoint, for the later stages and for retries.
"""

import io
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from archivesift.arrays import logit
from archivesift.memento.archives import ArchiveList
from archivesift.messages import Message, QueryView
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.routing.evaluation.baselines import compute_hit_rates
from archivesift.routing.evaluation.report import format_list
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.features.answers import read_answers
from archivesift.routing.features.build import build_uri_features, read_uri_features
from archivesift.routing.features.outcomes import Outcomes, compute_training_weights
from archivesift.routing.features.uri_features import split_uris
from archivesift.routing.methods import get_method
from archivesift.routing.models.base import FitFunction, FitOptions, FittedRouter
from archivesift.routing.models.calibration import Calibrator
from archivesift.routing.models.policy import Planner
from archivesift.routing.options import RouterSettings, TrainRouterOptions
from archivesift.routing.prediction.published import SEEN_KEYS_FILE, CalibratedRouter, CalibrationSample
from archivesift.routing.training.assessment import CalibrationResult, TrainingSummary, build_router_card
from archivesift.routing.training.card import RouterCard
from archivesift.routing.training.data import DataWarnings
from archivesift.routing.training.learners.second_round import fit_second_round, select_first_archives
from archivesift.routing.training.plan import RouterPlan, plan_training
from archivesift.routing.training.settings import build_planner, check_archive_ids
from archivesift.runs.stages import Summary, TrainingStages
from archivesift.serialization import serialize
from archivesift.store.registry import Registry, pack_state
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

MAX_STORED_CALIBRATION_URIS = 50_000


@dataclass(frozen=True, eq=False)
class FitResult:
    """The result of the fit stage. `key_hashes` are those of the training and calibration URIs."""

    fitted: FittedRouter
    calibration: Outcomes
    summary: TrainingSummary
    manifest_data: dict[str, Any]
    key_hashes: np.ndarray


def train_router(workspace: Workspace, options: TrainRouterOptions) -> RouterCard:
    """Publish a router and make it current. Without `options.calibrate`, some domains are held out."""
    return STAGES.train(workspace, plan_training(workspace, options))


def fit_router(train: Outcomes, calibration: Outcomes, settings: RouterSettings) -> FittedRouter:
    """Fit and calibrate in memory, for a comparison or a study."""
    return _calibrate_probabilities(_fit(train, calibration, settings, split_uris), calibration, settings)


def check_data(workspace: Workspace, plan: RouterPlan) -> Summary:
    """Read the lookups, and run the data checks on them."""
    snapshot = plan.load_snapshot(workspace)
    snapshot.check(workspace)
    check_archive_ids(plan.settings, snapshot.archives)
    sizes = pl.DataFrame(
        {"Dataset": name, "URIs": counts["uris"], "Answers": counts["outcomes"], "Holdings": counts["hits"]}
        for name, counts in snapshot.to_manifest_data()["datasets"].items()
    )
    return Summary(Report(f"Data for {plan.name}").add_text("Every data check passed.").add_table(sizes))


def build_features(workspace: Workspace, plan: RouterPlan) -> Summary:
    """Compute the features of new URIs, and store them in `uri_features`."""
    built_count = build_uri_features(workspace, plan.sources.datasets)
    return Summary(
        Report(f"Features for {plan.name}").add_text(
            t"This run built the features of {built_count:,} URIs. For those of every URI of "
            t"{format_list(plan.sources.datasets)}, {QueryView('uri_features')}."
        )
    )


def fit_model(workspace: Workspace, plan: RouterPlan) -> Summary:
    """Fit the router on the stored features."""

    def fit() -> FitResult:
        snapshot = plan.load_snapshot(workspace)
        train, calibration = snapshot.split(seed=plan.settings.seed)
        build_planner(workspace, plan.settings, train.archives)  # Rules that allow no archive fail early.
        read_features = partial(read_uri_features, workspace, plan.sources.datasets)
        fitted = _fit(train, calibration, plan.settings, read_features)
        summary = TrainingSummary(
            name=train.name,
            uri_count=len(train),
            hit_counts=train.is_held.sum(axis=0).tolist(),
            unlearned=sorted(set(snapshot.archives) - set(train.archives)),
            warnings=DataWarnings.from_outcomes(train, calibration),
        )
        key_hashes = np.union1d(train.hash_keys(), calibration.hash_keys())
        return FitResult(fitted, calibration, summary, snapshot.to_manifest_data(), key_hashes)

    summary = plan.get_results(workspace).load_or_run(FitResult, fit).summary
    return Summary(Report(f"Fit for {plan.name}").add_text(summary.describe(plan.settings.method)))


def calibrate_model(workspace: Workspace, plan: RouterPlan) -> Summary:
    """Turn scores into probabilities, fit the second round, and set the cut-off for the goal."""
    results = plan.get_results(workspace)
    calibrated = results.load_or_run(CalibrationResult, lambda: _calibrate(workspace, plan, results.load(FitResult)))
    return Summary(calibrated.build_report(f"Calibration for {plan.name}", plan.settings))


def evaluate_model(workspace: Workspace, plan: RouterPlan) -> Summary:
    """Simulate the router's recall and cost on the calibration data."""
    results = plan.get_results(workspace)

    def simulate() -> RouterCard:
        summary, calibrated = results.load(FitResult).summary, results.load(CalibrationResult)
        times, archive_list = ResponseTimes.read(workspace), ArchiveList.load(workspace.root)
        with track_progress("Simulating the cost"):
            return build_router_card(
                plan.name, plan.settings, summary, calibrated, times=times, archive_list=archive_list
            )

    card = results.load_or_run(RouterCard, simulate)
    return Summary(card.build_evaluation_report(f"Simulated cost of {plan.name}"))


def publish_model(workspace: Workspace, plan: RouterPlan, *, promote: bool) -> RouterCard:
    """Store the router as the next version, with its card."""
    results, settings = plan.get_results(workspace), plan.settings
    fit, stored, card = results.load(FitResult), results.load(CalibrationResult).stored, results.load(RouterCard)
    np.save(seen_keys := io.BytesIO(), fit.key_hashes, allow_pickle=False)
    for warning in card.warnings:
        log.warning(Message(warning))
    with track_progress("Writing the model card"):
        model = Registry(workspace).publish(
            plan.name,
            kind="router",
            method=settings.method,
            files=pack_state(serialize(stored)) | {SEEN_KEYS_FILE: seen_keys.getvalue()},
            data=fit.manifest_data,
            settings=serialize(settings),
            seed=settings.seed,
            scores=card.to_frame(),
            card=card.build_report(),
            promote=promote,
        )
    results.checkpoints.clear()
    return replace(card, version=model.version, card_path=model.directory / "card.html")


STAGES = TrainingStages(check_data, build_features, fit_model, calibrate_model, evaluate_model, publish_model)


def _fit(
    train: Outcomes, calibration: Outcomes, settings: RouterSettings, read_features: Callable[[pl.Series], pl.DataFrame]
) -> FittedRouter:
    fit: FitFunction = get_method(settings.method).import_fit_function()
    # The dense products are small, and extra BLAS threads only add contention.
    with threadpool_limits(1, user_api="blas"):
        return fit(train, calibration, FitOptions(settings.seed, settings.tpr, settings.always, read_features))


def _calibrate_probabilities(fitted: FittedRouter, calibration: Outcomes, settings: RouterSettings) -> FittedRouter:
    """Scale `fitted` to `calibration`. A router without a `calibrator` field raises `TypeError`."""
    if get_method(settings.method).is_calibrated_by_fit:
        return fitted
    log_odds = logit(fitted.calibration_probabilities.clip(max=1 - 1e-15))
    with threadpool_limits(1, user_api="blas"):
        calibrator = Calibrator.fit(log_odds, calibration.is_held, compute_training_weights(calibration))
    return FittedRouter(replace(fitted.router, calibrator=calibrator), calibrator(log_odds))  # type: ignore[type-var]


def _calibrate(workspace: Workspace, plan: RouterPlan, fit: FitResult) -> CalibrationResult:
    calibration, settings = fit.calibration, plan.settings
    order = np.random.default_rng(settings.seed).permutation(len(calibration))
    rows = np.sort(order[:MAX_STORED_CALIBRATION_URIS])
    fitted = _calibrate_probabilities(fit.fitted, calibration, settings)
    sample, probabilities = calibration.take(rows), fitted.calibration_probabilities[rows]
    planner = _build_fitted_planner(workspace, settings, fitted, sample)
    first = select_first_archives(sample, planner)
    with workspace.open_reader(as_of=plan.as_of) as reader:
        answers = read_answers(reader, plan.sources.datasets, sample, first)
    with threadpool_limits(1, user_api="blas"):
        second_round, posteriors = fit_second_round(sample, probabilities, answers, first, seed=settings.seed)
    rates = compute_hit_rates(calibration.is_held, calibration.is_known)
    stored = CalibratedRouter(
        method=settings.method,
        router=fitted.router,
        planner=planner,
        policy=planner.fit_policy(probabilities, sample.hits),
        calibration=CalibrationSample(probabilities, sample.hits, rates, posteriors),
        second_round=second_round,
    )
    return CalibrationResult(stored, sample)


def _build_fitted_planner(
    workspace: Workspace, settings: RouterSettings, fitted: FittedRouter, sample: Outcomes
) -> Planner:
    planner = build_planner(workspace, settings, sample.archives)
    if not sample.is_held[:, planner.is_served].any():  # No recall could be set for the served archives.
        planner = replace(planner, unserved=())
    if fitted.thresholds is not None and settings.budget is None and settings.recall is None:
        planner = replace(planner, thresholds=tuple(fitted.thresholds.tolist()))
    return planner
