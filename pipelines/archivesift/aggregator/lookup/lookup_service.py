"""Looks up one URI in the cache, then at the archives that the router selects, in up to three rounds.

The router selects the first round from the URI, and the second from the results of the first. A thorough lookup without
a hit then queries the remaining archives.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import override

from archivesift.aggregator.lookup.archive_selection import ArchiveSelector, MatchedRouter
from archivesift.aggregator.lookup.cache import CacheEntry
from archivesift.aggregator.lookup.monitoring import Metrics
from archivesift.aggregator.lookup.poller import LookupRequest, Poller, PollResult
from archivesift.arrays import Floats
from archivesift.memento.archives import Endpoint
from archivesift.memento.client.failures import ArchiveRequestError
from archivesift.memento.client.fetch import escape_link_target
from archivesift.memento.client.rate_limiter import MIN_PRIORITY
from archivesift.memento.memento_list import merge_mementos
from archivesift.memento.timemap_writers import Listing
from archivesift.memento.timemaps import Memento
from archivesift.memento.uris import add_default_scheme, is_valid_uri, strip_userinfo, unwrap_uri
from archivesift.routing.features.answers import ArchiveAnswer
from archivesift.routing.prediction.live import LiveRouter, RoutedLookup

log = logging.getLogger(__name__)

# A request's timeout expires just after the deadline. Waiting for it gives the exact failure reason.
GRACE_SECONDS = 0.05
NEGLIGIBLE_PROBABILITY = 0.05
"""A URI without hits counts as not archived if the failed archives' probabilities sum to less."""
REQUIRED_ARCHIVE_ID = "ia"

_MERGED_SLASHES = re.compile(r"^(https?:/)(?!/)", re.IGNORECASE)  # A reverse proxy may merge them.


def normalize_uri(text: str) -> str | None:
    """Return `text` as a URI-R with a scheme and without userinfo, or None if it is invalid."""
    uri_r = escape_link_target(strip_userinfo(add_default_scheme(_MERGED_SLASHES.sub(r"\1/", unwrap_uri(text)))))
    return uri_r if is_valid_uri(uri_r) else None


@dataclass
class LookupResult:
    """Each archive is in `cached`, `asked` or `skipped`. One in `failed` may still have an entry."""

    uri_r: str
    entries: list[CacheEntry] = field(default_factory=list)
    cached: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, ArchiveRequestError] = field(default_factory=dict)
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """The hit probability of each learned archive, if the router was called."""
    is_unknown: bool = False
    """There is no hit, and the failed archives' hit probability is not negligible."""
    miss_probability: float = 0.0
    """Without a hit, the router's probability that a skipped archive holds the URI."""

    @property
    def hits(self) -> list[CacheEntry]:
        return [entry for entry in self.entries if entry.memento_count]

    def merge_mementos(self) -> Sequence[Memento]:
        return merge_mementos([hit.unpack_mementos() for hit in self.hits])

    def find_neighbours(self, accept_datetime: datetime, *, base_url: str = "") -> Listing:
        """Return the memento closest to `accept_datetime` and its neighbours. Requires a hit."""
        parts = [hit.unpack_mementos() for hit in self.hits]
        return Listing.merge_neighbours(self.uri_r, base_url, parts, accept_datetime)

    def find_closest(self, accept_datetime: datetime) -> Memento | None:
        return self.find_neighbours(accept_datetime).closest if self.hits else None


class Aggregator:
    def __init__(self, poller: Poller, selector: ArchiveSelector) -> None:
        self.poller, self.selector, self.metrics = poller, selector, Metrics()
        self.settings = poller.config.settings
        self._in_flight: dict[tuple[str, str, str], asyncio.Task[PollResult]] = {}

    async def look_up(
        self,
        uri_r: str,
        *,
        should_query_all: bool = False,
        only_ids: Collection[str] | None = None,
        is_thorough: bool = False,
        should_bypass_cache: bool = False,
        accept_datetime: datetime | None = None,
        needs_neighbours: bool = False,
    ) -> LookupResult:
        """Look up `uri_r` within the deadline, which a batch lacks. Late requests finish in the background.

        `should_query_all` and `only_ids` override the router. With `accept_datetime`, TimeGates are queried.
        """
        uri_r, endpoints = strip_userinfo(uri_r), self.poller.client.endpoints
        template = LookupRequest(
            uri_r, "", "everyone", accept_datetime=accept_datetime, needs_neighbours=needs_neighbours
        )
        lookup_class = _BatchLookup if self.poller.is_batch else _Lookup
        selected = {name: endpoint for name, endpoint in endpoints.items() if only_ids is None or name in only_ids}
        create_lookup = partial(lookup_class, self, template, selected, should_bypass_cache=should_bypass_cache)
        lookup, matched = create_lookup(), self.selector.matched
        if not matched or should_query_all or only_ids is not None:
            await lookup.query_all_archives()
        elif not lookup.is_answered_from_cache(matched, is_thorough=is_thorough):
            probabilities = await matched.predictions.submit_item(uri_r)
            lookup = create_lookup()  # Requests for `uri_r` may have moved from `_in_flight` to the cache meanwhile.
            await lookup.query_in_rounds(matched, probabilities, is_thorough=is_thorough)
        result = lookup.result
        covered_ids = {*result.cached, *result.asked}
        result.skipped = [archive_id for archive_id in endpoints if archive_id not in covered_ids]
        if result.failed and not result.hits:
            result.is_unknown = not result.entries or lookup.sum_failed_probabilities() >= NEGLIGIBLE_PROBABILITY
        return result

    async def drain_requests(self, *, timeout_seconds: float | None) -> None:
        """Wait up to `timeout_seconds` for the requests in flight, then cancel them."""
        if tasks := list(self._in_flight.values()):
            await asyncio.wait(tasks, timeout=timeout_seconds)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    @property
    def in_flight_count(self) -> int:
        return len(self._in_flight)

    def start_request(self, request: LookupRequest) -> tuple[asyncio.Task[PollResult], bool]:
        """Return the task for `request`, shared with an identical one in flight, and whether it is new."""
        key = (request.uri_r, request.archive_id, request.variant_key)
        if is_new := key not in self._in_flight:
            self._in_flight[key] = asyncio.create_task(self.poller.poll(request, is_for_client=True))
            self._in_flight[key].add_done_callback(partial(self._on_request_done, request))
        return self._in_flight[key], is_new

    def _on_request_done(self, request: LookupRequest, task: asyncio.Task[PollResult]) -> None:
        del self._in_flight[request.uri_r, request.archive_id, request.variant_key]
        if task.cancelled():
            return
        if error := task.exception():
            log.warning("A lookup at %s was not recorded: %s", request.archive_id, error)
        else:
            self.metrics.record_lookup(request, task.result())


class _Lookup:
    """The rounds for one client request. Each request to an archive is a copy of `template`."""

    def __init__(
        self,
        aggregator: Aggregator,
        template: LookupRequest,
        endpoints: Mapping[str, Endpoint],
        *,
        should_bypass_cache: bool,
    ) -> None:
        self._aggregator, self._template, self._should_bypass_cache = aggregator, template, should_bypass_cache
        self._poller = poller = aggregator.poller
        now, variant_key = time.time(), template.variant_key
        self._cached_entries = poller.cache.read_entries(template.uri_r, now)
        self._deadline = time.monotonic() + self._get_timeout_seconds()
        self._tasks: dict[str, asyncio.Task[PollResult]] = {}
        self._uncached_tasks: list[tuple[str, asyncio.Task[PollResult]]] = []
        """The requests that update the levels: started by this lookup, and without a cache entry."""
        self.result = result = LookupResult(template.uri_r)
        self._remaining_ids: list[str] = []
        for archive_id, endpoint in endpoints.items():
            entry = self._cached_entries.get(archive_id)
            if (
                should_bypass_cache
                or entry is None
                or not poller.cache.is_fresh(entry, now, variant_key)
                or (variant_key and entry.is_truncated and endpoint.timegate)
            ):
                self._remaining_ids.append(archive_id)
                continue
            result.entries.append(entry)
            result.cached.append(archive_id)
            if entry.reason and (reason := entry.failure_reason):
                result.failed[archive_id] = ArchiveRequestError(reason)

    async def query_all_archives(self) -> None:
        if self._remaining_ids:
            self.result.probabilities = self._aggregator.selector.predict_probabilities(self._template.uri_r)
            self._start_requests(self._remaining_ids, self._build_request)
            await self._collect_results()

    async def query_in_rounds(self, matched: MatchedRouter, probabilities: Floats, *, is_thorough: bool) -> None:
        live, result, uri_r = matched.live, self.result, self._template.uri_r
        routed = live.start(uri_r, _to_archive_answers(result.entries), probabilities)
        result.probabilities, build_routed_request = routed.probabilities, partial(self._build_routed_request, live)
        self._start_requests(routed.first, build_routed_request)
        # The archive list may be reloaded before the router is.
        self._start_requests(set(self._remaining_ids).difference(live.archives), self._build_request)
        self._start_requests(set(filter(self._is_cached_hit, self._remaining_ids)), self._build_repoll_request)
        await self._wait_for_archives(routed.awaited, fraction=0.5)  # Leaves time for the second round.
        second_round = live.finish(routed, _to_archive_answers(self._get_new_entries(routed.awaited)))
        result.probabilities, matched.skipped_by_uri[uri_r] = routed.probabilities, routed.skipped
        self._start_requests(second_round, build_routed_request)
        if is_thorough:
            await self._query_skipped_unless_hit(live, routed)
        await self._collect_and_explore(live, routed)
        if not result.hits:
            result.miss_probability = routed.compute_miss_probability(result.asked)

    def sum_failed_probabilities(self) -> float:
        """Return an upper bound of the failed archives' hit probability. An unknown one counts as 1."""
        total = 0.0
        for archive_id in self.result.failed:
            if archive_id == REQUIRED_ARCHIVE_ID or self._is_cached_hit(archive_id):
                return 1.0
            if not self._poller.is_defunct(archive_id):
                total += self.result.probabilities.get(archive_id, 1.0)
        return total

    def is_answered_from_cache(self, matched: MatchedRouter, *, is_thorough: bool) -> bool:
        """Return whether the router recently skipped every archive that has no fresh cache entry."""
        if (is_thorough and not self.result.hits) or any(map(self._is_cached_hit, self._remaining_ids)):
            return False
        skipped = matched.skipped_by_uri.get(self._template.uri_r, ())
        return all(archive_id in skipped for archive_id in self._remaining_ids)

    def _get_timeout_seconds(self) -> float:
        return self._aggregator.settings.deadline_seconds + GRACE_SECONDS

    async def _collect_and_explore(self, live: LiveRouter, routed: RoutedLookup) -> None:
        await self._collect_results()  # A client does not wait for exploration.
        self._start_exploration(live, routed)

    def _start_exploration(self, live: LiveRouter, routed: RoutedLookup) -> list[str]:
        """Query `routed.explored`, return the ids queried, and have all uncached results update `live`."""
        # A cached URI was already eligible for sampling, and its hits are cached. Exploring it again would count the
        # router's false negatives without its true positives.
        build_request = partial(self._build_exploration_request, live, routed)
        explored = self._start_requests(() if self._cached_entries else routed.explored, build_request)
        for archive_id, task in self._uncached_tasks:
            task.add_done_callback(partial(_update_router, live, routed, archive_id))
        return explored

    async def _query_skipped_unless_hit(self, live: LiveRouter, routed: RoutedLookup) -> None:
        await self._wait_for_archives(self._tasks, fraction=0.5)
        if self.result.hits or any(entry.memento_count for entry in self._get_new_entries(self._tasks)):
            return
        # For a new URI this is exploration with a sampling rate of 1, which keeps live recall unbiased.
        routed.explored = {}
        build_request = partial(self._build_exploration_request, live, routed)
        self._start_requests(self._remaining_ids, self._build_request if self._cached_entries else build_request)

    def _start_requests(self, archive_ids: Collection[str], build_request: Callable[[str], LookupRequest]) -> list[str]:
        """Start a request to each of `archive_ids` that is not yet queried, and return their ids."""
        started_ids = [archive_id for archive_id in self._remaining_ids if archive_id in archive_ids]
        self._remaining_ids = [archive_id for archive_id in self._remaining_ids if archive_id not in started_ids]
        for archive_id in started_ids:
            self._tasks[archive_id], is_new = self._aggregator.start_request(build_request(archive_id))
            if is_new and archive_id not in self._cached_entries:
                self._uncached_tasks.append((archive_id, self._tasks[archive_id]))
        return started_ids

    def _build_request(self, archive_id: str) -> LookupRequest:
        priority = 1.0 if self._is_cached_hit(archive_id) else self.result.probabilities.get(archive_id, 1.0)
        return self._template._replace(archive_id=archive_id, priority=priority)

    def _build_routed_request(self, live: LiveRouter, archive_id: str) -> LookupRequest:
        request = self._build_request(archive_id)
        if archive_id in self._cached_entries:
            return request._replace(purpose="repoll")
        return request._replace(purpose="routed", name=live.router.name, version=live.router.version)

    def _build_repoll_request(self, archive_id: str) -> LookupRequest:
        """Return the request for a skipped archive with a stale hit, at that hit's sampling rate."""
        sampling_rate = self._cached_entries[archive_id].sampling_rate
        return self._build_request(archive_id)._replace(purpose="repoll", sampling_rate=sampling_rate)

    def _build_exploration_request(self, live: LiveRouter, routed: RoutedLookup, archive_id: str) -> LookupRequest:
        request = self._build_routed_request(live, archive_id)._replace(purpose="explored")
        if archive_id not in routed.explored:
            return request
        return request._replace(priority=MIN_PRIORITY, sampling_rate=routed.explored[archive_id])

    def _is_cached_hit(self, archive_id: str) -> bool:
        return archive_id in self._cached_entries and self._cached_entries[archive_id].memento_count > 0

    async def _wait_for_archives(self, archive_ids: Iterable[str], *, fraction: float) -> None:
        """Wait for `archive_ids`, for at most `fraction` of the time until the deadline."""
        if pending := [task for archive_id in archive_ids if (task := self._tasks.get(archive_id)) and not task.done()]:
            seconds = (self._deadline - time.monotonic()) * fraction
            await asyncio.wait(pending, timeout=seconds if seconds < math.inf else None)

    def _get_new_entries(self, archive_ids: Iterable[str]) -> list[CacheEntry]:
        tasks = filter(None, map(self._tasks.get, archive_ids))
        return [entry for task in tasks if (entry := _get_task_entry(task))]

    async def _collect_results(self, *, optional_ids: Collection[str] = ()) -> None:
        """Add the tasks' results to `self.result`. A failure in `optional_ids` counts as skipped."""
        await self._wait_for_archives(self._tasks, fraction=1.0)
        result = self.result
        for archive_id, task in self._tasks.items():
            poll_result = task.result() if task.done() else self._poller.report_missed_deadline(archive_id, task)
            if archive_id in optional_ids and not poll_result.entry:
                continue
            result.asked.append(archive_id)
            if poll_result.failure:
                result.failed[archive_id] = poll_result.failure
            if poll_result.entry:
                result.entries.append(poll_result.entry)
            elif self._is_cached_hit(archive_id) and not self._should_bypass_cache:
                result.entries.append(self._cached_entries[archive_id])  # Fall back on the stale hit.


class _BatchLookup(_Lookup):
    """The rounds for one URI of a batch: there is no deadline, and the result includes exploration."""

    @override
    def _get_timeout_seconds(self) -> float:
        return math.inf

    @override
    def is_answered_from_cache(self, matched: MatchedRouter, *, is_thorough: bool) -> bool:
        return False  # Each URI is routed, since the budget and `miss_probability` depend on that.

    @override
    async def _collect_and_explore(self, live: LiveRouter, routed: RoutedLookup) -> None:
        await self._collect_results(optional_ids=self._start_exploration(live, routed))


def _get_task_entry(task: asyncio.Task[PollResult]) -> CacheEntry | None:
    return task.result().entry if task.done() and not task.cancelled() and not task.exception() else None


def _update_router(live: LiveRouter, routed: RoutedLookup, archive_id: str, task: asyncio.Task[PollResult]) -> None:
    if entry := _get_task_entry(task):
        live.learn(routed, archive_id, entry.memento_count > 0)


def _to_archive_answers(entries: Iterable[CacheEntry]) -> dict[str, ArchiveAnswer]:
    """Return `entries` as the router's input. Only a complete TimeMap has a count and datetimes."""
    answers = {}
    for entry in entries:
        if entry.reason:
            answers[entry.archive_id] = ArchiveAnswer(is_held=True)
        elif mementos := entry.unpack_mementos():
            answers[entry.archive_id] = ArchiveAnswer(True, len(mementos), mementos[0].datetime, mementos[-1].datetime)
        else:
            answers[entry.archive_id] = ArchiveAnswer(is_held=False, memento_count=0)
    return answers
