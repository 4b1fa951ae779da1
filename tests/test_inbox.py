import subprocess
import sys

import pytest

from archivesift.runs.inbox import filter_stable_files, find_misplaced_and_unreadable, list_finished_files


@pytest.fixture
def dataset(workspace):
    directory = workspace.inbox / "routing" / "cache"
    (directory / "deeper").mkdir(parents=True)
    return directory


def test_files_are_grouped_by_their_top_directory(workspace, dataset):
    expected = [dataset / "a.csv", dataset / "deeper" / "b.csv"]
    for path in [
        *expected,
        dataset / ".a.csv.Xy1",
        dataset / "c.warc.gz.open",
        dataset / "~$d.xlsx",
        dataset.parent / "loose.csv",
    ]:
        path.write_text("x")
    assert list_finished_files(workspace, "routing", debounce_seconds=0) == {"cache": expected}
    assert list(find_misplaced_and_unreadable(workspace, "routing")[0]) == [dataset.parent / "loose.csv"]


def test_a_file_that_grows_while_it_is_watched_waits(dataset):
    (dataset / "done.csv").write_text("x")
    (dataset / "growing.csv").write_text("x")
    stable_files = filter_stable_files(
        dataset.glob("*.csv"), debounce_seconds=20, sleep=lambda _: (dataset / "growing.csv").write_text("xx")
    )
    assert stable_files == [dataset / "done.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open for writing")
def test_a_stalled_writers_file_waits_until_it_is_closed(workspace, dataset):
    with (dataset / "stalled.csv").open("w") as file:
        writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with writer:
        assert list_finished_files(workspace, "routing", debounce_seconds=0) == {}
    assert list_finished_files(workspace, "routing", debounce_seconds=0) == {"cache": [dataset / "stalled.csv"]}


def test_an_empty_inbox_is_not_waited_for():
    assert filter_stable_files([], debounce_seconds=20, sleep=pytest.fail) == []
