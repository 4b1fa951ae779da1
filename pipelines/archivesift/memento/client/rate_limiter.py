"""Enforces each archive's rate, concurrency, daily quota and exponential backoff across processes."""

import asyncio
import hashlib
import logging
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from archivesift.memento.client.failures import NO_BACKOFF_REASONS, ArchiveRequestError, FailureReason
from archivesift.memento.client.fair_queue import CLIENT_ID, FairQueue
from archivesift.memento.client.file_semaphore import FileSemaphore
from archivesift.memento.client.usage import DAY_SECONDS, ArchiveUsage, UsageStore
from archivesift.memento.limits import EndpointKind, RateLimits

log = logging.getLogger(__name__)

# A request's priority is the probability of a hit, or one of these two.
MIN_PRIORITY = -1.0  # Sent only while the quota is expected to cover all other requests of the day.
MAX_PRIORITY = math.inf  # Sent while any quota is left.

PRIORITY_WINDOW_SIZE = 1_000
FAILURES_BEFORE_BACKOFF = 3
INITIAL_BACKOFF_SECONDS = 2.0
BACKOFF_AFTER_429_SECONDS = 60.0
MAX_BACKOFF_SECONDS = 900.0
MAX_RETRY_AFTER_SECONDS = DAY_SECONDS
NEGLIGIBLE_WAIT_SECONDS = 0.001
"""The resolution of the event loop's timers. A shorter wait is added to that of the next request."""

# With `max_wait_seconds=None`, a request waits for a backoff to end, within these limits.
MAX_BATCH_WAIT_SECONDS = 600.0
FAILURES_BEFORE_ABORT = 6
MAX_FIRST_ATTEMPT_WAIT_SECONDS = 60.0  # If the failures preceded this process.

_THROTTLING_REASONS = (FailureReason.RATE_LIMIT, FailureReason.QUOTA)


@dataclass
class _Queues:
    """The requests of this process that wait for one rate, in the order in which they pass the queues."""

    batch_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    clients: FairQueue = field(default_factory=FairQueue)
    send_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiter_count: int = 0


class RateLimiter:
    """Grants one archive's permits, to its clients in round-robin order. `limits` may be changed at any time.

    A request that must wait reserves its send time in the shared `store`. It therefore knows immediately whether it
    would time out, however many processes use the archive. All kinds of endpoint share concurrency, quota and backoff.
    """

    def __init__(self, archive_id: str, limits: RateLimits, store: UsageStore, lock_directory: Path) -> None:
        self.archive_id = archive_id
        self.limits = limits
        self.is_listed = True
        """If False, all requests are refused, including waiting ones."""
        self._store = store
        self._quota = QuotaFilter()
        self._slots = FileSemaphore(lock_directory / hashlib.sha256(archive_id.encode()).hexdigest()[:16])
        self._queues = {kind: _Queues() for kind in EndpointKind}
        self._waiting_tasks: set[asyncio.Task[Any] | None] = set()
        self._held_back_tasks: set[asyncio.Task[Any] | None] = set()  # Waiting, and already counted as held back.
        self._may_have_failures, self._has_sent = True, False

    def read_usage(self) -> ArchiveUsage:
        return self._store.read_usage(self.archive_id)

    def close(self) -> None:
        self._slots.close()

    @asynccontextmanager
    async def acquire_permit(
        self, *, priority: float, max_wait_seconds: float | None, kind: EndpointKind = EndpointKind.INDEX
    ) -> AsyncIterator[None]:
        """Wait until one request may be sent. Raise `ArchiveRequestError` if not within `max_wait_seconds`."""
        kind = kind if self.limits.replay_rate else EndpointKind.INDEX
        if max_wait_seconds is None:
            # A batch reserves one permit at a time, so that it does not starve a server's clients. At a high rate its
            # reservations hardly delay them, and the lock would cost a commit for each permit.
            needs_lock = 1 / self.limits.get_rate(kind) > NEGLIGIBLE_WAIT_SECONDS
            async with self._queues[kind].batch_lock if needs_lock else nullcontext():
                slot = await self._acquire_without_timeout(kind, priority)
        else:
            slot = await self._acquire_slot(kind, priority, max_wait_seconds)
        try:
            yield
        finally:
            self._slots.release(slot)

    def record_missed_deadline(self, task: asyncio.Task[Any]) -> ArchiveRequestError | None:
        """If `task` is still waiting for a permit, count it as held back and return that failure. It keeps waiting."""
        if task not in self._waiting_tasks:
            return None
        self._record_held_back(task)
        return self._build_rate_error(max(self._queues, key=lambda kind: self._queues[kind].waiter_count))

    def record_success(self) -> None:
        if self._may_have_failures:
            with self._store.edit_usage(self.archive_id) as usage:
                if usage.failure_count >= FAILURES_BEFORE_BACKOFF:
                    log.info("%s has recovered after %d failures.", self.archive_id, usage.failure_count)
                usage.failure_count, self._may_have_failures = 0, False

    def record_failure(self, failure: ArchiveRequestError) -> None:
        """Back off for `failure.retry_seconds`, or exponentially with consecutive failures."""
        if failure.reason in NO_BACKOFF_REASONS:
            return
        now, self._may_have_failures = self._store.clock(), True
        with self._store.edit_usage(self.archive_id) as usage:
            is_new_failure = usage.paused_until <= now  # Excludes requests in flight when a backoff began.
            usage.failure_count += is_new_failure
            usage.last_failure = failure.reason.value
            if backoff_seconds := _compute_backoff_seconds(failure, usage.failure_count):
                usage.paused_until = max(usage.paused_until, now + backoff_seconds)
            if is_new_failure and failure.reason is FailureReason.TOO_MANY_REQUESTS:
                usage.halve_rate(now)
                message = "%s returned 429. Backing off for %.0f s, then sending %.3g requests a second."
                log.warning(message, self.archive_id, backoff_seconds, self.limits.rate * usage.throttle_fraction)
        if is_new_failure and usage.failure_count == FAILURES_BEFORE_BACKOFF:
            log.warning("%s is failing (%s), so requests to it back off.", self.archive_id, failure.reason)

    async def _acquire_without_timeout(self, kind: EndpointKind, priority: float) -> int:
        while True:
            try:
                return await self._acquire_slot(kind, priority, None)
            except ArchiveRequestError as refusal:
                seconds = refusal.retry_seconds or 0.0
                if refusal.reason is not FailureReason.BACKING_OFF or seconds > self._get_max_backoff_seconds():
                    raise
            await asyncio.sleep(seconds)

    def _get_max_backoff_seconds(self) -> float:
        if self.read_usage().failure_count < FAILURES_BEFORE_ABORT:
            return MAX_BATCH_WAIT_SECONDS
        return 0.0 if self._has_sent else MAX_FIRST_ATTEMPT_WAIT_SECONDS

    async def _acquire_slot(self, kind: EndpointKind, priority: float, max_wait_seconds: float | None) -> int:
        """Return a concurrency slot. A request that need not wait costs one database write."""
        queues = self._queues[kind]
        slot = None if queues.waiter_count else self._slots.try_acquire(self.limits.concurrency)
        try:
            reserve = partial(self._reserve_permit, kind, priority, max_wait_seconds, slot is not None)
            reservation = await self._store.submit_edit(self.archive_id, reserve)
            if reservation is None and slot is not None:
                acquired_slot, slot = slot, None
                return acquired_slot
        finally:
            if slot is not None:
                self._slots.release(slot)
        task = asyncio.current_task()
        queues.waiter_count += 1
        self._waiting_tasks.add(task)
        try:
            return await self._wait_for_permit(kind, priority, reservation or 0.0, max_wait_seconds)
        except ArchiveRequestError as refusal:
            if refusal.reason in _THROTTLING_REASONS and priority != MIN_PRIORITY:
                self._record_held_back(task, refusal.reason)
            raise
        finally:
            queues.waiter_count -= 1
            self._waiting_tasks.discard(task)
            self._held_back_tasks.discard(task)

    def _reserve_permit(
        self, kind: EndpointKind, priority: float, max_wait_seconds: float | None, has_slot: bool, usage: ArchiveUsage
    ) -> float | ArchiveRequestError | None:
        """Return None if the request may be sent now, the delay of a reserved permit, or the refusal."""
        now = self._store.clock()
        usage.demand += priority != MIN_PRIORITY
        if usage.get_send_times(kind)[0] > now:  # The clock was set back.
            usage.set_send_times(kind, 0.0, 0.0)
        sent_at, permit_at = usage.get_send_times(kind)
        wait_seconds = max(max(sent_at, permit_at) + self._get_interval_seconds(kind, usage, now) - now, 0.0)
        if refusal := self._find_refusal(usage, now):
            return refusal
        if not self._quota.should_admit(priority, usage, self.limits.daily_quota, now):
            return _build_quota_error(now)
        if max_wait_seconds is not None and wait_seconds > max_wait_seconds:
            return ArchiveRequestError(FailureReason.RATE_LIMIT, retry_seconds=wait_seconds)
        if wait_seconds or not has_slot:
            usage.set_send_times(kind, sent_at, now + wait_seconds)
        if has_slot and wait_seconds < NEGLIGIBLE_WAIT_SECONDS:
            self._record_sent(kind, usage, now)
            return None
        return wait_seconds

    async def _wait_for_permit(
        self,
        kind: EndpointKind,
        priority: float,
        reservation: float | ArchiveRequestError,
        max_wait_seconds: float | None,
    ) -> int:
        """Return a slot after the `reservation` delay. A request that the rate refused may evict another client's."""
        clients = self._queues[kind].clients
        if isinstance(reservation, ArchiveRequestError):
            can_evict = reservation.reason is FailureReason.RATE_LIMIT and priority != MIN_PRIORITY
            if (waiter := clients.replace_waiter(CLIENT_ID.get()) if can_evict else None) is None:
                raise reservation
        else:
            waiter = clients.add_waiter(CLIENT_ID.get(), reserved_in_seconds=reservation)
        with suppress(TimeoutError):
            async with asyncio.timeout(max_wait_seconds):
                if await waiter:
                    return await self._wait_for_slot(kind)
        raise self._build_rate_error(kind)

    async def _wait_for_slot(self, kind: EndpointKind) -> int:
        """Acquire a slot, then wait for the interval since the previous request, which may have been late."""
        async with self._queues[kind].send_lock:
            while (slot := self._slots.try_acquire(self.limits.concurrency)) is None:
                await self._slots.wait()
            try:
                while wait_seconds := self._try_send(kind):
                    await asyncio.sleep(wait_seconds)
            except BaseException:
                self._slots.release(slot)
                raise
            return slot

    def _try_send(self, kind: EndpointKind) -> float:
        with self._store.edit_usage(self.archive_id) as usage:
            now, (sent_at, _) = self._store.clock(), usage.get_send_times(kind)
            if refusal := self._find_refusal(usage, now):
                raise refusal
            wait_seconds = sent_at + self._get_interval_seconds(kind, usage, now) - now
            if sent_at <= now and wait_seconds > 0:
                return wait_seconds
            self._record_sent(kind, usage, now)
            return 0.0

    def _record_sent(self, kind: EndpointKind, usage: ArchiveUsage, now: float) -> None:
        usage.set_send_times(kind, now, usage.get_send_times(kind)[1])
        usage.sent_count += 1
        self._may_have_failures, self._has_sent = usage.failure_count > 0, True

    def _record_held_back(
        self, task: asyncio.Task[Any] | None, reason: FailureReason = FailureReason.RATE_LIMIT
    ) -> None:
        """Count the request of `task` as held back, once. Log the 1st, 10th, 100th and so on."""
        if task in self._held_back_tasks:
            return
        self._held_back_tasks.add(task)
        with self._store.edit_usage(self.archive_id) as usage:
            now = self._store.clock()
            usage.held_back_count = count = usage.count_recently_held_back(now) + 1
            usage.last_held_back_at, usage.last_held_back_reason = now, reason.value
        if math.log10(count).is_integer():
            message = "Requests to %s are throttled (%s), so answers may lack its mementos. Held back so far: %d."
            log.warning(message, self.archive_id, reason, count)

    def _build_rate_error(self, kind: EndpointKind) -> ArchiveRequestError:
        retry_seconds = self._queues[kind].waiter_count / self.limits.get_rate(kind)
        return ArchiveRequestError(FailureReason.RATE_LIMIT, retry_seconds=retry_seconds)

    def _get_interval_seconds(self, kind: EndpointKind, usage: ArchiveUsage, now: float) -> float:
        return 1 / (self.limits.get_rate(kind) * usage.get_rate_fraction(now))

    def _find_refusal(self, usage: ArchiveUsage, now: float) -> ArchiveRequestError | None:
        if not self.is_listed:
            return ArchiveRequestError(FailureReason.UNLISTED)
        if usage.paused_until > now:
            return ArchiveRequestError(FailureReason.BACKING_OFF, retry_seconds=usage.paused_until - now)
        return _build_quota_error(now) if usage.sent_count >= self.limits.daily_quota else None


class QuotaFilter:
    """If the remaining quota covers a third of the expected demand, admits the top third by priority."""

    def __init__(self) -> None:
        self._recent_priorities: deque[float] = deque(maxlen=PRIORITY_WINDOW_SIZE)

    def should_admit(self, priority: float, usage: ArchiveUsage, daily_quota: int, now: float) -> bool:
        if MIN_PRIORITY < priority < MAX_PRIORITY:
            self._recent_priorities.append(priority)
        remaining_quota, demand = daily_quota - usage.sent_count, estimate_remaining_demand(usage, now)
        if remaining_quota >= demand:
            return True
        higher_count = sum(other > priority for other in self._recent_priorities)
        return priority != MIN_PRIORITY and higher_count <= len(self._recent_priorities) * remaining_quota / demand


def estimate_remaining_demand(usage: ArchiveUsage, now: float) -> float:
    """Return the requests expected until midnight UTC: yesterday's prorated, or today's if it is higher."""
    if usage.demand > usage.demand_yesterday:
        return usage.demand
    return usage.demand_yesterday * (1 - now % DAY_SECONDS / DAY_SECONDS)


def _build_quota_error(now: float) -> ArchiveRequestError:
    return ArchiveRequestError(FailureReason.QUOTA, retry_seconds=DAY_SECONDS - now % DAY_SECONDS)


def _compute_backoff_seconds(failure: ArchiveRequestError, failure_count: int) -> float:
    """Return the longer of Retry-After and the exponential backoff for `failure_count`."""
    if failure.reason is FailureReason.TOO_MANY_REQUESTS and failure.retry_seconds is None:
        initial_seconds, doublings = BACKOFF_AFTER_429_SECONDS, max(failure_count - 1, 0)
    else:
        initial_seconds, doublings = INITIAL_BACKOFF_SECONDS, failure_count - FAILURES_BEFORE_BACKOFF
    backoff_seconds = min(initial_seconds * 2.0 ** min(doublings, 20), MAX_BACKOFF_SECONDS) if doublings >= 0 else 0.0
    return max(min(failure.retry_seconds or 0.0, MAX_RETRY_AFTER_SECONDS), backoff_seconds)
