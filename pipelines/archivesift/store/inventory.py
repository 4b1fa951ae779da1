"""The inventory: the batches that a workspace is expected to have.

Comparing it with `tables/` distinguishes a lost batch from one that never existed, and a live batch from an outdated
one that a copy restored.

Each inventory is a file of `.inventory/`, named by the time of the last commit that it covers, which opening a
workspace does not change. If one workspace is copied over another, both files remain and the newer one applies.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from archivesift.errors import WorkspaceError
from archivesift.files.atomic_io import write_file_atomically
from archivesift.files.paths import list_directory
from archivesift.store import migrations
from archivesift.store.catalog import SEED_SCOPE, BatchManifest, BatchSummary, Catalog

_FILENAME_FORMAT = "%Y%m%dT%H%M%S%f.json"
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Inventory:
    batches: dict[str, BatchSummary]
    """Each live batch, by name."""
    last_commit_at: datetime
    """A later batch is valid although it is not listed: its run may have been killed before listing it."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the newest inventory in `directory`, or an empty one if there is none."""
        if not (paths := _list_inventory_files(directory)):
            return cls({}, _EPOCH)
        path = paths[-1]
        try:
            record = migrations.upgrade_inventory(json.loads(path.read_bytes()))
            batches = {name: BatchSummary(**summary) for name, summary in record["batches"].items()}
            return cls(batches, datetime.strptime(path.name, _FILENAME_FORMAT))
        except FileNotFoundError:
            if _list_inventory_files(directory) == paths:
                raise
            return cls.read(directory)  # A commit replaced the file after the listing.
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise WorkspaceError(
                t"{path} is damaged. Restore it from a backup, or delete it if no table is missing."
            ) from error

    def write(self, directory: Path) -> None:
        path = directory / self.last_commit_at.strftime(_FILENAME_FORMAT)
        write_file_atomically(path, json.dumps({"batches": self.batches}, default=vars))
        for other in set(_list_inventory_files(directory)) - {path}:
            other.unlink()

    def merge_catalog(self, catalog: Catalog) -> Self:
        """Return a copy with the later batches of `catalog`, and without those that they replace."""
        new_batches = [
            batch for batch in catalog.batches if batch.committed_at > self.last_commit_at and batch.scope != SEED_SCOPE
        ]
        replaced = {name for batch in catalog.batches for name in batch.replaces}
        batches = self.batches | {batch.name: batch.summary for batch in new_batches if batch.scope}
        last_commit_at = max((batch.committed_at for batch in new_batches), default=self.last_commit_at)
        return type(self)({name: batch for name, batch in batches.items() if name not in replaced}, last_commit_at)

    def apply_to(self, catalog: Catalog) -> Catalog:
        """Return `catalog` with its lost batches, and without those that were replaced or removed."""
        expected = self.merge_catalog(catalog).batches
        batches = [batch for batch in catalog.batches if batch.name in expected or batch.scope in ({}, SEED_SCOPE)]
        lost_names = sorted(expected.keys() - {batch.name for batch in batches})
        return Catalog(catalog.directory, batches, {name: expected[name] for name in lost_names})

    def list_outdated(self, catalog: Catalog) -> list[BatchManifest]:
        """Return the batches that are live in `catalog`, but that this inventory has replaced or removed."""
        expected = self.merge_catalog(catalog).batches
        return [
            batch for batch in catalog.list_live() if batch.scope not in ({}, SEED_SCOPE) and batch.name not in expected
        ]


def _list_inventory_files(directory: Path) -> list[Path]:
    return list_directory(directory, "[0-9]*T*[0-9].json")
