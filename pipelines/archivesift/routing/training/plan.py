"""The data and settings of one training run, which every stage receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from archivesift.files.paths import path_exists
from archivesift.memento.archives import USER_LIST, ArchiveList
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.methods import get_method
from archivesift.routing.models.base import Router
from archivesift.routing.options import RouterSettings, TrainRouterOptions
from archivesift.routing.prediction.served_archives import read_served_archives
from archivesift.routing.training.data import Snapshot, Sources
from archivesift.routing.training.settings import resolve_archive_ids
from archivesift.runs.stage_results import StageResults
from archivesift.store.checkpoints import Checkpoints, compute_key
from archivesift.store.registry import Model, Registry
from archivesift.store.workspace import Workspace

DUMP_TABLES = frozenset({"dump_polls", "dump_answers"})
LOOKUP_TABLES = DUMP_TABLES | {"dump_uris", "attempts"}


@dataclass(frozen=True)
class RouterPlan:
    name: str
    settings: RouterSettings
    sources: Sources
    as_of: datetime
    """The stages read the lookups as of this time, and ignore later loads."""
    key: str
    """The checkpoint key. It depends only on the data and settings, so a later run can resume."""

    def get_checkpoints(self, workspace: Workspace) -> Checkpoints:
        return Checkpoints.from_key(workspace, self.key)

    def get_results(self, workspace: Workspace) -> StageResults:
        """Return the results of this plan's finished stages."""
        router_class = get_method(self.settings.method).import_router_class()
        return StageResults(self.get_checkpoints(workspace), {Router: router_class})

    def load_snapshot(self, workspace: Workspace) -> Snapshot:
        """Return the lookups. The first call reads them and saves a checkpoint."""

        def read_lookups() -> _Lookups:
            with workspace.open_reader(as_of=self.as_of) as reader:
                return _Lookups(Snapshot.read(reader, self.sources).by_dataset)

        lookups = self.get_results(workspace).load_or_run(_Lookups, read_lookups)
        return Snapshot(self.sources, lookups.by_dataset, self.as_of)


@dataclass(frozen=True)
class _Lookups:
    by_dataset: Mapping[str, Outcomes]


def plan_training(workspace: Workspace, options: TrainRouterOptions) -> RouterPlan:
    """Return the plan for `options` on the current data. Writes nothing."""
    settings = resolve_archive_ids(options.settings, ArchiveList.load(workspace.root))
    sources = Sources(tuple(dict.fromkeys(options.train)), options.calibrate)
    return build_plan(workspace, options.name, settings, sources)


def build_plan(workspace: Workspace, name: str, settings: RouterSettings, sources: Sources) -> RouterPlan:
    Registry(workspace).check_name(name, kind="router")
    key = compute_key("router", name, repr(settings), repr(sources), *get_input_versions(workspace, sources.datasets))
    return RouterPlan(name, settings, sources, workspace.get_latest_load_time(), key)


def get_input_versions(workspace: Workspace, datasets: Sequence[str]) -> list[object]:
    """Return the versions of all inputs that affect a result on `datasets`, for a checkpoint key."""
    lookups = [workspace.get_table_version(LOOKUP_TABLES, dataset=[dataset]) for dataset in datasets]
    others = workspace.get_table_version(["response_times", "denials"])
    list_path = workspace.root / USER_LIST
    return [lookups, others, read_served_archives(workspace), path_exists(list_path) and list_path.read_bytes()]


def resolve_sources(workspace: Workspace, model: Model | None, datasets: Sequence[str]) -> Sources | None:
    """Return the datasets of `model` with `datasets` added, without the empty ones."""
    old = Sources.from_manifest(model.manifest) if model else None
    names = dict.fromkeys([*(old.datasets if old else ()), *datasets])
    tables = DUMP_TABLES | {"dump_uris"}
    present = [name for name in names if workspace.get_table_version(tables, dataset=[name]).row_count]
    if old and (train := tuple(dataset for dataset in old.train if dataset in present)):
        calibrate = old.calibrate if old.calibrate in present else None
        return Sources(train, calibrate, tuple(d for d in present if d not in (*train, calibrate)))
    return Sources(tuple(present)) if present else None
