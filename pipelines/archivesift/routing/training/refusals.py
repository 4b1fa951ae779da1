"""Records the data that a comparison refused, so that later refreshes skip it."""

from typing import Any

from archivesift.routing.training.plan import RouterPlan
from archivesift.store.registry import Model
from archivesift.store.workspace import Workspace


def record_refusal(workspace: Workspace, current: Model, plan: RouterPlan) -> None:
    """Record that the data of `plan` may not replace that of `current`."""
    with workspace.open_batch(_get_refusal_scope(current), replace=True) as batch:
        batch.note = {"datasets": plan.sources.datasets, "as_of": plan.as_of.isoformat()}


def read_refusals(workspace: Workspace, current: Model) -> list[dict[str, Any]]:
    """Return the `datasets` and `as_of` that were refused while `current` was current."""
    return workspace.list_notes(_get_refusal_scope(current))


def _get_refusal_scope(model: Model) -> dict[str, str]:
    return {"model": model.name, "version": str(model.version), "notes": "refused data"}
