"""Looks up a file of URIs and writes a table of the results. An interrupted run is resumed."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

import uvloop

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.batch_workers import run_workers
from archivesift.aggregator.lookup.lookup_service import Aggregator
from archivesift.aggregator.lookup.poller import open_poller
from archivesift.aggregator.settings import HOUR_SECONDS, AggregatorConfig
from archivesift.files.outputs import check_output
from archivesift.files.paths import is_directory
from archivesift.links.configuration import create_selector, load_config
from archivesift.links.journal import LookupJournal, format_datetime_key, get_journal_path, open_journal
from archivesift.links.options import FileLookupOptions
from archivesift.links.resolver import AcceptDatetimes, UriResolver, is_near
from archivesift.links.results import OUTPUT_SUFFIXES, build_result_rows, collect_copies, record_results, write_results
from archivesift.links.rewriting.copies import plan_copies, write_copies
from archivesift.links.rows import InputTable
from archivesift.links.summary import BatchLookupResult
from archivesift.progress import ProgressTask, track_progress
from archivesift.store.workspace import Workspace

WORKER_COUNT = 32  # Enough to saturate every archive, and few enough for the levels to adapt during a run.

DatetimesByUri = Mapping[str, AcceptDatetimes]


def look_up_file(
    workspace: Workspace, options: FileLookupOptions, read_table: Callable[[], InputTable]
) -> BatchLookupResult:
    """Write one output row for each row of `read_table()`, looking up only URIs without a final result."""
    output, budget = options.output, options.budget
    input_file = (
        None if options.file and is_directory(options.file) else options.file
    )  # A directory's sheets are not read.
    check_output(output, inputs=[input_file, Path(options.archives)], suffixes=OUTPUT_SUFFIXES)
    copy_paths = plan_copies(options.file, options.rewrite) if options.file and options.rewrite else {}
    config = load_config(workspace, options)
    table = read_table()
    datetimes_by_uri = table.group_datetimes_by_uri()
    with open_journal(output) as journal:
        journal.clear_if_outdated(budget=budget, ttl_seconds=config.settings.miss_hours * HOUR_SECONDS)
        journal.record_archives(config.endpoints)
        journal.record_selection_options(should_verify=not options.no_verify, max_days=options.max_days)
        job = _BatchJob(journal, datetimes_by_uri, config, options)
        try:
            with track_progress("Looking up", total=len(job.pending_uris)) as progress:
                uvloop.run(job.run(workspace, progress))
        finally:
            outbox.flush_attempts(workspace)
        rows = build_result_rows(table, journal.results)
        write_results(table, rows, output)
        if not config.settings.no_record:
            record_results(workspace, rows, output, dataset=config.settings.dataset)
        if copy_paths:
            write_copies(copy_paths, collect_copies(table, journal.results), options.date_order)
        result = BatchLookupResult.from_results(
            rows, journal.results, output, resumed_uri_count=len(datetimes_by_uri) - len(job.pending_uris)
        )
        if not result.unknown_count:
            journal.record_completion(budget=budget)
            # Where archives were skipped, the cache alone would let a second run spend the budget again.
            if not any(uri_result.skipped for uri_result in journal.results.values()):
                get_journal_path(output).unlink(missing_ok=True)
    return result


class _BatchJob:
    """One run over the URIs that have no final result in `journal`."""

    def __init__(
        self, journal: LookupJournal, datetimes: DatetimesByUri, config: AggregatorConfig, options: FileLookupOptions
    ) -> None:
        self._journal, self._datetimes_by_uri, self._config = journal, datetimes, config
        self._options = options
        # Files are often sorted. Shuffling gives the levels, budget and time estimate an unbiased sample.
        shuffled_uris = sorted(datetimes, key=lambda uri_r: zlib.crc32(uri_r.encode()))
        self.pending_uris = [uri_r for uri_r in shuffled_uris if not self._is_resolved(uri_r)]
        self._counts = {"yes": 0, "no": 0, "unknown": 0}
        self._denying_ids: set[str] = set()

    async def run(self, workspace: Workspace, progress: ProgressTask) -> None:
        config, budget, state = self._config, self._options.budget, self._journal.router_state
        selector = create_selector(workspace, config, budget=budget, uri_count=len(self._datetimes_by_uri), state=state)
        async with open_poller(workspace, config, is_batch=True) as poller:
            aggregator, uris = Aggregator(poller, selector), iter(self.pending_uris)
            resolver = UriResolver(aggregator, self._options)

            def sync_state() -> None:
                nonlocal config
                self._journal.record_router_state(selector.to_state())
                if poller.config is not config:
                    selector.reload_router(config := poller.config)
                    self._journal.record_archives(config.endpoints)
                self._invalidate_denied_misses(aggregator)

            try:
                workers = (self._run_worker(resolver, uris, progress) for _ in range(WORKER_COUNT))
                await run_workers(workspace, poller, workers, on_tick=sync_state)
            finally:
                await aggregator.drain_requests(timeout_seconds=0)

    def _is_resolved(self, uri_r: str) -> bool:
        result = self._journal.results.get(uri_r)
        if result is None or result.archived == "unknown" or (result.skipped and self._config.settings.ask_everyone):
            return False
        for cited_at in self._datetimes_by_uri[uri_r]:
            key = format_datetime_key(cited_at)
            captured_at = datetime.fromtimestamp(result.closest[key][0], UTC) if key in result.closest else None
            if result.archives and key not in result.verdicts:
                return False
            if result.skipped and self._options.is_exhaustive and not is_near(captured_at, cited_at):
                return False
        return True

    async def _run_worker(self, resolver: UriResolver, uris: Iterator[str], progress: ProgressTask) -> None:
        for uri_r in uris:
            result = await resolver.resolve_uri(uri_r, self._datetimes_by_uri[uri_r])
            if previous := self._journal.results.get(uri_r):
                result = result._replace(
                    request_count=result.request_count + previous.request_count,
                    verification_request_count=result.verification_request_count + previous.verification_request_count,
                )
            self._journal.add_result(result)
            self._counts[result.archived] += 1
            progress.advance(detail="{yes:,} archived, {no:,} not, {unknown:,} unknown".format(**self._counts))

    def _invalidate_denied_misses(self, aggregator: Aggregator) -> None:
        health_checks = map(aggregator.poller.read_health_check, aggregator.poller.client.endpoints)
        denying = {check.archive_id: check.trusted_until for check in health_checks if check.is_denying}
        for archive_id in denying.keys() - self._denying_ids:
            self._journal.invalidate_misses(archive_id, since=denying[archive_id])
        self._denying_ids = set(denying)
