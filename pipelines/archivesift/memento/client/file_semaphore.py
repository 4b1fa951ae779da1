"""Bounds the requests in flight to one archive, across processes."""

import asyncio
import fcntl
from contextlib import suppress
from io import FileIO
from itertools import filterfalse
from pathlib import Path

SLOT_POLL_SECONDS = 0.02


class FileSemaphore:
    """A cross-process semaphore of `concurrency` lock files. A killed process releases its locks."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._files: dict[int, FileIO] = {}
        self._acquired_slots: set[int] = set()
        self._released = asyncio.Event()

    def try_acquire(self, concurrency: int) -> int | None:
        for slot in filterfalse(self._acquired_slots.__contains__, range(concurrency)):
            if slot not in self._files:
                self._files[slot] = self._stem.with_suffix(f".{slot}").open("ab", buffering=0)
            with suppress(BlockingIOError):
                fcntl.flock(self._files[slot], fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._acquired_slots.add(slot)
                return slot
        return None

    def release(self, slot: int) -> None:
        if file := self._files.get(slot):
            fcntl.flock(file, fcntl.LOCK_UN)
        self._acquired_slots.discard(slot)
        self._released.set()

    async def wait(self) -> None:
        """Return when this process releases a slot, or after `SLOT_POLL_SECONDS`."""
        self._released.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(SLOT_POLL_SECONDS):
                await self._released.wait()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
