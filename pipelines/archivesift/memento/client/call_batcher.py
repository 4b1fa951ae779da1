"""Combines the concurrent calls of a function whose cost is mostly per call, such as a commit or a prediction."""

import asyncio
import time
from collections.abc import Callable, Iterable

MAX_DELAY_ITERATIONS = 16
"""A lookup reaches its next commit within this many iterations. An idle event loop runs them in about 0.1 ms."""
MAX_DELAY_CPU_SECONDS = 0.05


class CallBatcher[Item, Result]:
    """Passes the submitted items to one call of `process_items`, which returns a result for each.

    The call is delayed by `MAX_DELAY_ITERATIONS` of the event loop, or `MAX_DELAY_CPU_SECONDS` if that is shorter.
    Under load, concurrent lookups thus pass each stage together, which also uses the CPU's caches better.
    """

    def __init__(self, process_items: Callable[[list[Item]], Iterable[Result]]) -> None:
        self._process_items = process_items
        self._pending: list[tuple[Item, asyncio.Future[Result]]] = []

    def submit_item(self, item: Item) -> asyncio.Future[Result]:
        """Return a future of the result for `item`. An error fails the whole batch, and a cancelled item is omitted."""
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._process_when_due, MAX_DELAY_ITERATIONS, time.thread_time() + MAX_DELAY_CPU_SECONDS)
        self._pending.append((item, future := loop.create_future()))
        return future

    def _process_when_due(self, remaining_iterations: int, cpu_deadline: float) -> None:
        if remaining_iterations > 1 and time.thread_time() < cpu_deadline:
            asyncio.get_running_loop().call_soon(self._process_when_due, remaining_iterations - 1, cpu_deadline)
            return
        batch, self._pending = [pair for pair in self._pending if not pair[1].cancelled()], []
        try:
            results = self._process_items([item for item, _ in batch]) if batch else ()
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
