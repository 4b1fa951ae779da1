"""Serializes a deposit as a BagIt bag (RFC 8493), with the PDFs as payload and their metadata as tag files."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version

from archivesift.clock import utc_now
from archivesift.deposit.export.items import Item, serialize_csv
from archivesift.deposit.export.writers import Deposit, Files
from archivesift.deposit.records.values import to_single_line

_ALGORITHMS = ("sha256", "sha512")  # RFC 8493 requires readers to support both.


class _Manifests:
    """Accumulates file checksums. Generated file names need none of the RFC's percent-encoding."""

    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {algorithm: [] for algorithm in _ALGORITHMS}
        self.size_bytes = 0

    def record_files(self, files: Files) -> Files:
        for name, data in files:
            for algorithm, lines in self._lines.items():
                lines.append(f"{hashlib.new(algorithm, data).hexdigest()}  {name}\n")
            self.size_bytes += len(data)
            yield name, data

    def iter_manifest_files(self, kind: str) -> Files:
        for algorithm, lines in self._lines.items():
            yield f"{kind}-{algorithm}.txt", "".join(sorted(lines)).encode()


def iter_bag_files(deposit: Deposit) -> Files:
    payload, tags = _Manifests(), _Manifests()
    yield from payload.record_files((f"data/{item.file_name}", pdf) for item, pdf in deposit.pdfs)
    yield from tags.record_files(_iter_tag_files(deposit, payload))
    yield from tags.iter_manifest_files("tagmanifest")


def _iter_tag_files(deposit: Deposit, payload: _Manifests) -> Files:
    bag_info = {
        "External-Description": to_single_line(f"PDFs selected for the collection {deposit.collection}"),
        "Bagging-Date": f"{utc_now():%Y-%m-%d}",
        "Payload-Oxum": f"{payload.size_bytes}.{len(deposit.items)}",
        "Bag-Software-Agent": f"archivesift {version('archivesift')}",
    }
    yield "bagit.txt", b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
    yield "bag-info.txt", "".join(f"{label}: {value}\n" for label, value in bag_info.items()).encode()
    items = [item.strip_local_paths() for item in deposit.items]
    yield "metadata.csv", serialize_csv(items)
    yield "metadata.jsonl", "".join(map(_to_json_line, items)).encode()
    yield from payload.iter_manifest_files("manifest")


def _to_json_line(item: Item) -> str:
    """Serialize `item` without the CSV export's formula escaping."""
    return json.dumps(asdict(item), ensure_ascii=False, default=lambda time: f"{time:%Y-%m-%dT%H:%M:%SZ}") + "\n"
