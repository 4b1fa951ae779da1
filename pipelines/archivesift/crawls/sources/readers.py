"""Scans one file for PDFs, through any nested containers. Formats are detected by their magic bytes."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from archivesift.crawls.sources.files import open_source, translate_source_errors
from archivesift.crawls.sources.other_formats import detect_format, detect_zip_format
from archivesift.crawls.sources.payloads import PREFIX_BYTES, is_pdf
from archivesift.crawls.sources.scan_result import Capture, OtherDocument, RecordLocator, ScanResult
from archivesift.crawls.sources.warc_records import ARC, WARC, detect_framing
from archivesift.crawls.sources.warc_streams import GZIP_MAGIC, CorruptMemberError, inflate_prefix, open_stream
from archivesift.crawls.sources.warcs import RecordScanner
from archivesift.files.containers import (
    MAX_NESTING,
    ZIP_MAGICS,
    ZSTD_DICTIONARY_MAGIC,
    Entry,
    ExpansionError,
    ExpansionLimit,
    LayerError,
    Layers,
    detect_compression,
    is_tar,
)

_CRAWL_SUFFIXES = (".warc", ".arc", ".warc.gz", ".arc.gz")
_EXPECTED_SUFFIXES = (".pdf", ".wacz", ".warc.zst", *_CRAWL_SUFFIXES)


@dataclass(frozen=True)
class SourceMember:
    """A file or container member, with the state of the scan."""

    file: IO[bytes]
    name: str
    locator: RecordLocator
    scan_result: ScanResult
    limit: ExpansionLimit
    max_bytes: int
    size_bytes: int | None = None
    """The size that its container declares."""

    def open_layers(self) -> Layers:
        return Layers(self.file, self.locator.route, self.limit)


def scan_source(address: str, size_bytes: int, max_bytes: int, *, with_links: bool = False) -> ScanResult:
    """Scan the file at `address`. Damage becomes rejects, and only an I/O failure raises `SourceError`."""
    scan_result = ScanResult(has_links=with_links)
    with translate_source_errors(address), open_source(address) as file:
        try:
            _scan_member(
                SourceMember(file, address, RecordLocator(), scan_result, ExpansionLimit(size_bytes), max_bytes)
            )
        except ExpansionError as error:
            scan_result.add_reject(RecordLocator(), str(error))
    return scan_result


def _scan_member(source: SourceMember) -> None:
    prefix = source.file.read(PREFIX_BYTES)
    source.file.seek(0)
    if scan := next((scan for is_match, scan in READERS.values() if is_match(prefix)), None):
        scan(source, prefix)
    elif name := detect_format(prefix, source.name):
        source.scan_result.other_documents.append(OtherDocument(source.locator, name))
    elif source.name.lower().endswith(_CRAWL_SUFFIXES) and prefix:
        _scan_records(source, prefix)  # Its first record may be all that is damaged.
    elif source.locator.member is None or source.name.lower().endswith(_EXPECTED_SUFFIXES):
        reason = "It is not a PDF, WARC, ARC, WACZ, zip or tar file."
        source.scan_result.add_reject(source.locator, reason if prefix else "It is empty.")
    else:
        source.scan_result.skipped_record_count += 1


def _scan_layer(
    source: SourceMember, layers: Layers, step: str, name: str | None = None, size: int | None = None
) -> None:
    locator = source.locator.enter_layer(step, name)
    if locator.route.count("/") >= MAX_NESTING:
        source.scan_result.add_reject(locator, f"It is packed more than {MAX_NESTING} layers deep.")
        return
    with _retract_on_damage(source.scan_result, locator), layers.open(step) as file:
        _scan_member(replace(source, file=file, name=name or source.name, locator=locator, size_bytes=size))


@contextmanager
def _retract_on_damage(scan_result: ScanResult, locator: RecordLocator) -> Iterator[None]:
    """Retract the captures from the layer at `locator` if it is damaged, since its checksum comes last."""
    start = len(scan_result.captures)
    try:
        yield
    except LayerError as error:
        if error.route != locator.route:
            raise
        scan_result.retract_captures(start, f"It was packed in something damaged ({error}).")
        scan_result.add_reject(locator, f"It cannot be unpacked ({error}).")


def _scan_pdf(source: SourceMember, prefix: bytes) -> None:
    digest, size = hashlib.sha256(), 0
    while chunk := source.file.read(1 << 20):
        digest.update(chunk)
        size += len(chunk)
    is_truncated = size < (source.size_bytes or 0)
    source.scan_result.captures.append(Capture(source.locator, digest.hexdigest(), size, is_truncated=is_truncated))


def _scan_records(source: SourceMember, prefix: bytes) -> None:
    """Scan a WARC or ARC file. If `prefix` is damaged, the file name gives the format and compression."""
    framing, name = detect_framing(_decompress_prefix(prefix)), source.name.lower()
    is_named_gzip = not framing and name.endswith(".gz") and b"warc-" not in prefix.lower()
    try:
        stream = open_stream(source.file, source.limit, is_gzip=prefix.startswith(GZIP_MAGIC) or is_named_gzip)
    except CorruptMemberError as error:
        source.scan_result.add_reject(source.locator, f"Its Zstandard dictionary is damaged ({error}).")
        return
    framing = framing or (ARC if name.endswith((".arc", ".arc.gz")) else WARC)
    RecordScanner(stream, framing, source.locator, source.scan_result, source.max_bytes).run()


def _scan_zip(source: SourceMember, prefix: bytes) -> None:
    layers = source.open_layers()
    with _retract_on_damage(source.scan_result, source.locator):
        if name := detect_zip_format(prefix, layers.zip.namelist()):
            source.scan_result.other_documents.append(OtherDocument(source.locator, name))
            return
        _scan_entries(source, layers, layers.iter_zip_entries())


def _scan_tar(source: SourceMember, prefix: bytes) -> None:
    layers = source.open_layers()
    _scan_entries(source, layers, layers.iter_tar_entries())


def _scan_entries(source: SourceMember, layers: Layers, entries: Iterator[Entry]) -> None:
    for entry in entries:
        if entry.error:
            locator = source.locator.enter_layer("", entry.name) if entry.name else source.locator
            source.scan_result.add_reject(locator._replace(record_offset=entry.error_offset), entry.error)
        elif not _is_resource_fork(entry.name):
            _scan_layer(source, layers, entry.step, entry.name, entry.size_bytes)


def _scan_compressed(source: SourceMember, prefix: bytes) -> None:
    is_named_as_crawl = detect_compression(prefix) == "gzip" and source.name.lower().endswith(_CRAWL_SUFFIXES)
    if is_named_as_crawl and not _is_container(inflate_prefix(prefix)):
        _scan_records(source, prefix)  # Its first member may be all that is damaged.
        return
    layers, reject_count = source.open_layers(), len(source.scan_result.rejects)
    _scan_layer(source, layers, detect_compression(prefix) or "")
    if layers.is_truncated and len(source.scan_result.rejects) == reject_count:
        source.scan_result.add_reject(source.locator, "The compressed file is cut off.")


def _is_container(prefix: bytes) -> bool:
    return any(is_match(prefix) for name, (is_match, _) in READERS.items() if name != "pdf")


def _decompress_prefix(prefix: bytes) -> bytes:
    return inflate_prefix(prefix) if prefix.startswith(GZIP_MAGIC) else prefix


def _is_resource_fork(name: str) -> bool:
    return name.rpartition("/")[2].startswith("._")


READERS: dict[str, tuple[Callable[[bytes], object], Callable[[SourceMember, bytes], None]]] = {
    "tar": (is_tar, _scan_tar),
    "warc or arc": (lambda prefix: detect_framing(_decompress_prefix(prefix)), _scan_records),
    "warc.zst": (lambda prefix: prefix.startswith(ZSTD_DICTIONARY_MAGIC), _scan_records),
    "zip or wacz": (lambda prefix: prefix.startswith(ZIP_MAGICS), _scan_zip),
    "compressed": (detect_compression, _scan_compressed),
    "pdf": (is_pdf, _scan_pdf),
}
"""For each format, a predicate on a file's prefix and its scan function. The first match wins."""
