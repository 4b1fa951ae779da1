"""A file that changes at each erasure, so that a running server drops what it keeps in memory about URIs."""

import uuid

from archivesift.files.atomic_io import write_atomically
from archivesift.store.layout import WorkspacePaths

ERASURE_MARKER_FILE = "erasure-marker"


def update_erasure_marker(workspace: WorkspacePaths) -> None:
    with write_atomically(workspace.state / ERASURE_MARKER_FILE) as temporary_path:
        temporary_path.write_bytes(uuid.uuid4().hex.encode())


def read_erasure_marker(workspace: WorkspacePaths) -> bytes | None:
    try:
        return (workspace.state / ERASURE_MARKER_FILE).read_bytes()
    except FileNotFoundError:
        return None
