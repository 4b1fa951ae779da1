import pytest

from archivesift.aggregator.options import AggregatorSettings
from archivesift_flows.cli import common
from tests.aggregator.servers import ServerThread, WorkspaceSnapshot
from tests.builders.archives import FakeArchivePool, write_archive_list
from tests.builders.workspaces import create_workspace
from tests.messages import get_report_message


@pytest.fixture(scope="session")
def empty_snapshot(tmp_path_factory):
    return WorkspaceSnapshot(create_workspace(tmp_path_factory.mktemp("blank") / "workspace"))


@pytest.fixture
def workspace(empty_snapshot):
    return empty_snapshot.restore()


@pytest.fixture
def archives():
    pool = FakeArchivePool()
    yield pool
    pool.close()


@pytest.fixture
def reports(monkeypatch):
    """The paragraphs of each report that a command has shown, as one message for each report."""
    messages = []

    def record_report(report):
        messages.append(get_report_message(report))
        common.show_report(report)

    monkeypatch.setattr("archivesift_flows.cli.aggregator.show_report", record_report)
    return messages


@pytest.fixture
def serve(workspace, tmp_path, archives):
    """Start an aggregator over some fake archives, with no rate to speak of unless a test sets one."""
    servers = []

    def start_server(*fake_archives, **settings):
        list_path = write_archive_list(tmp_path / "archives.json", fake_archives)
        servers.append(ServerThread(workspace, list_path, AggregatorSettings(**{"rate": 10_000} | settings)))
        return servers[-1]

    yield start_server
    for aggregator in servers:
        aggregator.stop()
