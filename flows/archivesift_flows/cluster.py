"""Remote workers through Dask. Without a scheduler, neither Dask nor Prefect is imported."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from cachetools.func import ttl_cache

from archivesift.crawls.workers import Workers, start_local_workers
from archivesift.errors import InputError, MissingToolError
from archivesift.messages import RunShellCommand

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 120
RECOUNT_INTERVAL_SECONDS = 5


def open_workers(scheduler: str | None = None, *, local_count: int | None = None) -> AbstractContextManager[Workers]:
    """Return the workers of the Dask `scheduler`, such as `tcp://host:8786`, or `local_count` local ones.

    `scheduler` defaults to the variable `ARCHIVESIFT_SCHEDULER`.
    """
    scheduler = scheduler or os.environ.get("ARCHIVESIFT_SCHEDULER")
    return _open_dask_workers(scheduler) if scheduler else start_local_workers(local_count)


@contextmanager
def _open_dask_workers(scheduler: str) -> Iterator[Workers]:
    os.environ.setdefault("DO_NOT_TRACK", "1")  # Importing Prefect may otherwise report usage.
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError as error:
        raise MissingToolError(t"A scheduler needs Dask. {RunShellCommand('pip install prefect-dask')}.") from error
    settings = {"timeout": CONNECT_TIMEOUT_SECONDS, "set_as_default": False}
    with ExitStack() as stack:
        try:
            client = stack.enter_context(DaskTaskRunner(address=scheduler, client_kwargs=settings)).client
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                t"No Dask worker responds at {scheduler} ({error}). "
                t"{RunShellCommand('dask scheduler')} and {RunShellCommand('dask worker')}."
            ) from error

        @ttl_cache(ttl=RECOUNT_INTERVAL_SECONDS)  # Workers join and leave.
        def count_threads() -> int:
            return sum(client.nthreads().values())

        # Not pure: the same job must run again in a later load, when its file may have changed.
        yield Workers(client.get_executor(pure=False), count_threads)
