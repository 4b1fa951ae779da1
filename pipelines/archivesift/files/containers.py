"""Decompression, and tar and zip archives. Formats are detected by magic bytes.

`Layers` gives random access, to reopen a PDF later. `iter_members` streams each file once.
"""

import bz2
import copy
import errno
import io
import lzma
import math
import re
import shutil
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from string.templatelib import Template
from typing import IO, Any, NamedTuple, cast

import inflate64
from isal import igzip, igzip_lib

from archivesift.errors import InputError, reraise_system_error
from archivesift.files.listing import Listing, check_regular_path

MAX_NESTING = 8
"""The depth of containers around one file. A .tar.gz has two."""

MAX_EXPANSION = 1100
BASE_EXPANSION_BYTES = 1 << 30
"""A file may decompress to `MAX_EXPANSION` times its size, plus this. A single gzip layer cannot exceed it."""

MAX_TEXT_EXPANSION = 200
BASE_TEXT_BYTES = 128 << 20
LINE_COST_BYTES = 100
"""Parsing costs more than decompression, so text has a lower limit, and each line counts this much extra."""

MAX_DICTIONARY_BYTES = 64 << 20
HEAD_BYTES = 1 << 16
_REWIND_BYTES = 1 << 20

ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ZSTD_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"
"""Starts the skippable frame in which a .warc.zst file stores its dictionary."""

InflateError = cast(type[Exception], igzip_lib.IsalError)  # Its type stub calls it an instance.

_DEFLATE64 = 9
_CORRUPTION_ERRORS = (
    NotImplementedError,  # zipfile raises it for a compression method that it lacks.
    UnicodeError,
    InflateError,
    igzip.BadGzipFile,
    lzma.LZMAError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)
"""Raised for a corrupt layer. A truncated one raises `EOFError`, and bz2 raises a plain `OSError`."""


class UnpackingError(InputError):
    """A file is truncated, corrupt or over a limit, and cannot be read further."""


class ExpansionError(UnpackingError):
    """A file exceeds its `ExpansionLimit`, as a decompression bomb does."""


class LayerError(Exception):
    """The layer at `route` is corrupt, encrypted or unsupported."""

    def __init__(self, cause: object, route: str) -> None:
        super().__init__(str(cause))
        self.route = route


class ExpansionLimit:
    """The remaining budget of decompressed bytes, over all layers of one file of `size_bytes`."""

    def __init__(self, size_bytes: float = math.inf, source: str = "It", *, is_text: bool = False) -> None:
        self._source, self._ratio = source, MAX_TEXT_EXPANSION if is_text else MAX_EXPANSION
        self._remaining_bytes = self._ratio * size_bytes + (BASE_TEXT_BYTES if is_text else BASE_EXPANSION_BYTES)
        self._limit_text = (
            "more text than any real file of its size" if is_text else f"over {self._ratio} times its size"
        )

    def consume(self, size_bytes: int) -> None:
        self._remaining_bytes -= size_bytes
        if self._remaining_bytes < 0:
            raise ExpansionError(
                t"{self._source} unpacks to {self._limit_text}. "
                t"If you trust it, unpack it yourself and give the result."
            )


def read_zstd_dictionary(file: IO[bytes]) -> zstd.ZstdDict:
    """Read the `ZSTD_DICTIONARY_MAGIC` frame of `file`. The dictionary may itself be compressed."""
    size = int.from_bytes(file.read(8)[4:], "little")
    content = file.read(min(size, MAX_DICTIONARY_BYTES + 1))
    if content.startswith(ZSTD_MAGIC):
        content = zstd.ZstdDecompressor().decompress(content, MAX_DICTIONARY_BYTES + 1)
    if not 8 <= len(content) <= MAX_DICTIONARY_BYTES:
        raise zstd.ZstdError(f"its dictionary is empty or over {MAX_DICTIONARY_BYTES >> 20} MiB")
    return zstd.ZstdDict(content, is_raw=True)  # Accepts both raw and trained dictionaries.


_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda file: igzip.IGzipFile(fileobj=file, mode="rb")),  # type: ignore[no-untyped-call]
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.BZ2File),
    "xz": (rb"\xfd7zXZ\x00", lzma.LZMAFile),
    "zstd-dictionary": (
        re.escape(ZSTD_DICTIONARY_MAGIC),
        lambda file: zstd.ZstdFile(file, zstd_dict=read_zstd_dictionary(file)),
    ),
    "zstd": (re.escape(ZSTD_MAGIC) + rb"|[\x50-\x5f]\x2a\x4d\x18", zstd.ZstdFile),
}
"""The magic-byte pattern and reader of each compression. Stored routes contain these keys."""


def detect_compression(head: bytes) -> str | None:
    """Return the key in `_COMPRESSIONS` whose magic bytes start `head`, or None."""
    return next((name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, head)), None)


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and 0 in head[:257]


def is_container(head: bytes) -> bool:
    """Return whether a file that starts with `head` is compressed, or is a tar or zip archive."""
    return bool(detect_compression(head)) or is_tar(head) or head.startswith(ZIP_MAGICS)


def _open_zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & 1:
        raise zipfile.BadZipFile("it is encrypted")
    if entry.header_offset < 0:
        raise zipfile.BadZipFile("its offset in the zip directory is invalid")
    if entry.compress_type != _DEFLATE64:
        return archive.open(entry)
    stored = copy.copy(entry)  # With `ZIP_STORED`, zipfile returns the compressed bytes.
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del stored.CRC
    return _add_buffer(_IteratorStream(_decompress_deflate64(archive.open(stored), entry.CRC)))


def _decompress_deflate64(compressed: IO[bytes], expected_crc: int) -> Iterator[bytes]:
    """Yield the data of `compressed` in Deflate64, which Windows uses for large zip files."""
    inflater, crc = inflate64.Inflater(), 0
    while chunk := compressed.read(2048):  # Small reads, since the inflater's output is unbounded.
        try:
            data = inflater.inflate(chunk)
        except ValueError as error:
            raise zipfile.BadZipFile(str(error)) from error
        crc = zlib.crc32(data, crc)
        yield data
    if crc != expected_crc:
        raise zipfile.BadZipFile("its checksum is wrong")


def _add_buffer(raw: io.RawIOBase) -> IO[bytes]:
    return cast(IO[bytes], io.BufferedReader(raw, HEAD_BYTES))


class _IteratorStream(io.RawIOBase):
    """A stream over `chunks`. An error is raised again at every later read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread = chunks, io.BytesIO()
        self._error: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._error:
            raise self._error
        try:
            while not (count := self._unread.readinto(buffer)):
                self._unread = io.BytesIO(next(self._chunks))
        except StopIteration:
            return 0
        except Exception as error:
            self._error = error
            raise
        return count


# Streaming each file once

OnDamage = Callable[[str, UnpackingError], None]


@dataclass(frozen=True)
class Member:
    """One decompressed file. `stream` can be read once, and only until the iterator advances."""

    source: str
    """Such as `dump.tar.gz!2018/001.json`."""
    head: bytes
    """The first `HEAD_BYTES`, for format detection. `stream` also starts with them."""
    stream: IO[bytes]
    is_packed: bool = False
    """Whether it is an entry of a tar or zip archive."""
    backing_file: IO[bytes] | None = None
    """The seekable file that `stream` reads, or None for a pipe."""

    @property
    def is_workbook(self) -> bool:
        return self.head.startswith(b"PK\x03\x04")

    def is_larger_than(self, size_bytes: int) -> bool:
        """Return whether `backing_file` exceeds `size_bytes`. The position of `stream` is unchanged."""
        if not (file := self.backing_file):
            return False
        with _translate_layer_errors(self.source):
            position = file.tell()
            file.seek(size_bytes)
            next_byte = file.read(1)
            file.seek(position)
        return bool(next_byte)

    @contextmanager
    def copy_to_temporary_file(self) -> Iterator[IO[bytes]]:
        """Yield a seekable copy of `stream`, for formats whose index is at the end."""
        with tempfile.TemporaryFile() as file:
            shutil.copyfileobj(self.stream, file)
            file.seek(0)
            yield file


def list_files(paths: Iterable[Path | str]) -> tuple[list[Path], list[Template]]:
    """Return the readable, non-hidden files at or under `paths`, and a message for each unreadable path."""
    listing = Listing()
    for path in map(Path, paths):
        listing.add_tree(path, is_included=lambda name: not _is_hidden(name))
        if str(path) not in listing.unreadable:
            check_regular_path(path)
    listing.check_access()
    return list(map(Path, listing.files)), [t"{path} {cause}" for path, cause in listing.unreadable.items()]


def iter_members(path: Path, *, on_damage: OnDamage | None = None) -> Generator[Member]:
    """Yield the decompressed file at `path`, or each entry if it is a tar or zip archive.

    If `on_damage` is set, it receives each entry that cannot be opened, and iteration continues.
    """
    try:
        file = path.open("rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UnpackingError(t"{path} cannot be opened ({error.strerror}). Check the path.") from error
    with file:
        yield from iter_stream_members(file, str(path), on_damage=on_damage)


def iter_stream_members(stream: IO[bytes], source: str, *, on_damage: OnDamage | None = None) -> Iterator[Member]:
    """Like `iter_members`, for an open `stream`. A container in a pipe is first copied to a file."""
    is_seekable = stream.seekable() and stream.tell() == 0
    head = stream.read(HEAD_BYTES)
    chunks = chain([head], iter(lambda: stream.read(HEAD_BYTES), b""))
    member = Member(source, head, _add_buffer(_IteratorStream(chunks)), backing_file=stream if is_seekable else None)
    if not is_container(head):
        yield member
        return
    with nullcontext(stream) if is_seekable else member.copy_to_temporary_file() as file:
        size_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        limits = ExpansionLimit(size_bytes, source), ExpansionLimit(size_bytes, source, is_text=True)
        with _translate_layer_errors(source):
            yield from _MemberWalker(source, *limits, on_damage).iter_members(file, source, depth=0)


def _is_hidden(name: str) -> bool:
    parts = [part for part in PurePosixPath(name).parts if part != ".."]
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db") for part in parts)


@contextmanager
def _translate_layer_errors(source: str) -> Iterator[None]:
    try:
        yield
    except LayerError as error:
        raise UnpackingError(t"{source} is cut off, damaged or locked ({error}). Copy or pack it again.") from error


@dataclass(frozen=True)
class _MemberWalker:
    """Recurses into the layers of the file `source`, enforcing `limit` and `text_limit`."""

    source: str
    limit: ExpansionLimit
    text_limit: ExpansionLimit
    on_damage: OnDamage | None

    def iter_members(self, file: IO[bytes], source: str, depth: int) -> Iterator[Member]:
        if depth > MAX_NESTING:
            raise UnpackingError(t"{source} is packed over {MAX_NESTING} layers deep. Unpack it first.")
        member = Member(source, file.read(HEAD_BYTES), file, is_packed=source != self.source, backing_file=file)
        file.seek(0)
        layers = Layers(file, "", self.limit, is_strict=True)
        if compression := detect_compression(member.head):
            yield from self.iter_members(layers.open(compression), source, depth + 1)
        elif is_tar(member.head):
            yield from self._iter_entries(layers, layers.iter_tar_entries(), source, depth)
        elif not member.head.startswith(ZIP_MAGICS):
            yield replace(member, stream=_add_buffer(_IteratorStream(self._iter_text(file, source))))
        else:
            with member.copy_to_temporary_file() if depth else nullcontext(file) as zip_file:
                layers = Layers(zip_file, "", self.limit, is_strict=True)
                if "xl/workbook.xml" in layers.zip.namelist():
                    self.limit.consume(sum(entry.file_size for entry in layers.zip.infolist()))
                    zip_file.seek(0)
                    yield replace(member, stream=zip_file)
                else:
                    yield from self._iter_entries(layers, layers.iter_zip_entries(), source, depth)

    def _iter_entries(self, layers: Layers, entries: Iterable[Entry], source: str, depth: int) -> Iterator[Member]:
        for entry in entries:
            if entry.error:
                raise LayerError(entry.error, "")
            if _is_hidden(entry.name):
                continue
            try:
                with _translate_layer_errors(entry_source := f"{source}!{entry.name}"):
                    yield from self.iter_members(layers.open(entry.step), entry_source, depth + 1)
            except UnpackingError as error:
                if self.on_damage is None:
                    raise
                self.on_damage(entry_source, error)
            for limit in (self.limit, self.text_limit):
                limit.consume(0)  # The consumer may have caught the `ExpansionError`.

    def _iter_text(self, file: IO[bytes], source: str) -> Iterator[bytes]:
        with _translate_layer_errors(source):
            while chunk := file.read(HEAD_BYTES):
                self.text_limit.consume(len(chunk) + LINE_COST_BYTES * max(chunk.count(b"\n"), chunk.count(b"\r")))
                yield chunk


# Seeking within layers


class Entry(NamedTuple):
    """An archive entry with the `step` that `Layers.open` takes, or an `error` at `error_offset`."""

    step: str = ""
    name: str = ""
    size_bytes: int = 0
    error: str | None = None
    error_offset: int | None = None


class Layers:
    """Opens the layers directly inside `file`. A route is the steps to a layer, joined by slashes.

    A truncated layer ends early and sets `is_truncated`, or raises `LayerError` if `is_strict`.
    """

    def __init__(self, file: IO[bytes], route: str, limit: ExpansionLimit, *, is_strict: bool = False) -> None:
        self.file, self._route, self._limit, self._is_strict = file, route, limit, is_strict
        self.is_truncated = False

    @cached_property
    def zip(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self.file)
        except (*_CORRUPTION_ERRORS, ValueError) as error:
            reraise_system_error(error)
            raise LayerError(f"its zip directory is missing or damaged: {error}", self._route) from error

    def iter_zip_entries(self) -> Iterator[Entry]:
        for index, info in enumerate(self.zip.infolist()):
            if not info.is_dir():
                yield Entry(f"zip:{index}", info.filename, info.file_size)

    def iter_tar_entries(self) -> Iterator[Entry]:
        """Yield the regular files, and an error entry for each corrupt header, which tarfile would skip."""
        offset = 0
        try:
            with tarfile.open(fileobj=self.file, mode="r:", ignore_zeros=True, errors="backslashreplace") as tar:
                while info := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]  # Bounds memory use.
                    if info.offset > offset:
                        yield from self._check_padding(offset)
                    offset = tar.offset
                    if info.issparse():
                        yield Entry(name=info.name, error="It is a sparse tar member.")
                    elif info.isfile():
                        yield Entry(f"tar:{info.offset_data}:{info.size}", info.name, info.size)
            yield from self._check_padding(offset)
        except (tarfile.TarError, ValueError) as error:
            reraise_system_error(error)
            yield Entry(error=f"The tar file is cut off or damaged ({error}).")

    def _check_padding(self, offset: int) -> Iterator[Entry]:
        self.file.seek(offset)
        if self.file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            yield Entry(error="A tar header is damaged or missing.", error_offset=offset)

    def _mark_truncated(self) -> None:
        self.is_truncated = True
        if self._is_strict:
            raise LayerError("it ends early", self._route)

    def open(self, step: str) -> IO[bytes]:
        """Open `step`: a compression's name, `zip:INDEX` or `tar:OFFSET:SIZE`."""
        kind, *numbers = step.split(":")
        route = f"{self._route}/{step}".removeprefix("/")
        if kind == "tar":
            return _add_buffer(_RangeStream(self.file, int(numbers[0]), int(numbers[1]), self._mark_truncated))
        if kind == "zip":
            return self._open_zip_member(int(numbers[0]), route)
        return _add_buffer(
            _DecompressedStream(lambda: self._decompress(kind), route, self._limit, self._mark_truncated)
        )

    def _decompress(self, compression: str) -> Any:
        self.file.seek(0)
        return _COMPRESSIONS[compression][1](self.file)

    def _open_zip_member(self, index: int, route: str) -> IO[bytes]:
        if index >= len(self.zip.infolist()):
            raise LayerError("the zip file has no such member", route)
        member = self.zip.infolist()[index]
        is_crawl = member.filename.lower().endswith((".warc", ".arc", ".gz", ".zst", ".wacz", ".zip"))
        is_uncompressed = member.compress_type == zipfile.ZIP_STORED and not member.flag_bits & 1
        if not (is_crawl and is_uncompressed and member.header_offset >= 0):
            return _add_buffer(
                _DecompressedStream(lambda: _open_zip_entry(self.zip, member), route, self._limit, self._mark_truncated)
            )
        # WACZ stores its WARCs uncompressed, for random access to records.
        self.file.seek(member.header_offset)
        header = self.file.read(30)
        if len(header) < 30 or not header.startswith(b"PK\x03\x04"):
            raise LayerError("its zip header is damaged", route)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", header[26:]))
        return _add_buffer(_RangeStream(self.file, start, member.file_size, self._mark_truncated))


class _SeekableStream(io.RawIOBase):
    """A read-only stream that defers each seek until the next read."""

    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = self._get_size() if whence == io.SEEK_END else self._position if whence == io.SEEK_CUR else 0
        self._position = max(base + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _get_size(self) -> int:
        raise NotImplementedError

    def _read(self, size: int) -> bytes:
        raise NotImplementedError


class _RangeStream(_SeekableStream):
    """`size` bytes of `file` from `start`. Calls `on_truncation` if `file` ends within the range."""

    def __init__(self, file: IO[bytes], start: int, size: int, on_truncation: Callable[[], None]) -> None:
        self._file, self._start, self._length, self._on_truncation = file, start, size, on_truncation

    def _get_size(self) -> int:
        return self._length

    def _read(self, size: int) -> bytes:
        self._file.seek(self._start + self._position)
        size = max(0, min(size, self._length - self._position))
        if len(data := self._file.read(size)) < size:
            self._on_truncation()
        return data


class _DecompressedStream(_SeekableStream):
    """A decompressor that seeks forward by reading, and backward beyond `_REWIND_BYTES` by restarting."""

    def __init__(
        self, open_stream: Callable[[], Any], route: str, limit: ExpansionLimit, on_truncation: Callable[[], None]
    ) -> None:
        self._open_stream, self._route, self._limit, self._on_truncation = (open_stream, route, limit, on_truncation)
        self._restart()

    def _restart(self) -> None:
        self._stream: Any = None
        self._stream_position, self._rewind_buffer = 0, bytearray()
        self._error: LayerError | None = None

    def _get_size(self) -> int:
        while self._read_ahead(1 << 20):
            pass
        return self._stream_position

    def _read(self, size: int) -> bytes:
        if self._position < self._stream_position - len(self._rewind_buffer):
            self._restart()
        while self._stream_position <= self._position and self._read_ahead(
            min(self._position - self._stream_position or size, 1 << 20)
        ):
            pass
        start = len(self._rewind_buffer) - (self._stream_position - self._position)
        return bytes(self._rewind_buffer[start : start + size])

    def _read_ahead(self, size: int) -> int:
        if self._error:
            raise self._error
        try:
            if self._stream is None:
                self._stream = self._open_stream()
            data: bytes = self._stream.read1(size)
        except EOFError:
            self._on_truncation()
            return 0
        except (*_CORRUPTION_ERRORS, OSError) as error:
            reraise_system_error(error)
            is_bad_data = str(error) == "Invalid data stream" or getattr(error, "errno", 0) == errno.EINVAL
            if not (isinstance(error, _CORRUPTION_ERRORS) or is_bad_data):  # bz2 and a damaged offset raise OSError.
                raise
            self._error = LayerError(error, self._route)
            raise self._error from error
        del self._rewind_buffer[:-_REWIND_BYTES]
        self._rewind_buffer += data
        self._stream_position += len(data)
        self._limit.consume(len(data))
        return len(data)
