"""Sorted, compressed lists of mementos, so that a long TimeMap takes little memory and time.

A list is a sequence of zlib blocks of `SECONDS URI-M` lines. Indexing decompresses one block, so a binary search of
350,000 mementos decompresses about ten. Bulk work uses Polars frames of `seconds` and `uri_m`.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, chain
from operator import attrgetter
from typing import Self, overload

import polars as pl
from isal import isal_zlib

from archivesift.memento.timemaps import Memento

MAX_INLINE_MEMENTOS = 500
"""Up to this count, plain Python is faster than Polars, and needs no thread."""

MEMENTOS_PER_BLOCK = 256
MEMENTOS_PER_FRAME = 4_096

_INDEX_MAGIC = b"indexed:"  # Not a valid zlib header.
_INTEGER_BYTES = 8


class MementoList(Sequence[Memento]):
    """Distinct mementos in order, to the second. No URI-M may hold a line break.

    `packed` is what the cache stores: nothing, one block, or an index followed by several blocks.
    """

    def __init__(self, packed: bytes | None, count: int) -> None:
        self.packed = packed
        self._count = count
        self._lines: dict[int, list[bytes]] = {}
        # Each block's first index and byte offset, followed by the end of the last block.
        self._starts: Sequence[int] = (0, count)
        self._offsets: Sequence[int] = (0, len(packed or b""))
        if packed and packed.startswith(_INDEX_MAGIC):
            offset = len(_INDEX_MAGIC) + _INTEGER_BYTES
            index = array("q", packed[offset : offset + int.from_bytes(packed[len(_INDEX_MAGIC) : offset])])
            self._starts, self._offsets = index[::2], index[1::2]

    @classmethod
    def from_mementos(cls, mementos: Iterable[Memento]) -> Self:
        if isinstance(mementos, cls):
            return mementos
        pairs = sorted({(int(captured_at.timestamp()), uri_m) for captured_at, uri_m in mementos})
        return cls._from_blocks(_compress_lines([f"{seconds} {uri_m}" for seconds, uri_m in pairs]))

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """Build a list from the columns `seconds` and `uri_m` of `frame`, in any order."""
        return cls._from_blocks(_compress_frame(frame))

    @classmethod
    def merge(cls, parts: Iterable[Sequence[Memento]]) -> Self:
        """Merge `parts` one time range at a time, to bound memory."""
        lists = [cls.from_mementos(part) for part in parts if part]
        if len(lists) == 1:
            return lists[0]
        return cls._from_blocks(block for frame in _iter_time_ranges(lists) for block in _compress_frame(frame))

    @classmethod
    def _from_blocks(cls, counted_blocks: Iterable[tuple[int, bytes]]) -> Self:
        counts, blocks = tuple(zip(*counted_blocks, strict=True)) or ((), ())
        if len(blocks) <= 1:
            return cls(b"".join(blocks) or None, sum(counts))
        index_bytes = 2 * _INTEGER_BYTES * (len(blocks) + 1)
        header = _INDEX_MAGIC + index_bytes.to_bytes(_INTEGER_BYTES)
        offsets = accumulate(map(len, blocks), initial=len(header) + index_bytes)
        index = array("q", chain(*zip(accumulate(counts, initial=0), offsets, strict=True)))
        return cls(b"".join([header, index.tobytes(), *blocks]), sum(counts))

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Memento: ...
    @overload
    def __getitem__(self, index: slice) -> list[Memento]: ...
    def __getitem__(self, index: int | slice) -> Memento | list[Memento]:
        if isinstance(index, slice):
            return [self[position] for position in range(self._count)[index]]
        index = range(self._count)[index]
        block = bisect_right(self._starts, index) - 1
        if (lines := self._lines.get(block)) is None:
            lines = self._decompress_block(block).split(b"\n")
            self._lines = {block: lines}  # The next read is likely to be nearby.
        return _parse_line(lines[index - self._starts[block]])

    def __iter__(self) -> Iterator[Memento]:
        for block in range(len(self._starts) - 1 if self._count else 0):
            yield from map(_parse_line, self._decompress_block(block).split(b"\n"))

    def __contains__(self, memento: object) -> bool:
        return isinstance(memento, Memento) and self[(index := bisect_left(self, memento)) : index + 1] == [memento]

    def has_substring(self, text: str) -> bool:
        """Return whether any `SECONDS URI-M` line contains `text`."""
        blocks = range(len(self._starts) - 1 if self._count else 0)
        return any(text.encode() in self._decompress_block(block) for block in blocks)

    def to_frame(self, start: int, stop: int) -> pl.DataFrame:
        """Return the mementos in `range(start, stop)`, which must not be empty."""
        first, last = (bisect_right(self._starts, index) - 1 for index in (start, stop - 1))
        text = b"\n".join(map(self._decompress_block, range(first, last + 1))).decode()
        lines = pl.Series([text]).str.split("\n")[0].slice(start - self._starts[first], stop - start)
        fields: pl.DataFrame = lines.str.splitn(" ", 2).struct.rename_fields(["seconds", "uri_m"]).struct.unnest()
        return fields.cast({"seconds": pl.Int64})

    def _decompress_block(self, block: int) -> bytes:
        return isal_zlib.decompress((self.packed or b"")[self._offsets[block] : self._offsets[block + 1]])


def merge_mementos(parts: Sequence[Sequence[Memento]]) -> Sequence[Memento]:
    """Return the distinct mementos of `parts` in order. Only a long result is packed, as a `MementoList`."""
    return sorted(set(chain(*parts))) if sum(map(len, parts)) <= MAX_INLINE_MEMENTOS else MementoList.merge(parts)


def _parse_line(line: bytes) -> Memento:
    seconds, _, uri_m = line.partition(b" ")
    return Memento(datetime.fromtimestamp(int(seconds), UTC), uri_m.decode())


def _compress_lines(lines: list[str]) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(lines), MEMENTOS_PER_BLOCK):
        block = lines[start : start + MEMENTOS_PER_BLOCK]
        yield len(block), isal_zlib.compress("\n".join(block).encode(), 1)


def _compress_frame(frame: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    lines = frame.sort("seconds", "uri_m").select(pl.format("{} {}", "seconds", "uri_m")).to_series()
    return _compress_lines(lines.filter(lines.ne_missing(lines.shift())).to_list())


def _iter_time_ranges(lists: Sequence[MementoList]) -> Iterator[pl.DataFrame]:
    """Yield the mementos of `lists` in consecutive time ranges of about `MEMENTOS_PER_FRAME` rows."""
    step = 4 * MEMENTOS_PER_BLOCK
    samples = sorted(part[index].datetime for part in lists for index in range(step, len(part), step))
    starts, first_datetimes = [0] * len(lists), [part[0].datetime for part in lists]
    for end in (*samples[MEMENTOS_PER_FRAME // step :: MEMENTOS_PER_FRAME // step], datetime.max.replace(tzinfo=UTC)):
        stops = [  # The parts of one TimeMap hardly overlap, so most need no search.
            bisect_left(part, end, lo=start, key=attrgetter("datetime")) if first_datetime < end else 0
            for part, start, first_datetime in zip(lists, starts, first_datetimes, strict=True)
        ]
        if frames := [p.to_frame(a, b) for p, a, b in zip(lists, starts, stops, strict=True) if a < b]:
            yield pl.concat(frames)
        starts = stops
