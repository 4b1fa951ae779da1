"""Seekable streams over a crawl file: uncompressed, in gzip members, or in Zstandard frames."""

import re
from collections.abc import Callable
from compression import zstd
from typing import IO, Any, NamedTuple

from isal import igzip_lib

from archivesift.files.containers import (
    ZSTD_DICTIONARY_MAGIC,
    ZSTD_MAGIC,
    ExpansionLimit,
    InflateError,
    read_zstd_dictionary,
)

GZIP_MAGIC = b"\x1f\x8b\x08"
CHUNK_BYTES = 1 << 17

Position = tuple[int, int]
"""An offset in the file, and the number of inflated bytes to skip from there."""


class Compression(NamedTuple):
    """A member compression format. Zstandard calls its members frames."""

    name: str
    magic: bytes
    make_decompressor: Callable[[], Any]


GZIP = Compression("gzip", GZIP_MAGIC, lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP))


class CorruptMemberError(Exception):
    """A member does not inflate, or fails its checksum."""


class RecordStream:
    """A buffered reader of an uncompressed file. Subclasses override `_read_chunk`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._buffer, self._offset = b"", 0

    @property
    def position(self) -> Position:
        """The position of the next byte. Call `peek` first, to advance to the member that contains it."""
        return self._file.tell() - (len(self._buffer) - self._offset), 0

    def seek(self, position: Position) -> None:
        buffered_bytes = self._file.tell() - sum(position)
        if 0 < buffered_bytes <= len(self._buffer):
            self._offset = len(self._buffer) - buffered_bytes
        else:
            self._file.seek(sum(position))
            self._buffer, self._offset = b"", 0

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or as many as remain, without moving."""
        while len(self._buffer) - self._offset < size and self._fill_buffer():
            pass
        return self._buffer[self._offset : self._offset + size]

    def peek_in_member(self, size: int) -> bytes:
        """Like `peek`, but stop at the end of the member, so that `position` stays valid."""
        while len(self._buffer) - self._offset < size and self._fill_buffer(is_within_member=True):
            pass
        return self._buffer[self._offset : self._offset + size]

    def match(self, pattern: re.Pattern[bytes], max_bytes: int) -> re.Match[bytes] | None:
        """Match `pattern` at the next byte, within about `max_bytes`, and advance past the match."""
        while not (match := pattern.match(self._buffer, self._offset, self._offset + max_bytes)):
            if len(self._buffer) - self._offset >= max_bytes or not self._fill_buffer():
                return None
        self._offset = match.end()
        return match

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes of the current record, or b"" if it is truncated here."""
        if self._offset == len(self._buffer) and not self._fill_buffer():
            return b""
        if self._is_at_new_record():
            return b""
        chunk = self._buffer[self._offset : self._offset + size]
        self._offset += len(chunk)
        return chunk

    def skip(self, size: int) -> int:
        """Advance up to `size` bytes within the current record, and return the number skipped."""
        if self._offset + size <= len(self._buffer) and not self._is_at_new_record():
            self._offset += size
            return size
        remaining = size
        while remaining and (chunk := self.read(remaining)):
            remaining -= len(chunk)
        return size - remaining

    def find(self, pattern: re.Pattern[bytes], overlap: int) -> bool:
        """Advance to the next match of `pattern`, which is at most `overlap` bytes long, or else to the end."""
        while not (match := pattern.search(self._buffer, self._offset)):
            self._offset = max(self._offset, len(self._buffer) - overlap)
            if not self._fill_buffer():
                self._offset = len(self._buffer)
                return False
        self._offset = match.start()
        return True

    def _fill_buffer(self, *, is_within_member: bool = False) -> bool:
        chunk = self._read_chunk(is_within_member=is_within_member)
        if chunk:
            self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)

    def _read_chunk(self, *, is_within_member: bool) -> bytes:
        return self._file.read(CHUNK_BYTES)

    def _is_at_new_record(self) -> bool:
        return False


class MemberStream(RecordStream):
    """Reads across compressed members, each of which can contain one record, many, or part of one."""

    def __init__(self, file: IO[bytes], limit: ExpansionLimit, compression: Compression) -> None:
        super().__init__(file)
        self._limit, self.compression = limit, compression
        self._start_at(0)

    @property
    def position(self) -> Position:
        skip_bytes = self._inflated_bytes - (len(self._buffer) - self._offset)
        return (
            (self.member_offset, skip_bytes)
            if skip_bytes >= 0
            else (self._previous_member[0], self._previous_member[1] + skip_bytes)
        )

    @property
    def is_truncated(self) -> bool:
        """Whether the file ended inside a member."""
        return self._has_ended and not self._inflater.eof

    def seek(self, position: Position) -> None:
        offset, skip_bytes = position
        if offset != self.member_offset or skip_bytes < self._inflated_bytes - len(self._buffer):
            self._start_at(offset)
        while self._inflated_bytes < skip_bytes:
            self._offset = len(self._buffer)
            if not self._fill_buffer():
                return
        self._offset = len(self._buffer) - (self._inflated_bytes - skip_bytes)

    def find_member(self, offset: int, pattern: re.Pattern[bytes]) -> bool:
        """Advance to the first member after `offset` whose content matches `pattern`."""
        raw = RecordStream(self._file)
        while True:
            raw.seek((offset, 1))
            if not raw.find(re.compile(re.escape(self.compression.magic)), len(self.compression.magic)):
                return False
            offset = raw.position[0]
            # Zstandard produces no output until it has a complete block.
            if pattern.match(inflate_prefix(raw.peek(CHUNK_BYTES + 4096), self.compression)):
                self._start_at(offset)
                return True

    def _start_at(self, offset: int) -> None:
        self._file.seek(offset)
        self._buffer, self._offset = b"", 0
        self._unused, self._has_ended = b"", False
        self.member_offset, self._inflated_bytes = offset, 0
        self._previous_member = (offset, 0)
        self._inflater = self.compression.make_decompressor()

    def _read_chunk(self, *, is_within_member: bool) -> bytes:
        while not self._has_ended:
            if self._inflater.eof and is_within_member:
                return b""
            if self._inflater.eof and not self._start_next_member():
                break
            data = self._read_input() if self._inflater.needs_input else b""
            if not data and self._inflater.needs_input:
                break
            try:
                chunk: bytes = self._inflater.decompress(data, CHUNK_BYTES)
            except (InflateError, zstd.ZstdError) as error:
                raise CorruptMemberError(str(error)) from error
            if chunk:
                self._inflated_bytes += len(chunk)
                self._limit.consume(len(chunk))
                return chunk
        self._has_ended = True
        return b""

    def _read_input(self) -> bytes:
        # Small reads, since whatever lies beyond the member's end is copied.
        data, self._unused = self._unused, b""
        return data or self._file.read(1 << 15)

    def _start_next_member(self) -> bool:
        data = self._inflater.unused_data or self._read_input()
        while data and not (data := data.lstrip(b"\0")):  # Tapes and some crawlers pad with zeros.
            data = self._read_input()
        if not data:
            return False
        if self._inflated_bytes:
            self._previous_member = (self.member_offset, self._inflated_bytes)
        self._unused, self.member_offset, self._inflated_bytes = data, self._file.tell() - len(data), 0
        self._inflater = self.compression.make_decompressor()
        return True

    def _is_at_new_record(self) -> bool:
        is_member_start = len(self._buffer) - self._offset == self._inflated_bytes
        return is_member_start and self._buffer.startswith(b"WARC/1.", self._offset)


def inflate_prefix(data: bytes, compression: Compression = GZIP) -> bytes:
    """Return the first 512 decompressed bytes of the member `data`, or b"" if it is corrupt."""
    try:
        prefix: bytes = compression.make_decompressor().decompress(data, 512)
    except InflateError, zstd.ZstdError:
        return b""
    return prefix


def open_stream(file: IO[bytes], limit: ExpansionLimit, *, is_gzip: bool) -> RecordStream:
    """Return a stream at the start of `file`. A damaged dictionary raises `CorruptMemberError`."""
    file.seek(0)
    has_dictionary = file.read(4) == ZSTD_DICTIONARY_MAGIC
    file.seek(0)
    if not has_dictionary:
        return MemberStream(file, limit, GZIP) if is_gzip else RecordStream(file)
    try:
        dictionary = read_zstd_dictionary(file)
        compression = Compression("Zstandard", ZSTD_MAGIC, lambda: zstd.ZstdDecompressor(dictionary))
        return MemberStream(file, limit, compression)
    except zstd.ZstdError as error:
        raise CorruptMemberError(str(error)) from error
