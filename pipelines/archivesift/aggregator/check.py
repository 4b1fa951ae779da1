"""Asks each listed archive for a URI that it is known to hold, and reports which entries to disable."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from archivesift.aggregator.lookup.batch_workers import read_server_settings
from archivesift.aggregator.lookup.poller import Poller, open_poller
from archivesift.aggregator.options import CheckArchivesOptions
from archivesift.aggregator.settings import PUBLIC_ARCHIVES, AggregatorConfig, warn_if_anonymous
from archivesift.memento.archives import ArchiveList, Endpoint
from archivesift.memento.client.failures import HELD_BACK_REASONS, FailureReason
from archivesift.memento.client.rate_limiter import FAILURES_BEFORE_BACKOFF
from archivesift.memento.endpoints import read_endpoints
from archivesift.messages import Rerun
from archivesift.reports.report import Report
from archivesift.store.workspace import Workspace

Verdict = Literal["ok", "disable", "retry", "no_known_uri", "ignored"]

_TRANSIENT_REASONS = HELD_BACK_REASONS | {FailureReason.TOO_MANY_REQUESTS}


@dataclass(frozen=True)
class ArchiveCheck:
    listed_id: str
    verdict: Verdict
    response: str = ""
    seconds: float | None = None


@dataclass(frozen=True)
class CheckArchivesResult:
    checks: tuple[ArchiveCheck, ...]

    @property
    def is_passed(self) -> bool:
        return all(check.verdict in ("ok", "ignored") for check in self.checks)

    def get_ids(self, verdict: Verdict) -> list[str]:
        return [check.listed_id for check in self.checks if check.verdict == verdict]

    def build_report(self) -> Report:
        table = pl.DataFrame(list(map(vars, self.checks))).rename({"listed_id": "id"})
        report = Report("Check of the archives").add_table(table)
        if ids := ", ".join(self.get_ids("disable")):
            report.add_text(t'Correct the address or "known_uri" of these entries, or set "ignore": true: {ids}.')
        if ids := ", ".join(self.get_ids("retry")):
            report.add_text(t"A rate limit or back-off prevented the check of {ids}. After it ends, {Rerun()}.")
        if ids := ", ".join(self.get_ids("no_known_uri")):
            report.add_text(t'To check these entries, set "known_uri" to a URI that the archive holds: {ids}.')
        return report.add_text("Every enabled archive returned a memento.") if self.is_passed else report


def check_archives(workspace: Workspace, options: CheckArchivesOptions) -> CheckArchivesResult:
    """List the mementos of one URI at each enabled archive, within its rate limits. No lookup is recorded."""
    settings = options.override_settings(read_server_settings(workspace))
    config = AggregatorConfig.load(workspace, Path(options.archives), settings)
    warn_if_anonymous(settings)
    ignored = (ArchiveCheck(endpoint.listed_id, "ignored") for endpoint in config.ignored)
    return CheckArchivesResult((*asyncio.run(_run_checks(workspace, config)), *ignored))


async def _run_checks(workspace: Workspace, config: AggregatorConfig) -> list[ArchiveCheck]:
    built_in_uris = {e.archive_id: e.known_uri for e in read_endpoints(PUBLIC_ARCHIVES, ArchiveList.load())}
    async with open_poller(workspace, config) as poller:
        checks = (_check_archive(poller, e, built_in_uris.get(e.archive_id)) for e in config.endpoints)
        return await asyncio.gather(*checks)


async def _check_archive(poller: Poller, endpoint: Endpoint, built_in_uri: str | None) -> ArchiveCheck:
    """Query the entry's `known_uri`, or else the archive's latest hit, or else `built_in_uri`."""
    candidates = [endpoint.known_uri, *poller.read_health_check(endpoint.archive_id).known_uris, built_in_uri]
    if not (uri_r := next(filter(None, candidates), None)):
        return ArchiveCheck(endpoint.listed_id, "no_known_uri")
    result = await poller.client.fetch_mementos(endpoint.archive_id, uri_r)
    if count := len(result.mementos):
        return ArchiveCheck(endpoint.listed_id, "ok", f"{count:,} memento{'s' * (count != 1)}", result.seconds)
    if (failure := result.failure) is None:
        return ArchiveCheck(endpoint.listed_id, "disable", f"no memento of {uri_r}", result.seconds)
    usage = poller.client.limiters[endpoint.archive_id].read_usage()
    is_failing = usage.failure_count >= FAILURES_BEFORE_BACKOFF and usage.last_failure not in _TRANSIENT_REASONS
    if failure.reason is FailureReason.BACKING_OFF and is_failing:  # A running server keeps it in backoff.
        cause = (usage.last_failure or "").replace("_", " ")
        return ArchiveCheck(
            endpoint.listed_id, "disable", f"in back-off after {usage.failure_count} failures ({cause})"
        )
    verdict: Verdict = "retry" if failure.reason in _TRANSIENT_REASONS else "disable"
    return ArchiveCheck(endpoint.listed_id, verdict, failure.describe_cause(), result.seconds)
