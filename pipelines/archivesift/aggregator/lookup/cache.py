"""The SQLite cache of results by URI and archive, with TTLs and LRU eviction."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from archivesift.aggregator.options import AggregatorSettings
from archivesift.aggregator.settings import HOUR_SECONDS, MEGABYTE
from archivesift.memento.client.failures import FailureReason
from archivesift.memento.client.fetch import ArchiveResult
from archivesift.memento.memento_list import MementoList, merge_mementos
from archivesift.memento.timemaps import Memento

INCOMPLETE_TTL_SECONDS = HOUR_SECONDS
ACCESS_RESOLUTION_SECONDS = 60  # Limits updates of `used_at` to one a minute for each URI.
EVICTION_BATCH_SIZE = 8
ROW_OVERHEAD_BYTES = 200  # Excludes the URI and the mementos.


class CacheEntry(NamedTuple):
    """One archive's result for one URI.

    `reason` is the `FailureReason` of an incomplete TimeMap. For a TimeGate's result it ends in "@" and the request's
    `variant_key`, and the entry is valid only for that key.
    """

    archive_id: str
    polled_at: float
    used_at: float
    sampling_rate: float
    reason: str | None
    memento_count: int
    packed: bytes | None
    mementos: Sequence[Memento] = ()
    """The content of `packed`, if the entry was just built from a TimeMap. It is not stored."""

    @classmethod
    def from_result(
        cls, archive_id: str, result: ArchiveResult, now: float, sampling_rate: float, variant_key: str = ""
    ) -> Self:
        reason = result.failure.reason.value if result.failure else None
        if result.is_partial:
            reason = f"{reason or ''}@{variant_key}"
        if not result.mementos:
            return cls(archive_id, now, now, sampling_rate, reason, 0, None)
        mementos = () if result.is_partial else merge_mementos([result.mementos])
        stored = MementoList.from_mementos(mementos or result.mementos)
        return cls(archive_id, now, now, sampling_rate, reason, len(stored), stored.packed, mementos)

    @property
    def is_partial(self) -> bool:
        return "@" in (self.reason or "")

    @property
    def failure_reason(self) -> FailureReason | None:
        return FailureReason(reason) if (reason := (self.reason or "").partition("@")[0]) else None

    @property
    def is_truncated(self) -> bool:
        """Whether the TimeMap exceeded a size or page limit."""
        return self.reason in (FailureReason.TOO_LARGE, FailureReason.TOO_MANY_PAGES)

    def unpack_mementos(self) -> Sequence[Memento]:
        return self.mementos or MementoList(self.packed, self.memento_count)

    def get_time_range(self) -> tuple[float, float] | tuple[None, None]:
        """Return the first and last memento's epoch seconds, or Nones for a miss or a partial entry."""
        if self.is_partial or not self.memento_count:
            return None, None
        mementos = self.unpack_mementos()
        return mementos[0].datetime.timestamp(), mementos[-1].datetime.timestamp()


class LookupCache:
    """TTLs are applied on read, so a changed TTL applies to existing entries too."""

    def __init__(self, connection: sqlite3.Connection, settings: AggregatorSettings) -> None:
        self._connection = connection
        self._hit_ttl_seconds = settings.hit_hours * HOUR_SECONDS
        self._miss_ttl_seconds = settings.miss_hours * HOUR_SECONDS
        self.max_bytes = int(settings.cache_mb * MEGABYTE)
        self._database = "temp" if settings.no_record else "main"
        self._unmeasured_bytes = self.max_bytes

    def read_entries(self, uri_r: str, now: float) -> dict[str, CacheEntry]:
        """Return the entries of `uri_r` by archive id, including stale ones, and update `used_at`."""
        rows = self._connection.execute(
            """select archive_id, polled_at, used_at, sampling_rate, reason, memento_count, mementos
            from cache where uri_r = ?""",
            [uri_r],
        )
        entries = {row[0]: CacheEntry(*row) for row in rows}
        if any(e.used_at < e.polled_at or e.used_at < now - ACCESS_RESOLUTION_SECONDS for e in entries.values()):
            with suppress(sqlite3.OperationalError):  # A full disk must not fail a cache hit.
                self._connection.execute("update cache set used_at = ? where uri_r = ?", [now, uri_r])
        return entries

    def is_fresh(self, entry: CacheEntry, now: float, variant_key: str = "") -> bool:
        ttl_seconds = self._hit_ttl_seconds if entry.memento_count else self._miss_ttl_seconds
        if entry.reason:
            if entry.is_partial and entry.reason.partition("@")[2] != variant_key:
                return False
            ttl_seconds = min(ttl_seconds, INCOMPLETE_TTL_SECONDS)
        return now - entry.polled_at < ttl_seconds

    def write_entry(self, uri_r: str, entry: CacheEntry, *, is_used: bool) -> None:
        """Upsert `entry`. An existing row's `used_at` changes only if `is_used`.

        A partial entry never replaces a TimeMap, which remains the fallback if the archive fails.
        """
        self._connection.execute(
            """insert into cache values (?, ?, ?, ?, ?, ?, ?, ?)
            on conflict do update set
                polled_at = excluded.polled_at, used_at = iif(?, excluded.used_at, used_at),
                sampling_rate = excluded.sampling_rate, reason = excluded.reason,
                memento_count = excluded.memento_count, mementos = excluded.mementos
            where ? or memento_count = 0 or instr(reason, '@')""",
            [uri_r, *entry[:-1], is_used, not entry.is_partial],
        )
        self._unmeasured_bytes += ROW_OVERHEAD_BYTES + 2 * len(uri_r) + len(entry.packed or b"")
        if self._unmeasured_bytes > self.max_bytes / 1_000:
            self._evict_entries()

    def _evict_entries(self) -> None:
        self._unmeasured_bytes = 0
        query = "delete from cache where rowid in (select rowid from cache order by used_at limit ?)"
        # A lowered `max_bytes` is reached over many writes, so that none blocks the server for long.
        for _ in range(1_000):
            if self.get_size_bytes() <= self.max_bytes:
                break
            if not self._connection.execute(query, [EVICTION_BATCH_SIZE]).rowcount:
                break

    def drop_misses(self, archive_id: str, *, since: float) -> None:
        query = "delete from cache where archive_id = ? and memento_count = 0 and polled_at > ?"
        self._connection.execute(query, [archive_id, since])

    def list_stale_uris(self, archive_id: str, now: float, *, limit: int) -> list[tuple[str, float]]:
        """Return up to `limit` expired URIs with sampling rates: hits first, then the most recently used.

        Only URIs requested since their last poll qualify, so an unused URI is re-polled once.
        """
        return self._connection.execute(
            """select uri_r, sampling_rate from cache
            where archive_id = ? and used_at >= polled_at and polled_at <= ? - iif(memento_count > 0, ?, ?)
            order by memento_count > 0 desc, used_at desc limit ?""",
            [archive_id, now, self._hit_ttl_seconds, self._miss_ttl_seconds, limit],
        ).fetchall()

    def exclude_from_repolling(self, uri_r: str, archive_id: str) -> None:
        """Exclude the entry from `list_stale_uris` until a client requests `uri_r` again."""
        query = "update cache set used_at = min(used_at, polled_at - 1) where uri_r = ? and archive_id = ?"
        self._connection.execute(query, [uri_r, archive_id])

    def get_size_bytes(self) -> int:
        """Return the database's size without its free pages, which SQLite reuses."""
        page_count, free_page_count, page_bytes = (
            int(self._connection.execute(f"pragma {self._database}.{name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (page_count - free_page_count) * page_bytes
