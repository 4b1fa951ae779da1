"""A stock DuckDB client in a process of its own, as a user would leave one open."""

import json
import subprocess
import sys
from contextlib import contextmanager

import polars as pl

CLIENT_SCRIPT = """
import duckdb, json, sys
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
connection.execute("set enable_progress_bar = false")  # It would write to stdout during a slow query.
print(flush=True)
for line in sys.stdin:
    try:
        answer = connection.execute(line).fetchall()
    except duckdb.Error as error:
        answer = str(error)
    print(json.dumps(answer, default=str), flush=True)
"""


@contextmanager
def open_client(workspace, *, read_only=False, python=sys.executable):
    """Yield a function from one line of SQL to its rows, or to its error as text.

    `python` is the interpreter of an environment with the DuckDB release to test.
    """
    command = [python, "-c", CLIENT_SCRIPT, workspace.warehouse, str(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/") as client:
        assert client.stdout.readline() == "\n"

        def execute(sql):
            print(sql, file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        yield execute


def add_rows(workspace, positions, *, dataset="a", **options):
    with workspace.open_batch({"dataset": dataset}, **options) as batch:
        batch.write("rejects", pl.DataFrame({"position": list(positions)}).with_columns(source=pl.lit(dataset)))


def list_positions(workspace):
    return workspace.query("select position from rejects order by 1")["position"].to_list()
