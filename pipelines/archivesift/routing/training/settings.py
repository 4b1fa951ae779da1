"""Applies `RouterSettings` to a workspace's archives."""

import logging
from dataclasses import replace

from archivesift.errors import InputError
from archivesift.memento.archives import ArchiveList
from archivesift.messages import Message, UnsetOption
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.models.policy import Planner
from archivesift.routing.options import DEFAULT_ALWAYS, RouterSettings
from archivesift.routing.prediction.served_archives import read_served_archives
from archivesift.serialization import deserialize
from archivesift.store.registry import Model
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

# The minimum cost, so that a very fast archive is not asked for every URI.
MIN_COST_SECONDS = 0.1


def read_settings(model: Model) -> RouterSettings:
    """Return the settings that `model` was trained with."""
    return deserialize(RouterSettings, model.manifest["settings"])


def resolve_archive_ids(settings: RouterSettings, archive_list: ArchiveList) -> RouterSettings:
    """Return `settings` with the ids of `archive_list` for archives named by host or in another case."""
    always = map(archive_list.resolve_name, " ".join(settings.always).replace(",", " ").split())
    return replace(
        settings,
        always=tuple(archive for archive in always if archive != "none"),
        costs={archive_list.resolve_name(name): cost for name, cost in settings.costs.items()},
        limits={archive_list.resolve_name(name): limit for name, limit in settings.limits.items()},
    )


def check_archive_ids(settings: RouterSettings, archives: tuple[str, ...]) -> None:
    """Raise `InputError` if a rule of `settings` names an archive that is not in `archives`."""
    missing_ids = {*settings.always, *settings.costs, *settings.limits} - set(archives)
    if unknown_ids := ", ".join(sorted(missing_ids - set(DEFAULT_ALWAYS))):
        raise InputError(t"The data has no archive called {unknown_ids}. Choose from {', '.join(archives)}.")
    if missing_ids:
        log.warning(Message(t"The data has no answers from ia, so this router cannot ask it."))


def build_planner(workspace: Workspace, settings: RouterSettings, archives: tuple[str, ...]) -> Planner:
    """Return the goal and rules of `settings` over `archives`.

    Unless `settings.all_archives` is set, the planner covers only what the workspace's aggregator serves.
    A served list that has none of the allowed archives belongs to other data, and is ignored.
    """
    archive_list = ArchiveList.load(workspace.root)
    allowed = [archive for archive in archives if not settings.native_only or archive_list.is_native(archive)]
    if not allowed:
        raise InputError(
            t"None of {', '.join(archives)} is known to speak Memento natively. "
            t"{UnsetOption('native_only')}, or list them in the workspace's archives.csv."
        )
    served = () if settings.all_archives else read_served_archives(workspace) or ()
    unserved = tuple(archive for archive in allowed if archive not in served)
    time_costs = compute_time_costs(ResponseTimes.read(workspace), archives) if settings.cost_by_time else {}
    return Planner(
        archives,
        always=settings.always,
        excluded=tuple(archive for archive in archives if archive not in allowed),
        costs={**time_costs, **settings.costs},
        limits=dict(settings.limits),
        budget=settings.budget,
        recall=settings.recall,
        unserved=unserved if len(unserved) < len(allowed) else (),
    )


def compute_time_costs(times: ResponseTimes, archives: tuple[str, ...]) -> dict[str, float]:
    """Return the mean response time in seconds of each of `archives`, and at least `MIN_COST_SECONDS`."""
    return dict(zip(archives, times.compute_mean_seconds(archives).clip(MIN_COST_SECONDS).tolist(), strict=True))
