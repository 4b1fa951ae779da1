"""Results of the completed steps of unpublished work, such as a fit or a study's experiments.

A later stage, a retry or a rerun loads a checkpoint instead of repeating the step. Checkpoints are plain data in the
workspace's cache, so they are safe to delete.
"""

import io
import json
import shutil
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from archivesift.errors import WorkspaceError
from archivesift.files.atomic_io import hash_text, write_atomically
from archivesift.files.paths import is_directory, list_directory, path_exists
from archivesift.messages import Rerun
from archivesift.store.layout import WorkspacePaths
from archivesift.store.registry import pack_state, unpack_files

MAX_AGE = timedelta(days=14)
_FRAME = "$frame"


def compute_key(*inputs: object) -> str:
    """Return a short hash of `inputs` and the package's version."""
    serialized = json.dumps([version("archivesift"), *inputs], sort_keys=True, default=str)
    return hash_text(serialized)[:24]


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints of one job. A state nests dictionaries, lists, JSON values, arrays and Polars frames.

    Tuples are loaded as lists.
    """

    directory: Path

    @classmethod
    def from_key(cls, workspace: WorkspacePaths, key: str) -> Self:
        return cls(_get_checkpoint_root(workspace) / key)

    def has_step(self, step: str) -> bool:
        return path_exists(self._get_path(step))

    def save(self, step: str, state: Any) -> None:
        with write_atomically(self._get_path(step)) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            for name, content in pack_state(_encode_frames(state)).items():
                archive.writestr(name, content)

    def load(self, step: str) -> Any:
        try:
            with zipfile.ZipFile(self._get_path(step)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
        except (FileNotFoundError, zipfile.BadZipFile) as error:
            self._get_path(step).unlink(missing_ok=True)
            raise WorkspaceError(
                t"The result of the step {step!r} is no longer in the workspace's cache. {Rerun()}."
            ) from error
        return _decode_frames(unpack_files(files))

    def load_or_run(self, step: str, run: Callable[[], Any]) -> Any:
        """Return the state of `step`. Call `run` only if its checkpoint is missing or corrupt."""
        with suppress(WorkspaceError):
            return self.load(step)
        self.save(step, state := run())
        return state

    def clear(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _get_path(self, step: str) -> Path:
        return self.directory / f"{hash_text(step)[:24]}.zip"


def clear_checkpoints(workspace: WorkspacePaths, *, older_than: timedelta = MAX_AGE) -> None:
    """Delete the checkpoints of each job whose last save is `older_than` that duration."""
    for directory in filter(is_directory, list_directory(_get_checkpoint_root(workspace))):
        with suppress(FileNotFoundError):
            if time.time() - directory.stat().st_mtime >= older_than.total_seconds():
                shutil.rmtree(directory)


def _get_checkpoint_root(workspace: WorkspacePaths) -> Path:
    return workspace.cache / "checkpoints"


def _encode_frames(state: Any) -> Any:
    match state:
        case pl.DataFrame():
            state.write_ipc(buffer := io.BytesIO(), compression="lz4")
            return {_FRAME: np.frombuffer(buffer.getbuffer(), dtype=np.uint8)}
        case dict():
            return {name: _encode_frames(value) for name, value in state.items()}
        case list() | tuple() if not _is_flat(state):
            return [_encode_frames(value) for value in state]
    return state


def _is_flat(values: Iterable[Any]) -> bool:
    """Return whether `values` has only scalars. This is a fast path: a vocabulary has 400,000 strings."""
    return set(map(type, values)) <= {str, int, float}


def _decode_frames(state: Any) -> Any:
    match state:
        case dict() if _FRAME in state:
            return pl.read_ipc(state[_FRAME].tobytes())
        case dict():
            return {name: _decode_frames(value) for name, value in state.items()}
        case list() if not _is_flat(state):
            return [_decode_frames(value) for value in state]
    return state
