import json
import os
import subprocess
import sys

import pytest

from archivesift.store.definitions import SQL_DIRECTORY
from tests.store.clients import add_rows, open_client

pytestmark = pytest.mark.slow


def test_each_format_prints_the_rows(workspace, cli):
    add_rows(workspace, [1200], dataset="[bold]a,b")
    query = "select source, position, interval 1 day as span, null as nothing from rejects"
    assert "[bold]a,b" in cli("sql", query).stdout
    assert cli("sql", query, "--format", "csv").stdout.splitlines()[1] == '"[bold]a,b",1200,1 day,'
    assert json.loads(cli("sql", "-", "--format", "json", stdin=query).stdout) == [
        {"source": "[bold]a,b", "position": 1200, "span": "1 day", "nothing": None}
    ]


def test_no_rows_are_valid_json(cli):
    assert json.loads(cli("sql", "from rejects", "--format", "JSON").stdout) == []


def test_a_users_own_table_joins_the_views(workspace, cli):
    add_rows(workspace, [1, 2])
    with open_client(workspace) as execute:
        execute("create table mine as select 2 as position")
    result = cli("sql", "select count(*) as n from rejects join mine using (position)", "--format", "csv")
    assert result.stdout == "n\n1\n"


@pytest.mark.parametrize("query", ["selec 1", "from nowhere", "select 'x'::int", "drop view rejects", ""])
def test_a_bad_query_gets_one_message(cli, query):
    result = cli("sql", query)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")


def test_escape_codes_never_reach_the_terminal(cli):
    assert "\x1b" not in cli("sql", "select chr(27) || '[2J'").stdout


@pytest.mark.parametrize("path", sorted((SQL_DIRECTORY / "examples").glob("*.sql")), ids=lambda path: path.stem)
def test_examples_run(cli, path):
    assert cli("sql", "-", stdin=path.read_text()).exit_code == 0


@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_accents_survive_the_c_locale(workspace, output_format):
    command = [sys.executable, "-m", "archivesift_flows", "sql", "select upper('é')", "--format", output_format]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "ARCHIVESIFT_WORKSPACE": str(workspace.root)}
    assert "É".encode() in subprocess.check_output(command, env=os.environ | ascii_only)
