"""A response's body, kept compressed once it is long, since a TimeMap of 45 MB shrinks to a tenth."""

from collections.abc import Iterator

from isal import isal_zlib

BLOCK_BYTES = 2**18


class ResponseBody:
    def __init__(self) -> None:
        self.size_bytes = 0
        self._blocks: list[bytes] = []
        self._tail = bytearray()

    def append(self, chunk: bytes) -> None:
        self.size_bytes += len(chunk)
        self._tail += chunk
        if len(self._tail) >= BLOCK_BYTES:
            self._blocks.append(isal_zlib.compress(self._tail, 1))
            self._tail.clear()

    def __iter__(self) -> Iterator[bytes]:
        yield from map(isal_zlib.decompress, self._blocks)
        yield bytes(self._tail)
