"""The archives that the workspace's aggregator asks. Training sets a router's policy for these alone."""

import json
from collections.abc import Iterable

from archivesift.files.atomic_io import write_atomically
from archivesift.store.layout import WorkspacePaths

SERVED_ARCHIVES_FILE = "served-archives.json"


def record_served_archives(workspace: WorkspacePaths, archive_ids: Iterable[str | None]) -> None:
    """Record `archive_ids`, which should include every alias that a dataset may use."""
    served = tuple(sorted(set(filter(None, archive_ids))))
    if served != read_served_archives(workspace):
        with write_atomically(workspace.state / SERVED_ARCHIVES_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(served))


def read_served_archives(workspace: WorkspacePaths) -> tuple[str, ...] | None:
    """Return None if the file is missing or damaged. An aggregator rewrites it on start."""
    try:
        return tuple(json.loads((workspace.state / SERVED_ARCHIVES_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return None
