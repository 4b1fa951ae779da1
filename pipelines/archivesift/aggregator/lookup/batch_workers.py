"""The worker loop and settings that a probe and a batch lookup share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.poller import Poller
from archivesift.aggregator.lookup.state import connect_state_database, read_last_config
from archivesift.aggregator.options import AggregatorSettings
from archivesift.errors import InputError
from archivesift.messages import Message
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

TICK_SECONDS = 2.0


def read_server_settings(workspace: Workspace) -> AggregatorSettings:
    """Return the settings that the server last ran with, or the defaults if it has not run."""
    with connect_state_database(workspace) as connection:
        return config.settings if (config := read_last_config(connection)) else AggregatorSettings()


async def run_workers(
    workspace: Workspace,
    poller: Poller,
    workers: Iterable[Coroutine[None, None, None]],
    *,
    on_tick: Callable[[], None] = lambda: None,
) -> None:
    """Await `workers`. On each tick, reload the archive list, run health checks and flush the outbox."""
    await poller.check_archives()
    tasks, list_error = list(map(asyncio.create_task, workers)), None
    try:
        pending = set(tasks)
        while pending:  # A worker that ends during the flush is still pending, so a last check follows it.
            _, pending = await asyncio.wait(pending, timeout=TICK_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
            await asyncio.gather(*(task for task in tasks if task.done()))  # Raises what a worker raised.
            list_error = _reload_archive_list(poller, list_error)
            await poller.check_archives()
            on_tick()
            await asyncio.to_thread(outbox.flush_attempts, workspace)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _reload_archive_list(poller: Poller, previous_error: str | None) -> str | None:
    try:
        poller.reload_archive_list()
    except InputError as error:
        if str(error) != previous_error:
            log.warning(Message(t"The list of archives was not reloaded. {error.message}"))
        return str(error)
    return None
