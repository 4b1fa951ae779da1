"""Selects the copy of a link: the last good capture on or before the cited date, or else the first after it."""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from operator import attrgetter
from typing import NamedTuple

from archivesift.aggregator.lookup.cache import CacheEntry
from archivesift.links.verification.verdicts import Verdict
from archivesift.links.verification.verifier import CaptureCheck, CaptureVerifier, HomePageCache
from archivesift.memento.client.archive_client import RateLimitedClient
from archivesift.memento.timemaps import Memento

# The limits for one date at one archive, on each side of the date.
CONSECUTIVE_CHECKS = 4
SPACED_CHECKS = 4
BISECTION_CHECKS = 4

_get_datetime = attrgetter("datetime")


class Selection(NamedTuple):
    """Without a `memento`, `verdict` is that of the preferred capture, or None if there is no capture."""

    memento: Memento | None
    verdict: Verdict | None


class _Candidates(NamedTuple):
    archive_id: str
    mementos: Sequence[Memento]
    indices: Sequence[int]
    """Indices of `mementos` on one side of the cited date, the nearest first."""


def count_days_between(first: datetime, second: datetime) -> int:
    return abs(first - second).days


def list_probe_positions(candidate_count: int) -> list[int]:
    """Return the positions to check: the nearest, then a geometric series that ends at the farthest.

    A page that has been gone for years has many bad captures in a row.
    """
    if candidate_count <= CONSECUTIVE_CHECKS + SPACED_CHECKS:
        return list(range(candidate_count))
    ratio = (candidate_count / CONSECUTIVE_CHECKS) ** (1 / SPACED_CHECKS)
    spaced = (round(CONSECUTIVE_CHECKS * ratio**step) - 1 for step in range(1, SPACED_CHECKS + 1))
    return sorted({*range(CONSECUTIVE_CHECKS), *spaced})


@dataclass
class CopySelector:
    """Selects copies of `uri_r`. Without `should_verify`, every capture counts as good."""

    client: RateLimitedClient
    uri_r: str
    home_pages: HomePageCache
    should_verify: bool
    max_days: int | None
    verifiers: dict[str, CaptureVerifier] = field(default_factory=dict)

    async def select_copy(self, hits: Sequence[CacheEntry], cited_at: datetime | None) -> Selection:
        """Select among the mementos of `hits`. Without `cited_at`, the latest good capture is selected."""
        verdicts: list[Verdict] = []
        for is_before in (True, False):
            if check := await self._search_archives(hits, cited_at, verdicts, is_before=is_before):
                return Selection(check.memento, check.verdict)
        if Verdict.ARCHIVE_FAILED in verdicts:
            return Selection(None, Verdict.ARCHIVE_FAILED)
        return Selection(None, next(iter(verdicts), Verdict.TOO_FAR) if hits else None)

    async def _search_archives(
        self, hits: Iterable[CacheEntry], cited_at: datetime | None, verdicts: list[Verdict], *, is_before: bool
    ) -> CaptureCheck | None:
        """Return the nearest good capture on one side of `cited_at`, and append rejections to `verdicts`."""
        best: CaptureCheck | None = None
        candidate_lists = [c for hit in hits if (c := self._list_candidates(hit, cited_at, is_before)).indices]
        candidate_lists.sort(key=lambda c: c.mementos[c.indices[0]].datetime, reverse=is_before)
        for archive_id, mementos, indices in candidate_lists:
            if best:  # Only a nearer capture is an improvement.
                start = bisect_left(mementos, best.memento.datetime, key=_get_datetime)
                stop = bisect_right(mementos, best.memento.datetime, key=_get_datetime)
                indices = indices[: max(indices[0] + 1 - stop if is_before else start - indices[0], 0)]
            best = await self._search_archive(_Candidates(archive_id, mementos, indices), cited_at, verdicts) or best
        return best

    def _list_candidates(self, hit: CacheEntry, cited_at: datetime | None, is_before: bool) -> _Candidates:
        mementos = hit.unpack_mementos()
        start, boundary, stop = 0, len(mementos), len(mementos)
        if cited_at:
            # A date without a time includes the captures of that whole day.
            cutoff = datetime.combine(cited_at, time.max, UTC) if cited_at.time() == time.min else cited_at
            boundary = bisect_right(mementos, cutoff, key=_get_datetime)
        if cited_at and self.max_days is not None:
            window = timedelta(days=self.max_days + 1)
            start = bisect_right(mementos, -window, key=lambda memento: memento.datetime - cited_at)
            stop = bisect_left(mementos, window, key=lambda memento: memento.datetime - cited_at)
        indices = range(boundary - 1, start - 1, -1) if is_before else range(boundary, stop)
        return _Candidates(hit.archive_id, mementos, indices)

    async def _search_archive(
        self, candidates: _Candidates, cited_at: datetime | None, verdicts: list[Verdict]
    ) -> CaptureCheck | None:
        archive_id, mementos, indices = candidates
        if not indices:
            return None
        if not self.should_verify:
            return CaptureCheck(Verdict.NOT_VERIFIED, mementos[indices[0]])
        if archive_id not in self.verifiers:
            self.verifiers[archive_id] = CaptureVerifier(self.client, archive_id, self.uri_r, self.home_pages)
        verifier = self.verifiers[archive_id]

        async def check_index(index: int) -> CaptureCheck | None:
            check = await verifier.check_capture(mementos[index], mementos)
            if check.verdict is Verdict.VERIFIED and not self._is_too_far(check.memento, cited_at):
                return check
            verdicts.append(Verdict.TOO_FAR if check.verdict is Verdict.VERIFIED else check.verdict)
            return None

        if best := await check_index(indices[0]):
            return best
        if len(indices) > 1 or verdicts[-1] is Verdict.ARCHIVE_FAILED:
            await verifier.load_statuses()
            verdicts.pop()  # The capture is checked again below, without a request.
            indices = [indices[0], *verifier.drop_error_captures(mementos, indices[1:])]
        return await _search_indices(indices, check_index)

    def _is_too_far(self, memento: Memento, cited_at: datetime | None) -> bool:
        """Return whether `memento`, which may be a redirect's target, is beyond `max_days`."""
        if cited_at is None or self.max_days is None:
            return False
        return count_days_between(memento.datetime, cited_at) > self.max_days


async def _search_indices(
    indices: Sequence[int], check_index: Callable[[int], Awaitable[CaptureCheck | None]]
) -> CaptureCheck | None:
    """Probe the non-empty `indices` for a good capture, then bisect towards the last rejected one."""
    low = -1
    for high in list_probe_positions(len(indices)):
        if best := await check_index(indices[high]):
            break
        low = high
    for _ in range(BISECTION_CHECKS):
        if high - low <= 1:
            break
        middle = (low + high) // 2
        if check := await check_index(indices[middle]):
            best, high = check, middle
        else:
            low = middle
    return best
