"""Parses the record headers and framing of WARC (ISO 28500) and ARC files.

warcio is not used, because it silently returns wrong bytes for some real records.
"""

import base64
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from archivesift.crawls.sources.warc_streams import Position, RecordStream
from archivesift.files.escapes import PERCENT

MAX_HEADER_BYTES = 1 << 20

_WARC_START = re.compile(rb"WARC/[01]\.\d{1,2}\r?\n")
_WARC_HEADER = re.compile(rb"WARC/[01]\.\d{1,2}\r?\n(?:(?!\r?\n|WARC/\d)[^\n]*+\n)*+(?:(\r?\n)|WARC/\d)")
_ARC_LINE = rb"([a-zA-Z][\w+.-]{1,15}:[^\n]{0,8192}?) \S{1,45} (\d{12,16}) (?:[^\n]{0,8192} )?(\d{1,18})\r?\n"
_ARC_HEADER = re.compile(_ARC_LINE)
_DIGEST_BYTES = {name: hashlib.new(name, usedforsecurity=False).digest_size for name in hashlib.algorithms_guaranteed}
_FOLD = re.compile(rb"\r?\n[ \t]+")


class Headers:
    """WARC or HTTP header fields, parsed lazily."""

    __slots__ = ("_raw", "lowered")

    def __init__(self, raw: bytes) -> None:
        self._raw = _FOLD.sub(b" ", raw) if b"\n " in raw or b"\n\t" in raw else raw
        self.lowered = self._raw.lower()

    def get(self, name: bytes) -> str | None:
        """Return the first value of the field `name`, which must be in lower case."""
        start = self.lowered.find(b"\n" + name + b":")
        if start < 0:
            return None
        end = self._raw.find(b"\n", start + 1)
        value = self._raw[start + len(name) + 2 : end].strip()
        return value.decode(errors=PERCENT) or None


class Record:
    """A parsed record header. The stream is at the start of the record's block."""

    __slots__ = ("headers", "length", "warc_type")

    def __init__(self, headers: Headers) -> None:
        self.headers = headers
        self.warc_type = (headers.get(b"warc-type") or "").lower()
        length = headers.get(b"content-length") or ""
        self.length = int(length) if length.isdecimal() and len(length) < 19 else -1

    @property
    def has_digest(self) -> bool:
        return bool(self.get_digest(b"warc-block-digest") or self.get_digest(b"warc-payload-digest"))

    def get_uri(self, name: bytes = b"warc-target-uri") -> str | None:
        """Return the URI field `name`, without the angle brackets that WARC 1.0 specified and Wget writes."""
        value = self.headers.get(name)
        return value[1:-1] if value and value.startswith("<") and value.endswith(">") else value

    def get_date(self, name: bytes = b"warc-date") -> datetime | None:
        """Return the date field `name` in naive UTC, or None if it is missing or invalid."""
        value = self.headers.get(name) or ""
        if value.isdecimal() and len(value) >= 12:
            value = f"{value[:8]}T{value[8:14]}"
        elif len(value) in (4, 7):  # WARC 1.1 allows a date as coarse as a year.
            value = f"{value}-01-01"[:10]
        try:
            timestamp = datetime.fromisoformat(value)
            return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp
        except ValueError, OverflowError:
            return None

    def get_digest(self, name: bytes) -> str | None:
        """Return the digest field `name` as `algorithm:hex`, or None if it is malformed or unsupported."""
        label, _, value = (self.headers.get(name) or "").rpartition(":")
        algorithm = label.lower().replace("sha-", "sha").replace("-", "_") or "sha1"
        size = _DIGEST_BYTES.get(algorithm)
        decoded = _decode_digest(value, size) if size else None
        return f"{algorithm}:{decoded.hex()}" if decoded else None


def _decode_digest(value: str, size: int) -> bytes | None:
    unpadded = value.rstrip("=")
    decoders: tuple[Callable[[], bytes], ...] = (
        lambda: base64.b32decode(unpadded + "=" * (-len(unpadded) % 8), casefold=True),
        lambda: bytes.fromhex(unpadded),
        lambda: base64.urlsafe_b64decode(unpadded + "=="),
    )
    for decode in decoders:
        try:
            if len(decoded := decode()) == size:
                return decoded
        except ValueError:
            continue
    return None


@dataclass(frozen=True)
class Framing:
    """How a format delimits its records."""

    start: re.Pattern[bytes]
    """Matches the first bytes of a record."""
    next_start: re.Pattern[bytes]
    """Finds the next record after damage."""
    separator: bytes
    """The bytes after a block, which confirm its length."""
    read_header: Callable[[RecordStream], Record | None]


def _read_warc_header(stream: RecordStream) -> Record | None:
    header = stream.match(_WARC_HEADER, MAX_HEADER_BYTES) if stream.peek(5) == b"WARC/" else None
    record = Record(Headers(header.group())) if header and header[1] else None
    return record if record and record.length >= 0 else None


def _read_arc_header(stream: RecordStream) -> Record | None:
    """Read an ARC header line, of version 1 or 2, as the WARC record that it would be converted to."""
    if not (line := stream.match(_ARC_HEADER, 1 << 15)):
        return None
    warc_type = b"warcinfo" if line.group().startswith(b"filedesc:") else b"response"
    fields = b"\nwarc-type:%b\nwarc-target-uri:%b\nwarc-date:%b\ncontent-length:%b\n"
    return Record(Headers(fields % (warc_type, *line.groups())))


WARC = Framing(_WARC_START, _WARC_START, b"\r\n\r\n", _read_warc_header)

ARC = Framing(_ARC_HEADER, re.compile(rb"(?m)^" + _ARC_LINE), b"\n", _read_arc_header)


def seek_record(stream: RecordStream, position: Position) -> Framing:
    """Move `stream` to the record at `position`, and return its format."""
    stream.seek(position)
    return WARC if stream.peek(5) == b"WARC/" else ARC


def detect_framing(prefix: bytes) -> Framing | None:
    """Return the format of a file that starts with the uncompressed `prefix`, if it is WARC or ARC."""
    prefix = prefix.lstrip(b"\r\n")
    if _WARC_START.match(prefix):
        return WARC
    return ARC if prefix.startswith(b"filedesc:") or _ARC_HEADER.match(prefix) else None
