"""Loading as it runs on a crawl: interrupted, on a cluster, and from object storage."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from archivesift import progress
from archivesift.documents.synthetic.corpus import make_pdfs
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compress_members, compute_sha256, make_pdf, make_response, read_loaded_tables
from tests.builders.packing import make_zip
from tests.builders.workspaces import create_workspace

pytestmark = pytest.mark.slow

KILL_AFTER_COMMIT_SCRIPT = """
import os, signal, sys
from archivesift.crawls.load import load_documents
from archivesift.crawls.options import LoadDocumentsOptions
from archivesift.crawls import workers
from archivesift.crawls.workers import start_local_workers
from archivesift.store.batch import Batch
from archivesift.store.workspace import Workspace

workers.BATCH_BYTES, commit, commits = 1, Batch.commit, []

def commit_then_die(*args, **kwargs):
    commit(*args, **kwargs)
    commits.append(1)
    if len(commits) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)

Batch.commit = commit_then_die
with start_local_workers(1) as workers:
    options = LoadDocumentsOptions(paths=(sys.argv[2],), corpus="crawl")
    load_documents(Workspace.open(sys.argv[1]), options, workers=workers)
"""


@pytest.fixture(scope="module")
def baseline_run(tmp_path_factory, workers):
    """A directory of three WARCs, and the tables from an uninterrupted local load of it."""
    directory = tmp_path_factory.mktemp("crawl")
    records = [make_response(document.data, url=document.url) for document in make_pdfs(90)]
    for part in range(3):
        (directory / f"{part}.warc.gz").write_bytes(compress_members([*records[part::3], records[0], b"junk"]))
    workspace = create_workspace(tmp_path_factory.mktemp("workspace"))
    load_paths(workspace, [directory], corpus="crawl", workers=workers)
    return directory, read_loaded_tables(workspace)


@contextmanager
def start_module(*arguments):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_killed_run_resumes_after_its_last_batch(workspace, baseline_run, workers):
    directory, expected = baseline_run
    for commits in (2, 3):
        command = [sys.executable, "-c", KILL_AFTER_COMMIT_SCRIPT, workspace.root, directory, str(commits)]
        assert subprocess.run(command, capture_output=True, timeout=300).returncode == -signal.SIGKILL
    resumed = load_paths(workspace, [directory], corpus="crawl", workers=workers)
    assert (resumed.scanned_file_count, resumed.corpus_counts) == (0, {"ok": 90})
    assert 0 < resumed.extracted_counts["ok"] < 90
    assert read_loaded_tables(workspace) == expected


def test_dask_gives_the_same_tables_though_a_worker_is_killed(workspace, baseline_run, tmp_path, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    pytest.importorskip("prefect_dask", reason="needs the dask extra")
    from archivesift_flows.cluster import open_workers

    directory, expected = baseline_run
    file = tmp_path / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["distributed.cli.dask_worker", "--scheduler-file", file, "--nthreads", 1, "--no-nanny", *loopback]

    class WorkerKiller:
        def advance(self, amount=1, *, detail=""):
            killed_worker.kill()

    @contextmanager
    def display(description, total):
        yield WorkerKiller() if description == "Reading PDFs" else progress.LoggedTask(description, total)

    with ExitStack() as stack:
        stack.enter_context(
            start_module("distributed.cli.dask_scheduler", "--scheduler-file", file, "--port", 0, *loopback)
        )
        killed_worker, _ = (stack.enter_context(start_module(*worker)) for _ in range(2))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        with open_workers(json.loads(file.read_text())["address"]) as workers, progress.use_display(display):
            wait_until(lambda: workers.count_slots() == 2)
            load_paths(workspace, [directory], corpus="crawl", workers=workers)
        assert killed_worker.wait() == -signal.SIGKILL
    assert read_loaded_tables(workspace) == expected


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def s3(monkeypatch):
    """A real S3 server on loopback, with settings that keep every client away from any other."""
    server_module = pytest.importorskip("moto.server", reason="needs moto")
    s3fs = pytest.importorskip("s3fs", reason="needs the s3 extra")
    server = server_module.ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield s3fs.S3FileSystem(endpoint_url=settings["AWS_ENDPOINT_URL"], key="dummy", secret="dummy")
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_a_crawl_is_loaded_and_read_again_from_s3(workspace, s3, cli, tmp_path):
    a, b, c = (make_pdf(f"Document {name}") for name in "ABC")
    s3.mkdir("crawls")
    s3.pipe("crawls/2024/a.warc.gz", compress_members([make_response(b"<html>"), make_response(a)]))
    s3.pipe("crawls/2024/deep/b #1.wacz", make_zip({"archive/data.warc": make_response(b)}))
    s3.pipe("crawls/2024-other/c.pdf", c)
    assert cli("documents", "load", "s3://crawls/2024/", "--corpus", "crawl", "--workers", 1).exit_code == 0
    captures = workspace.query("select source, sha256 from captures order by source").rows()
    assert captures == [
        ("s3://crawls/2024/a.warc.gz", compute_sha256(a)),
        ("s3://crawls/2024/deep/b #1.wacz", compute_sha256(b)),
    ]
    assert "Nothing is new" in cli("documents", "load", "s3://crawls/2024", "--corpus", "crawl").stdout
    cli("documents", "sample", "--corpus", "crawl", "--output", tmp_path / "s.csv", "--pdfs", tmp_path / "pdfs")
    assert {path.read_bytes() for path in (tmp_path / "pdfs").iterdir()} == {a, b}
    missing_result = cli("documents", "load", "s3://absent/crawl", "--corpus", "crawl")
    assert (missing_result.exit_code, "s3://absent/crawl" in missing_result.stderr) == (1, True)
