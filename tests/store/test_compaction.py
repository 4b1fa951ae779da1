import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from archivesift.errors import WorkspaceError
from archivesift.store import compaction
from tests.messages import raises_error
from tests.store.clients import add_rows, list_positions, open_client

pytestmark = pytest.mark.slow

# Dataset "a" only grows, so its rows are always 0 to n - 1. Dataset "b" has ten rows or none.
COUNT_QUERY = (
    "select count(*) filter (source = 'a'), count(distinct position) filter (source = 'a'), "
    "coalesce(max(position) filter (source = 'a') + 1, 0), count(*) filter (source = 'b') from rejects"
)


def count_batches(workspace):
    return len(workspace.read_catalog().batches)


def test_readers_see_each_row_once_during_merges_and_deletions(workspace):
    is_done = threading.Event()

    def poll_counts(execute):
        seen = []
        while not is_done.is_set():
            seen.append(execute(COUNT_QUERY))
        return seen

    with open_client(workspace) as stock_client, ThreadPoolExecutor() as threads:
        readers = [stock_client, lambda sql: workspace.query(sql).rows()]
        futures = [threads.submit(poll_counts, reader) for reader in readers]
        try:
            for position in range(40):
                add_rows(workspace, [position])
                add_rows(workspace, range(10), dataset="b")
                compaction.compact_batches(workspace)
                workspace.remove({"dataset": "b"})
                compaction.delete_retired_batches(workspace)
        finally:
            is_done.set()
        histories = [future.result() for future in futures]

    for history in histories:
        counts = [rows for [(rows, *_)] in history]
        assert counts == sorted(counts)
        assert len(set(counts)) > 1
        assert all(rows == distinct == expected and b in (0, 10) for [(rows, distinct, expected, b)] in history)
    compaction.delete_retired_batches(workspace)
    assert count_batches(workspace) == 2  # The seed, and dataset "a".


def test_deleting_each_retired_batch_leaves_the_rows_unchanged(workspace, tmp_path):
    for position in range(4):
        add_rows(workspace, [position])
        compaction.compact_batches(workspace)
    add_rows(workspace, [9], dataset="b")
    workspace.remove({"dataset": "b"})
    with open_client(workspace) as execute:
        deletable = compaction._list_deletable(workspace.read_catalog(), grace_period=timedelta(0))
        assert len(deletable) == 8
        for name in deletable:
            (workspace.tables / name).rename(tmp_path / name)
            assert execute("select position from rejects order by 1") == [[0], [1], [2], [3]]
            assert list_positions(workspace) == [0, 1, 2, 3]


def test_retired_batches_are_retained_while_a_reader_is_open(workspace):
    add_rows(workspace, [1])
    with workspace.open_reader() as reader:
        workspace.remove({"dataset": "a"})
        compaction.delete_retired_batches(workspace)
        assert reader.query("select position from rejects").rows() == [(1,)]
    with open_client(workspace) as execute:
        compaction.delete_retired_batches(workspace)
        assert count_batches(workspace) == 3
        compaction.delete_retired_batches(workspace, grace_period=timedelta(0))
        assert count_batches(workspace) == 1
        assert execute("select position from rejects") == []


def test_many_small_loads_are_merged_and_keep_their_keys(workspace):
    for position in range(100):
        add_rows(workspace, [position], key=str(position))
    assert count_batches(workspace) <= compaction.MERGE_THRESHOLD + compaction.DELETION_THRESHOLD
    assert list_positions(workspace) == list(range(100))
    assert len(workspace.list_keys({"dataset": "a"})) == 100


def test_concurrent_writers_commit_each_key_once(workspace):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: add_rows(workspace, [n // 2], key=str(n // 2)), range(120)))
    assert list_positions(workspace) == list(range(60))


def test_a_damaged_file_is_never_merged(workspace):
    add_rows(workspace, [1])
    add_rows(workspace, [2])
    (path := workspace.read_catalog().list_table_paths("rejects")[-1]).write_bytes(b"rot")
    with raises_error(WorkspaceError, path=path):
        compaction.compact_batches(workspace)
    assert count_batches(workspace) == 3
