from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from archivesift.errors import WorkspaceError
from archivesift.messages import Rerun
from archivesift.store.checkpoints import Checkpoints, clear_checkpoints, compute_key
from archivesift.store.layout import WorkspacePaths
from tests.messages import raises_error


@pytest.fixture
def paths(tmp_path):
    return WorkspacePaths(tmp_path)


def test_a_step_comes_back_with_its_arrays_and_frames(paths):
    frame = pl.DataFrame({"a": [[1], None]})
    Checkpoints.from_key(paths, compute_key("fit", 1)).save("fit", {"parts": ["name", frame], "weights": np.arange(3)})
    state = Checkpoints.from_key(paths, compute_key("fit", 1)).load("fit")
    assert state["parts"][1].equals(frame) and state["weights"].tolist() == [0, 1, 2]
    assert not Checkpoints.from_key(paths, compute_key("fit", 2)).has_step("fit")


def test_a_finished_step_runs_again_only_if_its_file_is_damaged(paths):
    checkpoints, runs = Checkpoints.from_key(paths, "key"), iter(range(9))
    assert [checkpoints.load_or_run("step", lambda: next(runs)) for _ in range(2)] == [0, 0]
    [file] = checkpoints.directory.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert checkpoints.load_or_run("step", lambda: next(runs)) == 1


def test_only_old_checkpoints_are_cleared_and_a_missing_one_says_what_to_do(paths):
    (checkpoints := Checkpoints.from_key(paths, "key")).save("step", 1)
    clear_checkpoints(paths)
    assert checkpoints.has_step("step")
    clear_checkpoints(paths, older_than=timedelta(0))
    with raises_error(WorkspaceError, step="step", remedy=Rerun()):
        checkpoints.load("step")
