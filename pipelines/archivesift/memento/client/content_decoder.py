"""Undoes a response's Content-Encoding as its chunks arrive.

libcurl could do so, but it fails on encodings that archives replay as they were captured: zstd, gzip with several
members, and names that are no encoding, such as "UTF-8". urllib3 accepts truncated gzip without an error.
"""

import zlib
from compression import zstd
from typing import Protocol

import brotli

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
DECODING_ERRORS = (zlib.error, zstd.ZstdError, brotli.error)


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


class ContentDecoder:
    """A body in an unknown `encoding` is passed through."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.lower()
        self._decompressor: _Decompressor | None = None

    @property
    def is_truncated(self) -> bool:
        return self._decompressor is not None and not self._decompressor.eof

    def decode_chunk(self, chunk: bytes, max_bytes: int) -> bytes:
        """Return the content of the next `chunk`. Once a result has `max_bytes` or more, the rest is lost."""
        content = b""
        while chunk and len(content) < max_bytes:
            if self._decompressor is None or self._decompressor.eof:
                self._decompressor = _create_decompressor(self._encoding, chunk[0])
            if self._decompressor is None:
                return chunk
            content += self._decompressor.decompress(chunk, max_bytes - len(content))
            chunk = self._decompressor.unused_data
        return content


class _BrotliDecompressor:
    unused_data = b""

    def __init__(self) -> None:
        self._decompressor = brotli.Decompressor()

    @property
    def eof(self) -> bool:
        return bool(self._decompressor.is_finished())

    def decompress(self, data: bytes, /, max_length: int) -> bytes:
        return bytes(self._decompressor.process(data, output_buffer_limit=max_length))


def _create_decompressor(encoding: str, first_byte: int) -> _Decompressor | None:
    match encoding:
        case "gzip" | "x-gzip":
            return zlib.decompressobj(16 + zlib.MAX_WBITS)
        case "deflate":  # Some servers omit the zlib header.
            return zlib.decompressobj(zlib.MAX_WBITS if first_byte & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)
        case "br":
            return _BrotliDecompressor()
        case "zstd":
            return zstd.ZstdDecompressor()
    return None
