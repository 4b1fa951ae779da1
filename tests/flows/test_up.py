import os
import socket
from importlib.metadata import version

import pytest
from typer.main import get_command, get_group
from typer.testing import CliRunner

from archivesift.messages import SetOption
from archivesift_flows.cli import aggregator, refresh, services, workspace
from archivesift_flows.cli.app import app
from archivesift_flows.processes import ChildProcess
from archivesift_flows.server import PrefectServer, format_local_url
from tests.messages import assert_message, get_error


def test_the_version_is_printed(cli):
    assert cli("--version").stdout == f"archivesift {version('archivesift')}\n"


def test_a_mistyped_command_gets_a_suggestion(cli):
    assert "'status'" in cli("statsu").stderr


def test_every_command_of_the_root_modules_is_listed():
    root, modules = get_command(app), (services, refresh, aggregator, workspace)
    names = [name for module in modules for name in get_group(module.commands).commands]
    assert names == [name for name, command in root.commands.items() if not hasattr(command, "commands")]


def test_a_shell_completes_commands():
    environment = {"_ARCHIVESIFT_COMPLETE": "complete_bash", "COMP_WORDS": "archivesift ref", "COMP_CWORD": "1"}
    assert CliRunner().invoke(app, env=environment, prog_name="archivesift").stdout == "refresh\n"


def test_up_refuses_to_offer_the_review_page_to_other_machines_without_a_token(cli, monkeypatch):
    monkeypatch.delenv("ARCHIVESIFT_REVIEW_TOKEN", raising=False)
    assert_message(get_error(cli("up", "--host", "0.0.0.0")).message, remedy=SetOption("no_review", True))


def test_up_names_a_port_that_is_in_use(cli, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("up", "--port", port := listener.getsockname()[1])
    assert_message(get_error(result).message, port=port, remedy=SetOption("port"))
    assert "ARCHIVESIFT_REVIEW_TOKEN" not in os.environ


def test_an_extra_environment_reaches_only_its_own_process(tmp_path):
    (tmp_path / "print_token.py").write_text("import os; print(os.environ.get('TOKEN'))")
    environment = {"PREFECT_HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    server = PrefectServer("", environment, ChildProcess("server", None, tmp_path / "logs/server.log"))
    for extra_environment, expected in (({"TOKEN": "secret"}, "secret\n"), (None, "None\n")):
        with server.start_process("child", ["print_token"], extra_environment=extra_environment) as child:
            child.process.wait()
        assert child.log_path.read_text() == expected


@pytest.mark.parametrize(
    ("host", "url"), [("0.0.0.0", "http://127.0.0.1:1"), ("::", "http://[::1]:1"), ("name", "http://name:1")]
)
def test_a_service_on_every_address_is_reached_on_loopback(host, url):
    assert format_local_url(host, 1) == url
