"""Group commit for SQLite: small writes share a transaction, since a commit costs more than a write."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from archivesift.memento.client.call_batcher import CallBatcher


@contextmanager
def begin_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    with connection:
        connection.execute("begin immediate")
        yield


class GroupCommit:
    """Commits concurrent writes together, in one call of `open_transaction`."""

    def __init__(self, open_transaction: Callable[[], AbstractContextManager[None]]) -> None:
        self._open_transaction = open_transaction
        self._batcher = CallBatcher(self._commit_writes)

    def submit_write[T](self, write: Callable[[], T]) -> asyncio.Future[T]:
        """Return a future of `write()` that resolves after the commit. One error fails the whole group."""
        return self._batcher.submit_item(write)

    def _commit_writes(self, writes: list[Callable[[], Any]]) -> list[Any]:
        with self._open_transaction():
            return [write() for write in writes]
