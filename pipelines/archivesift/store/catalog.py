"""The catalog of committed batches.

A batch is an immutable directory of `tables/`, committed by a rename. It contains Parquet files named
`TABLE.N.parquet`, a `batch.json`, and an empty `NAME.replaced` for each batch that it retires. So one rename adds rows
and retires others, and one directory listing gives any reader the live files.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from archivesift.errors import WorkspaceError
from archivesift.files.atomic_io import hash_file
from archivesift.files.paths import is_file
from archivesift.messages import Operation, RunOperation

Scope = Mapping[str, str | int]
"""Tags that identify the rows of a batch, such as {"dataset": "cache-2015"}."""

BATCH_MANIFEST = "batch.json"
SEED_SCOPE = {"seed": "tables"}
"""The scope of the batch that gives each table an empty file. It has no rows, and is recreated if lost."""
BATCH_NAME = re.compile(r"(0-seed-)?\d{8}T\d{12}-[0-9a-f]{6}")
MAX_FULL_HASH_BYTES = 256 << 20
"""A reader hashes every file of a table up to this size. Of a larger table, it hashes the modified files."""
ACCEPT_LOSSES = RunOperation(Operation.CHECK, options={"accept_losses": True})
LOSS_ADVICE = t"Restore it from a backup. To continue without its data, {ACCEPT_LOSSES}."


@dataclass(frozen=True)
class StoredFile:
    name: str
    rows: int
    size_bytes: int
    sha256: str

    @property
    def table(self) -> str:
        return self.name.partition(".")[0]

    def is_intact(self, path: Path, *, committed_at: datetime | None = None) -> bool:
        """Compare `path` by checksum, or only by size if it is unmodified since `committed_at` (UTC)."""
        if not is_file(path) or (file_stat := path.stat()).st_size != self.size_bytes:
            return False
        if committed_at and file_stat.st_mtime <= committed_at.replace(tzinfo=UTC).timestamp():
            return True
        return _hash_cached(path, file_stat.st_ctime_ns) == self.sha256


@dataclass(frozen=True)
class BatchManifest:
    """The content of a batch's `batch.json`."""

    name: str
    scope: dict[str, str]
    keys: list[str]
    loaded_at: datetime
    committed_at: datetime
    files: list[StoredFile]
    replaces: list[str]
    note: dict[str, Any]

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)

    @cached_property
    def summary(self) -> BatchSummary:
        return BatchSummary(self.scope, sorted({file.table for file in self.files}))

    def write(self, directory: Path) -> None:
        for name in self.replaces:
            (directory / f"{name}.replaced").touch()
        (directory / BATCH_MANIFEST).write_text(json.dumps(asdict(self), default=datetime.isoformat, indent=1))


@dataclass(frozen=True)
class BatchSummary:
    """A batch's entry in the inventory, which determines the readers that its loss affects."""

    scope: dict[str, str]
    tables: list[str]

    def matches_scope(self, scope: Scope) -> bool:
        return normalize_scope(scope).items() <= self.scope.items()


@dataclass(frozen=True)
class Catalog:
    """A snapshot of the batches on disk, oldest first."""

    directory: Path
    batches: list[BatchManifest]
    lost_batches: Mapping[str, BatchSummary] = field(default_factory=dict)
    """The batches in the inventory that are not on disk, by name. Only `Inventory.apply_to` sets this."""

    @classmethod
    def read(cls, directory: Path) -> Catalog:
        """Read `directory`. The caller holds `readers_lock`, so that no batch is deleted meanwhile."""
        names = sorted(path.name for path in directory.iterdir() if BATCH_NAME.fullmatch(path.name))
        return cls(directory, [read_manifest(f"{directory}/{name}/{BATCH_MANIFEST}") for name in names])

    @property
    def lost_tables(self) -> set[str]:
        return {table for batch in self.lost_batches.values() for table in batch.tables}

    def get_retired_times(self) -> dict[str, datetime]:
        """Return the time at which each retired batch that is still on disk was replaced, by name."""
        names = {batch.name for batch in self.batches}
        return {
            name: successor.committed_at for successor in self.batches for name in successor.replaces if name in names
        }

    def list_live(self, scope: Scope | None = None) -> list[BatchManifest]:
        """Return the batches that are not retired and have all the tags of `scope`."""
        retired = self.get_retired_times()
        return [
            batch for batch in self.batches if batch.name not in retired and batch.summary.matches_scope(scope or {})
        ]

    def list_with_exact_scope(self, scope: Scope) -> list[BatchManifest]:
        """Return the live batches whose scope equals `scope`."""
        expected_scope, retired = normalize_scope(scope), self.get_retired_times()
        return [batch for batch in self.batches if batch.scope == expected_scope and batch.name not in retired]

    def check_complete(self, is_needed: Callable[[BatchSummary], bool]) -> None:
        """Raise `WorkspaceError` if `is_needed` is true of a lost batch."""
        for name, summary in self.lost_batches.items():
            if is_needed(summary):
                path, scope = self.directory / name, format_scope(summary.scope)
                raise WorkspaceError(t"The batch {path} ({scope}) is missing. {LOSS_ADVICE}")

    def select_batches(self, is_needed: Callable[[BatchSummary], bool]) -> list[BatchManifest]:
        """Return the live batches of which `is_needed` is true. Raise if one of them is lost."""
        self.check_complete(is_needed)
        return [batch for batch in self.list_live() if is_needed(batch.summary)]

    def list_table_paths(self, table: str) -> list[Path]:
        """Return the verified files of `table`. Parquet has no checksums, so corruption could read as data."""
        self.check_complete(lambda batch: table in batch.tables)
        files = [(batch, file) for batch in self.list_live() for file in batch.files if file.table == table]
        is_large = sum(file.size_bytes for _, file in files) > MAX_FULL_HASH_BYTES
        paths = [self.directory / batch.name / file.name for batch, file in files]
        for path, (batch, file) in zip(paths, files, strict=True):
            if not file.is_intact(path, committed_at=batch.committed_at if is_large else None):
                raise make_corruption_error(path)
        return paths

    def iter_damaged_paths(self, batches: list[BatchManifest] | None = None) -> Iterator[Path]:
        """Yield the files of `batches`, by default the live ones, that do not match their checksum."""
        for batch in self.list_live() if batches is None else batches:
            for file in batch.files:
                if not file.is_intact(path := self.directory / batch.name / file.name):
                    yield path

    def is_copy_of(self, original: Catalog) -> bool:
        """Return whether each batch is intact and has the same manifest as in `original`."""
        manifests = (Path(batch.name, BATCH_MANIFEST) for batch in self.batches)
        return not any(self.iter_damaged_paths(self.batches)) and all(
            is_file(self.directory / manifest)
            and (self.directory / manifest).read_bytes() == (original.directory / manifest).read_bytes()
            for manifest in manifests
        )

    def get_latest_load_time(self) -> datetime:
        return max((batch.loaded_at for batch in self.batches), default=datetime.min)


def make_corruption_error(path: Path) -> WorkspaceError:
    return WorkspaceError(t"The file {path} is missing or damaged. {LOSS_ADVICE}")


def format_scope(scope: Scope) -> str:
    """Return `scope` as text, such as "dataset cache-2015"."""
    return ", ".join(f"{tag.replace('_', ' ')} {value}" for tag, value in scope.items())


def normalize_scope(scope: Scope) -> dict[str, str]:
    return {tag: str(value) for tag, value in scope.items()}


@lru_cache(maxsize=10_000)
def _hash_cached(path: Path, _changed_ns: int) -> str:
    return hash_file(path)


@lru_cache(maxsize=100_000)  # A manifest is immutable, and names are unique.
def read_manifest(path: str) -> BatchManifest:
    try:
        manifest = json.loads(Path(path).read_bytes())
        times = {name: datetime.fromisoformat(manifest[name]) for name in ("loaded_at", "committed_at")}
        return BatchManifest(**{**manifest, **times, "files": [StoredFile(**file) for file in manifest["files"]]})
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        raise make_corruption_error(Path(path)) from error
