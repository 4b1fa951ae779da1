"""Snapshots of the grid's result order, so that pagination shows every PDF exactly once.

Each decision changes the scores and can remove a PDF from a filter, so the order is fixed at the first page.
"""

import secrets
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from archivesift.files.atomic_io import write_atomically
from archivesift.files.paths import path_exists
from archivesift.review.collection.strata import Keys

MAX_CACHED_KEYS = 5_000_000
MAX_FILE_COUNT = 50


class GridOrderCache:
    """An LRU cache. A result is written to `directory` on its first `get`, and then survives a restart."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._cache = LRUCache[str, Keys](
            MAX_CACHED_KEYS, getsizeof=lambda keys: min(len(keys) + 1000, MAX_CACHED_KEYS)
        )
        self._lock = threading.Lock()

    def add(self, keys: Keys) -> str:
        """Cache `keys`, and return a new result ID."""
        result_id = secrets.token_hex(6)
        with self._lock:
            self._cache[result_id] = keys
        return result_id

    def get(self, result_id: str) -> Keys | None:
        """Return the keys of `result_id`, or None if they were evicted."""
        path = self._directory / f"{result_id}.npy"
        with self._lock:
            keys = self._cache.get(result_id)
        with suppress(OSError, ValueError, EOFError):  # The file is only a cache.
            if keys is None:
                return np.asarray(np.load(path))
            if not path_exists(path):
                self._save(path, keys)
        return keys

    def _save(self, path: Path, keys: Keys) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        for old_path in sorted(self._directory.glob("*.npy"), key=lambda file: -file.stat().st_mtime)[
            MAX_FILE_COUNT - 1 :
        ]:
            old_path.unlink()
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, keys)
