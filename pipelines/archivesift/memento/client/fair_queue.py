"""Distributes an archive's reserved send times among clients in round-robin order."""

import asyncio
from collections import deque
from contextvars import ContextVar

CLIENT_ID = ContextVar("CLIENT_ID", default="")
"""The client on whose behalf the current task sends requests. It is never stored."""


class FairQueue:
    """Each reservation wakes one waiter: the oldest of the next client, whichever client made the reservation.

    A waiter is a future. Its result is True for a permit, and False if it was evicted. It may be cancelled.
    """

    def __init__(self) -> None:
        self._waiters: dict[str, deque[asyncio.Future[bool]]] = {}  # In round-robin order.

    def add_waiter(self, client_id: str, *, reserved_in_seconds: float) -> asyncio.Future[bool]:
        """Enqueue a waiter for `client_id`, with a reservation that is due in `reserved_in_seconds`."""
        asyncio.get_running_loop().call_later(reserved_in_seconds, self._wake_next_waiter)
        return self._enqueue(client_id)

    def replace_waiter(self, client_id: str) -> asyncio.Future[bool] | None:
        """Enqueue a waiter by evicting the newest of the longest queue. Return None if that would not be fairer."""
        longest_queue = max(self._waiters.values(), key=len, default=deque())
        if len(longest_queue) <= len(self._waiters.get(client_id, ())) + 1:
            return None
        if not (evicted := longest_queue.pop()).done():
            evicted.set_result(False)
        return self._enqueue(client_id)

    def _enqueue(self, client_id: str) -> asyncio.Future[bool]:
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(client_id, deque()).append(waiter)
        return waiter

    def _wake_next_waiter(self) -> None:
        while self._waiters:
            client_id = next(iter(self._waiters))
            queue = self._waiters.pop(client_id)
            while len(queue) > 1 and queue[0].done():
                queue.popleft()
            waiter = queue.popleft()
            if queue:
                self._waiters[client_id] = queue
            if not waiter.done():
                waiter.set_result(True)
                return
