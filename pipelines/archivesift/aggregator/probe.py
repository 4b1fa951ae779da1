"""Polls every archive for a list of URIs, to build a first dataset or a calibration set."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import uvloop

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.batch_workers import read_server_settings, run_workers
from archivesift.aggregator.lookup.poller import LookupRequest, Poller, open_poller
from archivesift.aggregator.options import ProbeOptions
from archivesift.aggregator.settings import AggregatorConfig, warn_if_anonymous
from archivesift.errors import InputError
from archivesift.files.tabular import read_uri_list
from archivesift.memento.client.failures import NO_BACKOFF_REASONS, ArchiveRequestError, FailureReason
from archivesift.memento.uris import add_default_scheme
from archivesift.messages import QueryView, Rerun
from archivesift.progress import ProgressTask, track_progress
from archivesift.reports.report import Report
from archivesift.routing.loading.writer import INVALID_URI, add_uri_keys, split_rejects, write_rejects
from archivesift.store.definitions import load_query
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace

MAX_ATTEMPTS_PER_URI = 2


@dataclass(frozen=True)
class ProbeResult:
    dataset: str
    uri_count: int
    invalid_uri_count: int
    lookup_count: int
    """Excludes earlier runs."""
    archives: pl.DataFrame
    """For each archive: `hits`, `misses`, `refused`, `unknown`, and the reason for aborting (`stopped`)."""

    @property
    def is_changed(self) -> bool:
        return self.lookup_count > 0

    @property
    def unknown_count(self) -> int:
        """The number of (URI, archive) pairs that another run may resolve. Refused URIs are excluded."""
        return int(self.archives["unknown"].sum())

    def build_report(self) -> Report:
        report = Report(f"Probe of {self.dataset}")
        report.add_text(
            t"{self.uri_count:,} URIs at {self.archives.height} archives: this run made {self.lookup_count:,} lookups."
        )
        report.add_table(self.archives)
        if self.invalid_uri_count:
            report.add_text(t"{self.invalid_uri_count:,} lines have no valid URI. {QueryView('rejects')}.")
        if self.unknown_count:
            report.add_text(t"{self.unknown_count:,} answers are still unknown. To retry only those, {Rerun()}.")
        return report


def probe_archives(workspace: Workspace, options: ProbeOptions) -> ProbeResult:
    """Poll each (URI, archive) pair that has no result in `options.dataset`, bypassing the cache."""
    settings, dataset = options.override_settings(read_server_settings(workspace)), options.dataset
    config = AggregatorConfig.load(workspace, Path(options.archives), replace(settings, no_record=False))
    with workspace.lock(Lock.DATASET, dataset):
        uris, invalid_uri_count = _read_uris(workspace, options.file, dataset)
        warn_if_anonymous(config.settings)
        outbox.flush_attempts(workspace)  # Recovers the results of a killed run.
        answered = _read_answered_pairs(workspace, dataset, uris)
        probes = [_ArchiveProbe(endpoint.archive_id, uris, answered) for endpoint in config.endpoints]
        try:
            total = sum(probe.uri_count for probe in probes)
            with track_progress(f"Probing {len(probes)} archives", total=total) as progress:
                uvloop.run(_run_probes(workspace, config, probes, progress))
        finally:
            outbox.flush_attempts(workspace)
        counts = _count_answers(_read_answered_pairs(workspace, dataset, uris), probes, uris.height)
    return ProbeResult(dataset, uris.height, invalid_uri_count, sum(probe.sent_count for probe in probes), counts)


class _ArchiveProbe:
    """One archive's queue of URIs. Each archive is rate-limited and aborted independently."""

    def __init__(self, archive_id: str, uris: pl.DataFrame, answered: pl.DataFrame) -> None:
        done = answered.filter(pl.col("archive_id") == archive_id)
        pending = uris.join(done, on="uri_r", how="anti", maintain_order="left")["uri_r"]
        self._pending_uris = iter(pending)
        self._retry_queue: deque[tuple[str, int]] = deque()
        self.archive_id, self.uri_count, self.sent_count = archive_id, len(pending), 0
        self.stop_reason: str | None = None

    async def run_worker(self, poller: Poller, progress: ProgressTask) -> None:
        while self.stop_reason is None and (item := self._take_next_uri()):
            uri_r, attempt_count = item
            result = await poller.poll(LookupRequest(uri_r, self.archive_id, "probe"))
            self.sent_count += result.outcome != "held_back"
            is_retryable = result.failure and result.failure.reason not in NO_BACKOFF_REASONS
            if result.failure and result.outcome == "held_back":
                self.stop_reason = self._get_stop_reason(result.failure, poller)
            elif result.entry is None and is_retryable and attempt_count + 1 < MAX_ATTEMPTS_PER_URI:
                self._retry_queue.append((uri_r, attempt_count + 1))
            else:
                progress.advance()

    def _take_next_uri(self) -> tuple[str, int] | None:
        if (uri_r := next(self._pending_uris, None)) is not None:
            return uri_r, 0
        return self._retry_queue.popleft() if self._retry_queue else None

    def _get_stop_reason(self, failure: ArchiveRequestError, poller: Poller) -> str:
        """Return the reason of `failure` or, for a backoff, of the failure that caused it."""
        limiter = poller.client.limiters.get(self.archive_id)
        is_paused = failure.reason is FailureReason.BACKING_OFF
        return (limiter.read_usage().last_failure if limiter and is_paused else None) or failure.reason.value


async def _run_probes(
    workspace: Workspace, config: AggregatorConfig, probes: list[_ArchiveProbe], progress: ProgressTask
) -> None:
    async with open_poller(workspace, config, is_batch=True) as poller:
        workers = (
            probe.run_worker(poller, progress)
            for probe in probes
            for _ in range(poller.client.limiters[probe.archive_id].limits.concurrency)
        )
        await run_workers(workspace, poller, workers)


def _read_uris(workspace: Workspace, file: Path, dataset: str) -> tuple[pl.DataFrame, int]:
    """Return the distinct valid URIs of `file`, and the number of rejected lines."""
    valid_uris: dict[str, None] = {}
    invalid_count, reject_rules = 0, {INVALID_URI: pl.col("uri_key").is_null()}
    with workspace.open_batch({"dataset": dataset, "probed_list": file.name}, replace=True) as batch:
        for lines in read_uri_list(file):
            accepted, rejects = split_rejects(
                add_uri_keys(lines), reject_rules, source=str(file), content=pl.col("uri_r")
            )
            valid_uris |= dict.fromkeys(map(add_default_scheme, accepted["uri_r"]))
            invalid_count += write_rejects(batch, rejects).total()
        if not valid_uris:
            raise InputError(t"{file} has no valid URI. List one to a line, or in a column named uri_r.")
    return pl.DataFrame({"uri_r": list(valid_uris)}), invalid_count


def _read_answered_pairs(workspace: Workspace, dataset: str, uris: pl.DataFrame) -> pl.DataFrame:
    return workspace.query(load_query("aggregator/answered"), dataset=dataset, probed_uris=uris)


def _count_answers(answered: pl.DataFrame, probes: list[_ArchiveProbe], uri_count: int) -> pl.DataFrame:
    def build_row(probe: _ArchiveProbe) -> dict[str, object]:
        is_held = answered.filter(pl.col("archive_id") == probe.archive_id)["is_held"]
        return {
            "archive_id": probe.archive_id,
            "hits": is_held.sum(),
            "misses": (~is_held).sum(),
            "refused": is_held.null_count(),
            "unknown": uri_count - len(is_held),
            "stopped": probe.stop_reason or "",
        }

    return pl.DataFrame(list(map(build_row, probes)))
