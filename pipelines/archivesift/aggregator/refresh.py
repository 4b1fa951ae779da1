"""The aggregator's step of a scheduled refresh. It shares its rate limits with a running server."""

import asyncio
import time
from dataclasses import dataclass

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.archive_selection import ArchiveSelector
from archivesift.aggregator.lookup.monitoring import ArchiveHealth, LiveRecall, read_health, read_recalls
from archivesift.aggregator.lookup.poller import LookupRequest, Poller, open_poller
from archivesift.aggregator.lookup.state import connect_state_database, get_state_path, read_last_config, save_config
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.errors import InputError
from archivesift.files.paths import path_exists
from archivesift.memento.client.rate_limiter import MIN_PRIORITY
from archivesift.messages import Message, Operation, QueryView, RunOperation
from archivesift.reports.report import Report
from archivesift.runs.refresh import Alert
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace

# For each archive and run. With a run every 15 minutes, the fraction adds 10% to yesterday's demand.
BASE_REPOLLS = 100
REPOLL_FRACTION = 0.001
MAX_REPOLL_SECONDS = 120


@dataclass(frozen=True)
class AggregatorRefresh:
    is_served: bool = False
    """Whether the aggregator has ever run in this workspace."""
    repoll_count: int = 0
    recall: LiveRecall | None = None
    alerts: tuple[Alert, ...] = ()
    is_list_unknown: bool = False
    """The stored configuration has no `source`, so no archive was queried."""

    @property
    def is_changed(self) -> bool:
        return bool(self.repoll_count or self.alerts)

    def build_report(self) -> Report:
        report = Report("Refresh of the aggregator")
        if not self.is_served:
            return report.add_text("The aggregator has not run in this workspace.")
        if self.is_list_unknown:
            report.add_text("No archive was asked. Start the server again, with its list of archives in a file.")
        report.add_text(f"{self.repoll_count:,} stale cache entries were polled again.")
        if self.recall:
            report.add_text(f"Live recall is {self.recall}, from {self.recall.explored_uris:,} explored URIs.")
        for alert in self.alerts:
            report.add_text(alert.message)
        return report


def refresh_aggregator(workspace: Workspace) -> AggregatorRefresh:
    """Re-poll stale cache entries, run health checks, flush the outbox, and return any alerts.

    It uses the server's last settings and rereads the archive list. If that fails, no archive is queried, since the
    operator may have removed one.
    """
    if not path_exists(get_state_path(workspace)):
        return AggregatorRefresh()
    with workspace.lock(Lock.AGGREGATOR_REFRESH):
        with connect_state_database(workspace) as connection:
            last_config = read_last_config(connection)
        repoll_count, alerts = asyncio.run(_poll_archives(workspace, last_config)) if last_config else (0, [])
        outbox.flush_attempts(workspace)
    if last_config is None:
        return AggregatorRefresh()
    if (recall := _read_live_recall(workspace, last_config)) and recall.is_below_expected:
        alerts.append(_build_recall_alert(recall, last_config.settings.name))
    return AggregatorRefresh(True, repoll_count, recall, tuple(alerts), is_list_unknown=last_config.source is None)


async def _poll_archives(workspace: Workspace, last_config: AggregatorConfig) -> tuple[int, list[Alert]]:
    if last_config.source is None:
        return 0, []
    try:
        config = AggregatorConfig.load(workspace, last_config.source, last_config.settings)
    except InputError as error:
        return 0, [Alert("archive-failing", "the list of archives", Message(t"No archive was asked. {error.message}"))]
    async with open_poller(workspace, config) as poller:
        save_config(poller.connection, config)
        deadline = time.monotonic() + MAX_REPOLL_SECONDS
        repoll_counts = await asyncio.gather(
            *(_repoll_stale_uris(poller, name, deadline) for name in poller.client.endpoints)
        )
        await poller.check_archives()
        healths = read_health(poller)
    alerts = [_build_failure_alert(health) for health in healths if health.is_failing]
    return sum(repoll_counts), alerts + [
        _build_throttling_alert(health) for health in healths if health.held_back_count
    ]


async def _repoll_stale_uris(poller: Poller, archive_id: str, deadline: float) -> int:
    """Re-poll sequentially at `MIN_PRIORITY`, so that clients come first. Return the number answered."""
    answered_count = 0
    limit = BASE_REPOLLS + int(REPOLL_FRACTION * poller.client.limiters[archive_id].read_usage().demand_yesterday)
    for uri_r, sampling_rate in poller.cache.list_stale_uris(archive_id, time.time(), limit=limit):
        if time.monotonic() > deadline or poller.read_health_check(archive_id).is_denying:
            break
        result = await poller.poll(LookupRequest(uri_r, archive_id, "repoll", MIN_PRIORITY, sampling_rate))
        if result.outcome == "held_back":
            break
        if result.entry is None:
            poller.cache.exclude_from_repolling(uri_r, archive_id)
        answered_count += result.entry is not None
        await poller.check_archive(archive_id)  # Due at once if a hit has just become a miss.
    return answered_count


def _read_live_recall(workspace: Workspace, last_config: AggregatorConfig) -> LiveRecall | None:
    selector = ArchiveSelector(workspace, last_config)
    selector.reload_router()  # A damaged router only logs a warning.
    return read_recalls(workspace, selector.matched).current if selector.matched else None


def _build_failure_alert(health: ArchiveHealth) -> Alert:
    message = Message(
        t"The archive {health.archive_id} {health.explanation}. "
        t'Check its address, or set "ignore": true for it in the list of archives.'
    )
    return Alert("archive-failing", health.archive_id, message)


def _build_throttling_alert(health: ArchiveHealth) -> Alert:
    message = Message(
        t"The archive {health.archive_id} {health.throttling_explanation}, so answers may lack its mementos. "
        t"{QueryView('throttled_lookups')}. Reduce the traffic, or agree on a higher limit with the archive."
    )
    return Alert("archive-throttled", health.archive_id, message)


def _build_recall_alert(recall: LiveRecall, name: str) -> Alert:
    message = Message(
        t"The live recall of {name} is {recall}, against {recall.expected:.3f} on its calibration data. "
        t"If a refresh does not restore it, {RunOperation(Operation.PROBE_ARCHIVES)} on a sample of current "
        t"URIs, or {RunOperation(Operation.TRAIN_ROUTER)} with a larger budget."
    )
    return Alert("recall-fell", name, message)
