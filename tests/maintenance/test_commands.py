import pytest

from tests.messages import assert_message, get_error
from tests.store.test_registry import publish_model

pytestmark = pytest.mark.slow


@pytest.fixture
def loaded_dump(cli, tmp_path):
    dump = tmp_path / "dump.csv"
    dump.write_text("uri_r,archive_id\nhttp://a.test/,ia\nhttp://b.test/,\nnot a uri,ia\n")
    for dataset in ("right", "wrong"):
        assert cli("routing", "load", dump, "--dataset", dataset).exit_code == 0
    return dump


def test_status_shows_data_models_rejects_and_disk(workspace, cli, loaded_dump):
    publish_model(workspace)
    rows = [line.split() for line in cli("status").stdout.splitlines()]
    assert ["right", "2", "1", "1"] in rows
    assert any(row[:4] == ["router", "router", "1", "linear"] for row in rows)
    assert any(row[:1] == ["2"] and "invalid" in row for row in rows)
    assert any(row[:1] == ["tables"] for row in rows)


@pytest.mark.parametrize("command", ["status", "check", "compact", 'sql from"holds"', "models list"])
def test_a_mistyped_workspace_is_not_created(cli, tmp_path, command):
    result = cli(*command.split(), "--workspace", tmp_path / "typo")
    assert result.exit_code == 1
    assert not (tmp_path / "typo").exists()


def test_check_lists_every_damaged_file(workspace, cli, loaded_dump):
    model = publish_model(workspace)
    assert cli("check").exit_code == 0
    table, journal = (workspace.read_catalog().list_table_paths("rejects")[-1], workspace.state / "journal.sqlite")
    table.write_bytes(table.read_bytes().replace(b"PAR1", b"PAR2", 1))
    journal.write_text("not a database, " * 20)
    (model.directory / "arrays.npz").unlink()
    assert [issue.path for issue in get_error(cli("check")).issues] == [table, model.directory / "arrays.npz", journal]


def test_a_removed_dataset_leaves_every_view_and_can_return(workspace, cli, loaded_dump):
    assert cli("remove", "--dataset", "wrong").exit_code == 0
    counts = "select (select count(*) from uris), (select count(*) from outcomes), (select count(*) from rejects)"
    assert workspace.query(counts).row(0) == (2, 2, 1)
    assert_message(get_error(cli("remove", "--dataset", "wrong")).message, name="wrong", known_names="right")
    cli("routing", "load", loaded_dump, "--dataset", "wrong")
    assert workspace.query(counts).row(0) == (4, 4, 2)


def test_removal_is_refused_while_the_inbox_would_bring_it_back(workspace, cli, loaded_dump):
    (workspace.inbox / "routing" / "wrong").mkdir()
    loaded_dump.rename(workspace.inbox / "routing" / "wrong" / "dump.csv")
    assert_message(get_error(cli("remove", "--dataset", "wrong")).message, directory=workspace.inbox / "routing/wrong")


def test_remove_needs_exactly_one_name(cli):
    assert cli("remove").exit_code == cli("remove", "--dataset", "a", "--corpus", "b").exit_code == 2


def test_compact_prunes_old_versions(workspace, cli):
    for _ in range(4):
        publish_model(workspace)
    assert cli("compact", "--keep-versions", 1).exit_code == 0
    assert workspace.query("select version from models order by 1").rows() == [(3,), (4,)]
    assert workspace.read_catalog().get_retired_times() == {}
