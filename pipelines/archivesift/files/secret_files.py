"""Generated secrets, kept in files that only their owner can read."""

import secrets
from pathlib import Path

from archivesift.files.atomic_io import write_atomically
from archivesift.files.paths import path_exists


def load_secret(path: Path, *, prefix: str = "") -> str:
    """Return the secret in `path`. If there is none, first write `prefix` and a random, URL-safe string."""
    if not path_exists(path) or not path.read_text().strip():
        with write_atomically(path) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(f"{prefix}{secrets.token_urlsafe(24)}\n")
    return path.read_text().strip()
