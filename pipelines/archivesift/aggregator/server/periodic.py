"""The server's background tasks: flushing, reloading, health checks and expiry."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from itertools import chain
from typing import Any

from archivesift.aggregator.lookup import erasure, outbox
from archivesift.aggregator.lookup.archive_selection import MatchedRouter
from archivesift.aggregator.lookup.lookup_service import Aggregator
from archivesift.aggregator.lookup.monitoring import RecallEstimates, read_recalls
from archivesift.aggregator.lookup.state import save_config, save_levels
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.errors import explain_error
from archivesift.memento.archives import ArchiveList
from archivesift.memento.client.usage import DAY_SECONDS
from archivesift.messages import Message
from archivesift.routing.prediction.served_archives import record_served_archives
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

FLUSH_SECONDS = 2.0
TICK_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 2.0
EXPIRY_SECONDS = 3_600.0
# The estimate reads a week of lookups, so it is cached for this multiple of its computation time.
RECALL_TTL_FACTOR = 10


class PeriodicTasks:
    def __init__(self, workspace: Workspace, aggregator: Aggregator) -> None:
        self._workspace, self._aggregator = workspace, aggregator
        self._errors: dict[str, Message] = {}
        self._saved_config: AggregatorConfig | None = None
        self._saved_levels: Mapping[str, Any] | None = None
        self._recalls, self._recalls_expire_at = RecallEstimates(), 0.0
        self._estimated_for: MatchedRouter | None = None
        self._estimate_lock = asyncio.Lock()

    @property
    def errors(self) -> list[str]:
        return [str(message) for message in (*self._errors.values(), self._aggregator.selector.load_error) if message]

    def publish_config(self) -> None:
        """Save the settings and archive ids for refreshes, batch lookups and training."""
        poller, archive_list = self._aggregator.poller, ArchiveList.load(self._workspace.root)
        save_config(poller.connection, poller.config)
        names = ((e.archive_id, archive_list.identify_archive(e.address)) for e in poller.config.endpoints)
        record_served_archives(self._workspace, chain.from_iterable(names))
        self._saved_config = poller.config

    @asynccontextmanager
    async def run_in_background(self) -> AsyncIterator[None]:
        """Run the tasks during the block. On exit, drain the requests in flight and flush the outbox."""
        settings = self._aggregator.settings
        schedule: dict[str, tuple[Callable[[], Awaitable[None]], float]] = {
            "Writing lookups to the warehouse": (self._flush_state, FLUSH_SECONDS),
            "Reloading the list of archives": (self._reload_archive_list, TICK_SECONDS),
            "Reloading the router": (self._reload_router, TICK_SECONDS),
            "Checking the archives": (self._aggregator.poller.check_archives, TICK_SECONDS),
        }
        if keep_days := settings.keep_days:
            erase = partial(asyncio.to_thread, erasure.erase_expired_lookups, self._workspace, settings)
            schedule["Erasing old lookups"] = (erase, min(EXPIRY_SECONDS, keep_days * DAY_SECONDS / 4))
        tasks = [asyncio.create_task(self._repeat_task(name, *entry)) for name, entry in schedule.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self._aggregator.drain_requests(timeout_seconds=SHUTDOWN_TIMEOUT_SECONDS)
            await self._run_task("Writing lookups to the warehouse", self._flush_state)

    async def get_recalls(self) -> RecallEstimates:
        async with self._estimate_lock:
            is_outdated = self._estimated_for is not self._aggregator.selector.matched
            if is_outdated or time.monotonic() > self._recalls_expire_at:
                await self._run_task("Estimating the live recall", self._estimate_recalls)
        return self._recalls

    async def _estimate_recalls(self) -> None:
        if matched := self._aggregator.selector.matched:
            started_at = time.monotonic()
            self._recalls = await asyncio.to_thread(read_recalls, self._workspace, matched)
            self._estimated_for = matched
            self._recalls_expire_at = started_at + (time.monotonic() - started_at) * RECALL_TTL_FACTOR

    async def _flush_state(self) -> None:
        connection, settings = self._aggregator.poller.connection, self._aggregator.settings
        if (levels := self._aggregator.selector.to_state()) and levels != self._saved_levels:
            save_levels(connection, settings.name, levels)
            self._saved_levels = levels
        if outbox.has_rows(connection):
            await asyncio.to_thread(outbox.flush_attempts, self._workspace)

    async def _reload_router(self) -> None:
        await asyncio.to_thread(self._aggregator.selector.reload_router, self._aggregator.poller.config)

    async def _reload_archive_list(self) -> None:
        poller = self._aggregator.poller
        poller.reload_archive_list()
        if poller.config is not self._saved_config:
            self.publish_config()

    async def _repeat_task(self, name: str, task: Callable[[], Awaitable[None]], interval_seconds: float) -> None:
        while True:
            await self._run_task(name, task)
            await asyncio.sleep(interval_seconds)

    async def _run_task(self, name: str, task: Callable[[], Awaitable[None]]) -> None:
        """Await `task`. An error is logged once, and stays in `errors` until the task succeeds."""
        try:
            await task()
        except Exception as error:
            cause = explain_error(error)
            message = Message(t"{name} failed: {cause or error}")
            if name not in self._errors:
                log.warning(message, exc_info=cause is None)
            self._errors[name] = message
        else:
            self._errors.pop(name, None)
