"""Resolves one URI of a batch: queries the archives, and selects a copy for each date that cites it."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from cachetools import LRUCache

from archivesift.aggregator.lookup.lookup_service import Aggregator, LookupResult
from archivesift.links.journal import UriResult, format_datetime_key
from archivesift.links.options import LookupOptions
from archivesift.links.verification.selection import CopySelector, Selection, count_days_between
from archivesift.links.verification.verdicts import Verdict
from archivesift.links.verification.verifier import HomePageCache
from archivesift.memento.client.failures import HELD_BACK_REASONS, FailureReason

MAX_NEAR_DAYS = 30
"""If the best memento is farther from the cited date, the skipped archives are queried too."""
MAX_CACHED_HOME_PAGES = 64

AcceptDatetimes = Collection[datetime | None]

# These failures suggest a long TimeMap, and a TimeGate's response is always short.
_TIMEGATE_FALLBACK_REASONS = (FailureReason.TOO_LARGE, FailureReason.TIMEOUT)


def is_near(captured_at: datetime | None, accept_datetime: datetime | None) -> bool:
    """Return whether there is a memento, and it is within `MAX_NEAR_DAYS` of any `accept_datetime`."""
    if captured_at is None or accept_datetime is None:
        return captured_at is not None
    return count_days_between(captured_at, accept_datetime) <= MAX_NEAR_DAYS


class UriResolver:
    def __init__(self, aggregator: Aggregator, options: LookupOptions) -> None:
        self._aggregator, self._options = aggregator, options
        self._home_pages: HomePageCache = LRUCache(MAX_CACHED_HOME_PAGES)

    async def resolve_uri(self, uri_r: str, datetimes: AcceptDatetimes) -> UriResult:
        """Look up `uri_r` by TimeMap, which serves all `datetimes`, and fall back on TimeGates."""
        aggregator, options = self._aggregator, self._options
        selector = CopySelector(
            aggregator.poller.client, uri_r, self._home_pages, not options.no_verify, options.max_days
        )
        result = await aggregator.look_up(uri_r, is_thorough=options.is_exhaustive)
        timegate_results: list[LookupResult] = []
        selections = await self._select_copies(selector, result, datetimes, timegate_results)
        is_settled = all(is_near(s.memento and s.memento.datetime, cited_at) for cited_at, s in selections.items())
        if options.is_exhaustive and result.skipped and not is_settled:
            merge_results(result, await aggregator.look_up(uri_r, only_ids=result.skipped))
            selections = await self._select_copies(selector, result, datetimes, timegate_results)
        return self._build_result(result, timegate_results, selections, selector)

    async def _select_copies(
        self,
        selector: CopySelector,
        result: LookupResult,
        datetimes: AcceptDatetimes,
        timegate_results: list[LookupResult],
    ) -> dict[datetime | None, Selection]:
        """Return the selection for each of `datetimes`, and append TimeGate lookups to `timegate_results`."""
        selections = {}
        for cited_at in datetimes:
            hits = result.hits
            if only_ids := self._select_timegate_archives(result, cited_at):
                accept_datetime = cited_at or datetime.now(UTC)
                timegate_results.append(
                    await self._aggregator.look_up(result.uri_r, only_ids=only_ids, accept_datetime=accept_datetime)
                )
                hits += timegate_results[-1].hits
            selections[cited_at] = await selector.select_copy(hits, cited_at)
        return selections

    def _select_timegate_archives(self, result: LookupResult, accept_datetime: datetime | None) -> set[str]:
        endpoints = self._aggregator.poller.client.endpoints
        too_long = {name for name, failure in result.failed.items() if failure.reason in _TIMEGATE_FALLBACK_REASONS}
        # A TimeGate-only archive has returned its latest mementos, and may hold a closer one.
        partial = {hit.archive_id for hit in result.hits if hit.is_partial and accept_datetime}
        return {name for name in too_long | partial if name in endpoints and endpoints[name].timegate}

    def _build_result(
        self,
        result: LookupResult,
        timegate_results: list[LookupResult],
        selections: dict[datetime | None, Selection],
        selector: CopySelector,
    ) -> UriResult:
        results = [result, *timegate_results]
        hit_ids = {hit.archive_id for lookup in results for hit in lookup.hits}
        recovered = {name for r in timegate_results for name in {*r.asked, *r.cached}.difference(r.failed)}
        failed = {name: error.reason for r in results for name, error in r.failed.items() if name not in recovered}
        if any(selection.verdict is Verdict.ARCHIVE_FAILED for selection in selections.values()):
            failed |= {name: v.failure_reasons[0] for name, v in selector.verifiers.items() if v.failure_reasons}
        by_key = {format_datetime_key(cited_at): selection for cited_at, selection in selections.items()}
        closest = {key: (int(m.datetime.timestamp()), m.uri_m) for key, (m, _) in by_key.items() if m}
        return UriResult(
            uri_r=result.uri_r,
            archived="yes" if len(closest) == len(by_key) else "unknown" if failed else "no",
            archives=[name for name in self._aggregator.poller.client.endpoints if name in hit_ids],
            skipped=result.skipped,
            failed={name: reason.value for name, reason in failed.items()},
            closest=closest,
            request_count=_count_requests(results),
            miss_probability=result.miss_probability,
            polled_at=max((entry.polled_at for entry in result.entries), default=0.0),
            verdicts={key: verdict.value for key, (_, verdict) in by_key.items() if verdict},
            verification_request_count=sum(verifier.request_count for verifier in selector.verifiers.values()),
        )


def merge_results(result: LookupResult, remainder: LookupResult) -> None:
    """Add to `result` the `remainder`, which is the lookup at its skipped archives."""
    result.entries += remainder.entries
    result.asked += remainder.asked
    result.failed |= remainder.failed
    result.skipped, result.miss_probability = [], 0.0


def _count_requests(results: Iterable[LookupResult]) -> int:
    return sum(
        name not in result.failed or result.failed[name].reason not in HELD_BACK_REASONS
        for result in results
        for name in set(result.asked)
    )
