"""A real file system, small enough to fill and able to turn read-only."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from archivesift.documents.synthetic.corpus import write_corpus
from archivesift.routing.synthetic import write_dumps
from tests.builders.workspaces import create_workspace

pytestmark = pytest.mark.slow

WRITE_COMMANDS = [
    "routing load {dump} --dataset cache",
    "routing train --train cache --method linear",
    "routing predict --input {dump} --output {disk}/asks.parquet",
    "routing predict --input {dump} --output {disk}/asks.csv",
    "documents load {crawl.warc} --corpus crawl",
    "documents label {crawl.labels} --collection reports",
    "documents train --collection reports",
    "documents classify --collection reports --corpus crawl",
    "documents export --collection reports --format saf --include-unchecked --output {disk}/items.zip",
]
READ_COMMANDS = ["status", "check", "models list", "routing predict http://a.test/", 'sql from"uris"']


@pytest.fixture
def disk(tmp_path):
    directory = tmp_path / "disk"
    directory.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", directory], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


@pytest.fixture
def workspace(disk):
    return create_workspace(disk / "workspace")


@pytest.fixture
def run(cli, disk, tmp_path):
    inputs = {"dump": write_dumps(tmp_path, uri_count=1200).train, "crawl": write_corpus(tmp_path, count=30)}
    return lambda line: cli(*(word.format(disk=disk, **inputs) for word in line.split()))


def test_a_full_disk_and_a_read_only_one_each_give_one_message(workspace, disk, run):
    for line in WRITE_COMMANDS:
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(16 << 20))
        result = run(line)
        assert (line, result.exit_code, result.stderr.count("Error: ")) == (line, 1, 1)
        assert "space" in result.stderr
        (disk / "ballast").unlink()
        assert run(line).exit_code == 0
    assert workspace.query("select count(*) from classifications").item() == 30
    assert workspace.query("select max(version) from models").item() == 1

    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert [line for line in READ_COMMANDS if run(line).exit_code != 0] == []
    for line in (
        WRITE_COMMANDS[0].replace("cache", "other"),
        WRITE_COMMANDS[1],
        WRITE_COMMANDS[4],
        WRITE_COMMANDS[6],
        "compact",
    ):
        result = run(line)
        assert (line, result.exit_code) == (line, 1)
        assert "writable" in result.stderr


def fill_disk(disk):
    with pytest.raises(OSError, match="No space"), (disk / "ballast").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_remove_and_compact_free_space_on_a_full_disk(workspace, disk, run):
    for name in "kept", "mistake":
        assert run(f"routing load {{dump}} --dataset {name}").exit_code == 0
    for line in "remove --dataset mistake", "compact":
        run("status")
        fill_disk(disk)
        assert (line, run(line).exit_code) == (line, 0)
    assert workspace.query("select distinct dataset from uris").rows() == [("kept",)]
    assert run("check").exit_code == 0


def test_a_journal_on_a_read_only_disk_passes_check_and_backup(workspace, disk, cli, tmp_path):
    with closing(sqlite3.connect(workspace.state / "aggregator.sqlite")) as journal:
        journal.executescript("pragma journal_mode = wal; create table t (n)")
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert cli("check").exit_code == cli("backup", tmp_path / "copy").exit_code == 0


@pytest.mark.parametrize("failure", ["a limit on file size", "a full TMPDIR"])
def test_a_write_failure_outside_the_workspace_gives_no_traceback(disk, cli, tmp_path, failure):
    dump, crawl = write_dumps(tmp_path, uri_count=1200).train, write_corpus(tmp_path, count=10)
    workspace_flag = ("--workspace", create_workspace(tmp_path / "elsewhere").root)
    cli("routing", "load", dump, "--dataset", "cache", *workspace_flag)
    cli("routing", "train", "--train", "cache", "--method", "linear", *workspace_flag)
    cli("documents", "load", crawl.warc, "--corpus", "crawl", *workspace_flag)
    fill_disk(disk)
    prefix = ["prlimit", "--fsize=1024"] if failure.startswith("a limit") else ["env", f"TMPDIR={disk}"]
    for line in (
        ["routing", "load", dump, "--dataset", "cache", "--workspace", tmp_path / "first"],
        ["check", *workspace_flag],
        ["routing", "predict", "--input", dump, "--output", tmp_path / "asks.parquet", *workspace_flag],
        ["documents", "sample", "--corpus", "crawl", "--output", tmp_path / "sample.csv", *workspace_flag],
    ):
        command = [*prefix, sys.executable, "-B", "-m", "archivesift_flows", *line]
        result = subprocess.run(command, capture_output=True, text=True)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == 0 or re.search("Error: .*(ulimit|space)", result.stderr), result.stderr
