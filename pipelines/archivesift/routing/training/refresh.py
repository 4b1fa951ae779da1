"""The scheduled refresh of a router: detects new data, and retrains on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from archivesift.clock import utc_now
from archivesift.messages import MessageLike
from archivesift.routing.options import RouterSettings
from archivesift.routing.training.card import RouterCard
from archivesift.routing.training.data import Sources
from archivesift.routing.training.plan import DUMP_TABLES, RouterPlan, build_plan, resolve_sources
from archivesift.routing.training.refusals import read_refusals
from archivesift.routing.training.settings import read_settings
from archivesift.runs.refresh import Changes, PromotionVerdict, Refresh, get_baseline_versions, refresh_model
from archivesift.runs.stages import StageRunner, TrainingStages, run_stage_inline
from archivesift.store.definitions import load_query
from archivesift.store.registry import Model, Registry
from archivesift.store.workspace import Workspace

# A new dump triggers training at once. Traffic does so after this growth in URIs, or after this delay.
MIN_GROWTH_FRACTION = 0.02
MAX_TRAFFIC_DELAY = timedelta(days=1)
# With fewer hits, asking every archive is better than routing.
MIN_HITS_OF_FIRST_TRAFFIC = 100


@dataclass(frozen=True)
class _DataVersion:
    """Datasets and their timestamp, which were trained on or refused."""

    datasets: frozenset[str]
    as_of: datetime


def refresh_router(
    workspace: Workspace, *, datasets: Sequence[str] = (), name: str = "router", run: StageRunner = run_stage_inline
) -> Refresh:
    """Learn from the current version's datasets and from `datasets`, with the current version's settings."""

    def find_changes(workspace: Workspace, name: str) -> Changes[RouterPlan]:
        """Look for lookups that the current version has not learned."""
        return _find_changes(workspace, name, datasets)

    return refresh_model(
        workspace, name, find_changes=find_changes, compare=compare_models, load_stages=_import_stages, run=run
    )


def compare_models(workspace: Workspace, plan: RouterPlan) -> PromotionVerdict:
    """Judge the new lookups, and compare a router on them with one on the current version's data."""
    from archivesift.routing.training.comparison import compare_routers

    return compare_routers(workspace, plan)


def _import_stages() -> TrainingStages[RouterPlan, RouterCard]:
    # Imported lazily, so that a run without new data does not load the learning libraries.
    from archivesift.routing.training.train import STAGES

    return STAGES


def _find_changes(workspace: Workspace, name: str, datasets: Sequence[str]) -> Changes[RouterPlan]:
    registry = Registry(workspace)
    has_version = registry.check_name(name, kind="router").current is not None
    model = registry.get(name, kind="router") if has_version else None
    sources = resolve_sources(workspace, model, datasets)
    if sources is None or (model and _is_up_to_date(workspace, model, sources)):
        return Changes(name)
    if model is None and (skip_reason := _check_first_traffic(workspace, sources)):
        return Changes(name, skip_reason=skip_reason)
    settings = read_settings(model) if model else RouterSettings()
    return Changes(name, build_plan(workspace, name, settings, sources))


def _check_first_traffic(workspace: Workspace, sources: Sources) -> MessageLike:
    if workspace.get_table_version(DUMP_TABLES, dataset=sources.datasets).row_count:
        return ""
    query = "select count(*) from holdings where list_contains($datasets, dataset)"
    hits = workspace.query(query, datasets=list(sources.datasets)).item()
    if hits >= MIN_HITS_OF_FIRST_TRAFFIC:
        return ""
    return t"The traffic has {hits} hits, and a first router needs {MIN_HITS_OF_FIRST_TRAFFIC}."


def _is_up_to_date(workspace: Workspace, model: Model, sources: Sources) -> bool:
    versions = _list_data_versions(workspace, model)
    since = max((version.as_of for version in versions if version.datasets == set(sources.datasets)), default=None)
    if since is None:
        return False
    if workspace.get_table_version(DUMP_TABLES, dataset=sources.datasets).loaded_at > since:
        return False
    query = load_query("routing/traffic_since")
    new_uris = workspace.query(query, datasets=list(sources.datasets), since=since).item()
    trained_uris = sum(sizes["uris"] for sizes in model.manifest["data"]["datasets"].values())
    return not new_uris or (new_uris < MIN_GROWTH_FRACTION * trained_uris and utc_now() - since < MAX_TRAFFIC_DELAY)


def _list_data_versions(workspace: Workspace, current: Model) -> list[_DataVersion]:
    notes = read_refusals(workspace, current)
    notes += [
        {"datasets": Sources.from_manifest(model.manifest).datasets, "as_of": model.manifest["data"]["as_of"]}
        for model in get_baseline_versions(workspace, current)
    ]
    return [_DataVersion(frozenset(note["datasets"]), datetime.fromisoformat(note["as_of"])) for note in notes]
