"""Fetches a PDF or a page from the location that the scan recorded."""

import hashlib
from contextlib import suppress
from typing import NamedTuple

from archivesift.crawls.sources.blocks import read_page_at, read_pdf_at
from archivesift.crawls.sources.files import SourceError, open_source, translate_source_errors
from archivesift.crawls.sources.scan_result import RecordLocator
from archivesift.crawls.sources.warc_streams import GZIP_MAGIC, CorruptMemberError, RecordStream, open_stream
from archivesift.files.containers import ExpansionLimit, LayerError, Layers


class Location(NamedTuple):
    """Locates one PDF on any machine that can reach its source."""

    sha256: str
    size_bytes: int
    address: str
    locator: RecordLocator
    is_truncated: bool = False


class Fetcher:
    """Keeps the last source open, so that fetching in order takes one pass, even over a .tar.gz."""

    def __init__(self) -> None:
        self._steps: list[str] = []
        self._layers: list[Layers] = []
        self._stream: RecordStream | None = None

    def fetch_pdf(self, location: Location) -> bytes:
        """Return the PDF at `location`, verified against its hash, or raise `SourceError`."""
        if self._steps[:1] == [location.address]:
            with suppress(SourceError):  # The open file may have been replaced, or its connection lost.
                return self._read_verified_pdf(location)
        self.close()
        return self._read_verified_pdf(location)

    def fetch_page(self, address: str, locator: RecordLocator, url: str) -> tuple[bytes, str]:
        """Return the body and media type of `url`, both empty if its source changed, or raise `SourceError`."""
        if self._steps[:1] == [address]:
            with suppress(SourceError):
                if (page := self._read_page(address, locator, url))[0]:
                    return page
        self.close()
        return self._read_page(address, locator, url)

    def close(self) -> None:
        self._close_layers(0)

    def _read_page(self, address: str, locator: RecordLocator, url: str) -> tuple[bytes, str]:
        assert locator.record_offset is not None
        with translate_source_errors(address), suppress(LayerError, CorruptMemberError):
            self._open_layers(address, locator)
            stream = self._get_stream(locator.record_offset)
            return read_page_at(stream, (locator.record_offset, locator.skip_bytes), url)
        return b"", ""

    def _read_verified_pdf(self, location: Location) -> bytes:
        data = b""
        with translate_source_errors(location.address), suppress(LayerError, CorruptMemberError):
            data = self._read_pdf(location)
        if hashlib.sha256(data).hexdigest() != location.sha256:
            raise SourceError(t"{location.address} has changed since it was loaded.")
        return data

    def _read_pdf(self, location: Location) -> bytes:
        locator = location.locator
        self._open_layers(location.address, locator)
        if locator.record_offset is None:
            self._layers[-1].file.seek(0)
            return self._layers[-1].file.read(location.size_bytes + 1)
        stream = self._get_stream(locator.record_offset)
        return read_pdf_at(stream, (locator.record_offset, locator.skip_bytes), location.size_bytes)

    def _get_stream(self, record_offset: int) -> RecordStream:
        if self._stream is None:
            file = self._layers[-1].file
            file.seek(record_offset)
            self._stream = open_stream(file, ExpansionLimit(), is_gzip=file.read(3) == GZIP_MAGIC)
        return self._stream

    def _open_layers(self, address: str, locator: RecordLocator) -> None:
        steps = [address, *filter(None, locator.route.split("/"))]
        common_depth = 0
        while common_depth < min(len(steps), len(self._steps)) and steps[common_depth] == self._steps[common_depth]:
            common_depth += 1
        self._close_layers(common_depth)
        for step in steps[common_depth:]:
            file = self._layers[-1].open(step) if self._layers else open_source(step, block_bytes=1 << 18)
            self._steps.append(step)
            self._layers.append(Layers(file, "", ExpansionLimit()))
            self._stream = None

    def _close_layers(self, depth: int) -> None:
        while len(self._layers) > depth:
            self._steps.pop()
            self._layers.pop().file.close()
            self._stream = None
