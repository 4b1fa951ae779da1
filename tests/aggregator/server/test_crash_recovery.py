import pytest

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.state import connect_state_database, get_state_path
from archivesift.errors import WorkspaceError
from tests.aggregator.kills import serve_through_kills
from tests.aggregator.servers import wait_until
from tests.builders.archives import make_delay_handler, write_archive_list
from tests.messages import raises_error

pytestmark = pytest.mark.slow

ONE = ["20200101000000"]
URIS = [f"http://example.test/{number}" for number in range(150)]


def test_a_killed_server_loses_no_answer_and_records_none_twice(workspace, archives, tmp_path):
    archive = archives.add("a", dict.fromkeys(URIS[::3], ONE), handler=make_delay_handler(0.02))
    list_path = write_archive_list(tmp_path / "archives.json", [archive])
    statuses, confirmed = serve_through_kills(workspace, list_path, URIS, kills=1, seed=0)
    assert confirmed
    assert statuses == {uri: 200 if uri in archive.holdings else 404 for uri in URIS}
    recorded = workspace.query("select uri_r, outcome from lookups").rows()
    assert sorted(recorded) == sorted((uri, "hit" if uri in archive.holdings else "miss") for uri in URIS)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_flush_that_dies_around_its_commit_is_finished_once(workspace, monkeypatch, is_committed):
    def enqueue_miss(uri_r):
        attempt = outbox.Attempt(uri_r, "a", "miss", None, 1.7e9 + 0.123456, 0.1, 1, "probe", *[None] * 6)
        with connect_state_database(workspace) as connection:
            outbox.enqueue_attempt(connection, "first", attempt)

    def interrupt_commit(workspace, rows, commit=outbox._commit_batch):
        if is_committed:
            commit(workspace, rows)
        raise KeyboardInterrupt

    enqueue_miss(URIS[0])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outbox, "_commit_batch", interrupt_commit)
        outbox.flush_attempts(workspace)
    enqueue_miss(URIS[1])
    assert [outbox.flush_attempts(workspace), outbox.flush_attempts(workspace)] == [1, 0]
    assert workspace.query("select uri_r from lookups order by all")["uri_r"].to_list() == URIS[:2]


def test_lookups_wait_in_the_outbox_while_the_warehouse_cannot_be_written(serve, archives, workspace):
    aggregator = serve(archives.add("a"))
    aggregator.get_health()
    workspace.staging.rmdir()
    workspace.staging.write_text("in the way")
    assert aggregator.get_timemap(URIS[0]).status == 404
    wait_until(lambda: aggregator.get_health()["problems"])
    assert aggregator.get_timemap(URIS[1]).status == 404
    workspace.staging.unlink()
    workspace.staging.mkdir()
    wait_until(lambda: aggregator.get_health()["status"] == "ok")
    assert workspace.query("select count(*) from lookups").item() == 2


def test_an_answer_that_cannot_be_recorded_is_not_given_and_cached_ones_are(serve, archives, workspace):
    aggregator = serve(archives.add("a", dict.fromkeys(URIS, ONE)))
    aggregator.get_timemap(URIS[0])
    with connect_state_database(workspace) as connection:
        connection.execute("create trigger full before insert on outbox begin select raise(fail, 'full'); end")
    assert [aggregator.get_timemap(uri).status for uri in URIS[:2]] == [200, 503]


def test_a_damaged_state_file_is_named(workspace):
    get_state_path(workspace).write_bytes(b"rubbish" * 1000)
    with raises_error(WorkspaceError, path=get_state_path(workspace)):
        outbox.flush_attempts(workspace)
