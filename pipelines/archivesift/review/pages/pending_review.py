"""The queue of PDFs that need a review before deposit, and the release of a group after a random sample."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from archivesift.deposit.export.group_release import read_open_samples, release_group
from archivesift.deposit.export.options import WAIT_GROUPS, PlanOptions, ReleaseOptions, WaitGroup
from archivesift.deposit.export.plan import ExportPlan
from archivesift.documents.labels.decisions import WHOLE_CORPUS
from archivesift.documents.labels.journal import Choice
from archivesift.review.collection.collection_state import CollectionState
from archivesift.review.pages.common import (
    CollectionDependency,
    FormFlag,
    Reviewer,
    ServiceDependency,
    build_decision_context,
    get_collection_url,
    redirect,
    render_template,
)
from archivesift.review.pages.document import render_document
from archivesift.review.pages.export import ExportChoices

router = APIRouter(prefix="/collections/{collection}")


@router.get("/waiting")
def show_next_pending(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    reviewer: Reviewer,
    choices: Annotated[ExportChoices, Query()],
) -> Response:
    """Use a stale plan, since rebuilding it per decision is slow. Refresh it when its queue is empty."""
    cache = service.export_plans
    plan = cache.get_plan(state.collection, choices.options, allow_stale=True)
    if plan and not _filter_undecided(state, _list_pending(plan)):
        plan = cache.get_plan(state.collection, choices.options)
    if plan is None or not (queue := _filter_undecided(state, _list_pending(plan))):
        pending = plan.evidence["sha256"].unique().to_list() if plan else []
        external_count = sum(sha256 not in state.decisions.rows for sha256 in pending)
        context = build_decision_context(request, state, reviewer) | {"external_count": external_count}
        return render_template(request, "no_pending.html", plan=plan, choices=choices, **context)
    evidence = plan.evidence.filter(sha256=queue[0]).to_dicts()
    extra_context = {"evidence": evidence, "pending_count": len(queue), "choices": choices, "is_sample": False}
    return render_document(request, state, reviewer, queue[0], template="pending.html", **extra_context)


@router.get("/groups")
def show_groups(
    request: Request, service: ServiceDependency, state: CollectionDependency, reviewer: Reviewer
) -> Response:
    return render_template(
        request,
        "groups.html",
        plan=service.export_plans.get_plan(state.collection, PlanOptions()),
        samples=read_open_samples(service.workspace, state.collection),
        group_labels=WAIT_GROUPS,
        **build_decision_context(request, state, reviewer),
    )


@router.post("/groups/{group}")
def sample_or_release(
    service: ServiceDependency,
    state: CollectionDependency,
    reviewer: Reviewer,
    group: WaitGroup,
    redraw: FormFlag = False,
    confirm: FormFlag = False,
) -> Response:
    options = ReleaseOptions(collection=state.collection, group=group, redraw=redraw, confirm=confirm)
    release_group(service.workspace, options, by=reviewer)
    return redirect(get_collection_url(state.collection) + ("/export" if confirm else f"/groups/{group}"))


@router.get("/groups/{group}")
def show_next_sampled(
    request: Request, service: ServiceDependency, state: CollectionDependency, reviewer: Reviewer, group: WaitGroup
) -> Response:
    sample = read_open_samples(service.workspace, state.collection).get(group)
    if not (queue := _filter_undecided(state, sample.undecided_sha256s if sample else [])):
        return show_groups(request, service, state, reviewer)
    plan = service.export_plans.get_plan(state.collection, PlanOptions(), allow_stale=True)
    evidence = plan.evidence.filter(sha256=queue[0]).to_dicts() if plan else []
    context = {"evidence": evidence, "pending_count": len(queue), "choices": ExportChoices(), "is_sample": True}
    return render_document(request, state, reviewer, queue[0], template="pending.html", **context)


def _list_pending(plan: ExportPlan) -> list[str]:
    """Return the hashes in `plan` that await review, first those that belong to no releasable group."""
    rows = plan.evidence.sort("wait_group", "sha256", nulls_last=False)
    return rows["sha256"].unique(maintain_order=True).to_list()


def _filter_undecided(state: CollectionState, sha256s: Iterable[str]) -> list[str]:
    """Return the undecided `sha256s`, with the skipped ones last."""
    skipped_at = {}
    for sha256 in sha256s:
        current = state.decisions.get_current(sha256)
        is_decided = current and current.is_label and not current.source.startswith(WHOLE_CORPUS)
        if sha256 in state.decisions.rows and sha256 not in state.holds.active and not is_decided:
            skips = (decision for decision in state.decisions.get_history(sha256) if decision.verdict is Choice.SKIP)
            skipped_at[sha256] = max((decision.decided_at.isoformat() for decision in skips), default="")
    return sorted(skipped_at, key=skipped_at.__getitem__)
