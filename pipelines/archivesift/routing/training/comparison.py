"""The promotion guard: the stage that decides whether new lookups may replace the current version's.

It rejects outcomes that are independent of their URIs. Otherwise it fits a router on the old and on the new data, both
without a reserved fifth of the domains, and rejects a significant loss of recall on that fifth.
"""

import math
from dataclasses import replace

import numpy as np

from archivesift.arrays import Floats, Mask
from archivesift.errors import InputError, TrainingDataError
from archivesift.intervals import Statistic
from archivesift.messages import Operation, RunOperation
from archivesift.routing.features.outcomes import Outcomes, compute_recency_weights
from archivesift.routing.models.base import Router
from archivesift.routing.models.policy import Planner
from archivesift.routing.options import RouterSettings
from archivesift.routing.prediction.published import PublishedRouter, load_router
from archivesift.routing.prediction.served_archives import read_served_archives
from archivesift.routing.training.data import Snapshot
from archivesift.routing.training.drift import detect_drift
from archivesift.routing.training.permutation_test import detect_label_noise
from archivesift.routing.training.plan import RouterPlan, resolve_sources
from archivesift.routing.training.refusals import record_refusal
from archivesift.routing.training.settings import build_planner, read_settings
from archivesift.routing.training.train import fit_router
from archivesift.runs.refresh import Comparison, PromotionVerdict, is_reserved
from archivesift.store.registry import Model
from archivesift.store.workspace import Workspace

# Allows for the variance between fits, which an interval over the reserved rows omits.
MAX_RECALL_LOSS = 0.01


def compare_routers(workspace: Workspace, plan: RouterPlan) -> PromotionVerdict:
    """Return the verdict on `plan` with drift alerts, and record a refusal."""
    current = load_router(workspace, plan.name)
    old, new = _read_snapshot(workspace, current.model), plan.load_snapshot(workspace)
    verdict = check_new_data(workspace, current, old, new)
    is_served = read_served_archives(workspace) is not None
    alerts = tuple(detect_drift(current, old.merge_all(), new.merge_all(), is_served=is_served)) if old else ()
    if verdict.rejection_reason is None:
        return replace(verdict, alerts=alerts)
    record_refusal(workspace, current.model, plan)
    plan.get_checkpoints(workspace).clear()
    rejection_reason = (
        t"{verdict.rejection_reason} Look at what was last loaded into {', '.join(plan.sources.datasets)}. "
        t"To drop a bad dataset, {RunOperation(Operation.REMOVE)}. "
        t"To adopt the data, {RunOperation(Operation.TRAIN_ROUTER)}."
    )
    return replace(verdict, rejection_reason=rejection_reason, alerts=alerts)


def check_new_data(
    workspace: Workspace, current: PublishedRouter, old: Snapshot | None, new: Snapshot
) -> PromotionVerdict:
    """Test each dataset of `new` for noise separately, so valid ones cannot mask it. Then compare recall."""
    for name, later in new.by_dataset.items():
        earlier = old.by_dataset.get(name) if old else None
        added = select_changed(earlier, later) if earlier else later
        if rejection_reason := detect_label_noise(current, added):
            return PromotionVerdict(current.name, rejection_reason=rejection_reason)
    comparison = compare_recall(workspace, current, old, new) if old else None
    if comparison and comparison.gain.high < -MAX_RECALL_LOSS:
        figures = f"from {comparison.current:.3f} to {comparison.challenger:.3f}"
        return PromotionVerdict(current.name, comparison, f"The new data lowers {comparison.measure} {figures}.")
    return PromotionVerdict(current.name, comparison)


def compare_recall(workspace: Workspace, current: PublishedRouter, old: Snapshot, new: Snapshot) -> Comparison | None:
    """Return None if the unreserved data is too small to fit, or the reserved data has no hit.

    Only the served archives that both fits have learned are compared, since the others are always asked.
    """
    settings = read_settings(current.model)
    try:
        routers = [fit_without_reserved(snapshot, settings) for snapshot in (old, new)]
    except TrainingDataError:
        return None
    archives = tuple(archive for archive in routers[0].archives if archive in routers[1].archives)
    earlier, later = (_select_reserved(snapshot.merge_all()).select_archives(archives) for snapshot in (old, new))
    rows = earlier.concatenate(select_changed(earlier, later))
    if not rows.is_held.any():
        return None
    planner = build_planner(workspace, settings, archives)
    requests, hits = _choose_budget(current, planner), rows.hits * compute_recency_weights(rows) * planner.is_served
    if not hits.any():
        return None
    current_ask, challenger_ask = (planner.allocate_budget(_predict(router, rows), requests) for router in routers)
    return Comparison.from_paired_bootstrap(
        f"recall at {requests:.3g} requests per URI",
        current=_make_recall_statistic(current_ask, hits),
        challenger=_make_recall_statistic(challenger_ask, hits),
        groups=rows.index_domains(),
        seed=settings.seed,
    )


def select_changed(earlier: Outcomes, later: Outcomes) -> Outcomes:
    """Return the URIs of `later` that are new, were polled again, or have other hits."""
    indexed = earlier.uris.select("uri_r", "polled_at").with_row_index()
    matches = later.uris.with_row_index("row").join(indexed, on=["uri_r", "polled_at"], nulls_equal=True)
    rows = matches["row"].to_numpy()
    before = earlier.select_archives(later.archives).is_held[matches["index"].to_numpy()]
    is_changed = np.ones(len(later), np.bool_)
    is_changed[rows] = (later.is_held[rows] != before).any(axis=1)
    return later.take(is_changed)


def _read_snapshot(workspace: Workspace, model: Model) -> Snapshot | None:
    """Return the training data of `model`, without datasets that have been removed."""
    with workspace.open_reader(as_of=model.manifest["data"]["as_of"]) as reader:
        try:
            return Snapshot.read(reader, sources) if (sources := resolve_sources(workspace, model, ())) else None
        except InputError:
            return None


def _select_reserved(outcomes: Outcomes, *, is_selected: bool = True) -> Outcomes:
    return outcomes.take(is_reserved(outcomes.uris["domain"].fill_null("").to_list()) == is_selected)


def fit_without_reserved(snapshot: Snapshot, settings: RouterSettings) -> Router:
    unreserved = {
        dataset: _select_reserved(outcomes, is_selected=False) for dataset, outcomes in snapshot.by_dataset.items()
    }
    return fit_router(*replace(snapshot, by_dataset=unreserved).split(seed=settings.seed), settings).router


def _predict(router: Router, rows: Outcomes) -> Floats:
    return router.predict(rows.uris["uri_r"])[:, list(map(router.archives.index, rows.archives))]


def _choose_budget(current: PublishedRouter, planner: Planner) -> float:
    """Return the requests per URI of `current`, clipped away from the extremes where all routers tie."""
    min_requests, max_requests = int(planner.is_always.sum()), int(planner.is_allowed.sum())
    mean_requests = current.policy.ask(current.calibration.probabilities).sum(axis=1).mean()
    return float(min(max(mean_requests, min_requests + 0.25), (min_requests + max_requests) / 2))


def _make_recall_statistic(ask: Mask, hits: Floats) -> Statistic:
    numerators, denominators = (ask * hits).sum(axis=1), hits.sum(axis=1)
    return lambda draws: float((draws * numerators).sum() / ((draws * denominators).sum() or math.nan))
