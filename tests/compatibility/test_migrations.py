import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

from archivesift.aggregator.lookup.state import connect_state_database, read_last_config
from archivesift.errors import WorkspaceError
from archivesift.store import migrations
from archivesift.store.workspace import MARKER, Workspace
from tests.compatibility import released
from tests.messages import raises_error

pytestmark = pytest.mark.slow


@pytest.fixture(params=sorted(released.RELEASE_DIRECTORY.glob("release-*.tar.xz")), ids=lambda path: path.name[:-7])
def old_workspace(request, tmp_path):
    """A released workspace that has not been opened. Opening it leaves its views alone, to save time."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workspace, "_refresh_stale_views", lambda *_: None)
        yield Workspace(tmp_path / "workspace")


def read_format_version(workspace):
    return json.loads((workspace.root / MARKER).read_bytes())["format_version"]


def test_migrations_are_numbered_in_order():
    versions = [migration.format_version for migration in migrations.MIGRATIONS]
    assert versions == list(range(2, migrations.FORMAT_VERSION + 1))


@pytest.mark.parametrize("step", ["_list_tables_in_inventory", "_remove_secrets_from_setup"])
def test_a_migration_that_was_interrupted_is_finished_by_the_next_run(old_workspace, monkeypatch, step):
    run_step = getattr(migrations, step)

    def run_step_and_die(workspace):
        run_step(workspace)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrations, step, run_step_and_die)
        Workspace.open(old_workspace.root)
    assert read_format_version(old_workspace) == 1
    workspace = Workspace.open(old_workspace.root)
    assert read_format_version(old_workspace) == migrations.FORMAT_VERSION
    shutil.rmtree(directory := workspace.read_catalog().list_table_paths("labels")[-1].parent)
    with raises_error(WorkspaceError, path=directory):
        workspace.query("from labels")
    assert not workspace.query("from uris").is_empty()


def test_a_read_only_workspace_is_queried_and_predicts_in_its_own_format(old_workspace, monkeypatch):
    monkeypatch.setattr(Workspace, "is_writable", False)
    workspace = Workspace.open(old_workspace.root)
    expected = json.loads((old_workspace.root / "expected.json").read_text())
    assert released.count_rows(workspace, expected["rows"]) == expected["rows"]
    assert released.compute_predictions(workspace) == {
        model: pytest.approx(numbers, abs=1e-5) for model, numbers in expected["predictions"].items()
    }
    assert read_format_version(old_workspace) == 1


def test_the_aggregators_setup_of_the_first_release_loses_its_secrets(old_workspace):
    endpoint = {"archive_id": "ia", "listed_id": "ia", "name": "IA", "is_native": True, "is_ignored": False}
    endpoint |= {"timemap": "http://a.test/?key=hunter2", "timegate": "", "settings": {"token": "hunter2"}}
    with closing(sqlite3.connect(old_workspace.state / "aggregator.sqlite")) as connection, connection:
        setup = json.dumps({"settings": {"limits": {}}, "endpoints": [endpoint]})
        connection.execute("replace into last_served values (1, ?)", [setup])
    with connect_state_database(Workspace.open(old_workspace.root)) as connection:
        assert [endpoint.timemap for endpoint in read_last_config(connection).endpoints] == ["http://a.test/"]
        assert not any(b"hunter2" in path.read_bytes() for path in old_workspace.state.glob("aggregator.*"))
