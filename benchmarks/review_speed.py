"""What each step of the review page costs with 200,000 synthetic PDFs.

    python -m benchmarks.review_speed --workspace DIR

The first run fills the workspace and its caches, and so measures a first opening. A second measures a
restart. It needs Linux.
"""

import argparse
import hashlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl
import psutil

from archivesift.crawls.load import load_documents
from archivesift.crawls.options import LoadDocumentsOptions
from archivesift.documents.labels.journal import Journal
from archivesift.documents.synthetic.corpus import write_corpus
from archivesift.reports.report import Report
from archivesift.store.workspace import Workspace

ORIGINALS, BATCH, ROUNDS = 200, 2000, 40
TABLES = ("documents", "texts", "layouts", "structural_features", "captures", "languages", "pdf_addresses")
ANCHORS = """
select anchors.* exclude (loaded_at), sha256 from stored.anchors join stored.pdf_addresses using (address)
"""
BASE = "/collections/reports"


def fill_workspace(workspace: Workspace, count: int, characters: int) -> None:
    """Load a small crawl, and copy its rows to `count` hashes. Only the originals can be rendered."""
    load_documents(
        workspace,
        LoadDocumentsOptions(
            paths=(str(write_corpus(workspace.root / "crawl", count=ORIGINALS).warc),), corpus="crawl"
        ),
    )
    tables = {name: workspace.query(f"select * exclude (loaded_at) from stored.{name}") for name in TABLES}
    tables["texts"] = tables["texts"].with_columns(pl.col("text").str.head(characters))
    tables["anchors"] = workspace.query(ANCHORS)
    originals = tables["documents"]["sha256"].to_list()
    for start in range(ORIGINALS, count, BATCH):
        numbers = range(start, min(start + BATCH, count))
        pairs = [(originals[n % ORIGINALS], hashlib.sha256(str(n).encode()).hexdigest()) for n in numbers]
        copies = pl.DataFrame(pairs, ["sha256", "copy"], orient="row")
        with workspace.open_batch({"corpus": "crawl"}) as batch:
            for name, rows in tables.items():
                copied = rows.join(copies, on="sha256").with_columns(sha256="copy").drop("copy")
                copied = copied.with_columns(pl.col("^address$") + pl.col("sha256"))
                batch.write(name, copied.drop("sha256") if name == "anchors" else copied)
    Journal(workspace).set_corpora("reports", ["crawl"])


class ServerProbe:
    """Measures the CPU milliseconds that the server `process` spends on each step."""

    def __init__(self, process: psutil.Process, client: httpx.Client) -> None:
        self.process, self.client = process, client
        self.costs: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def measure_step(self, name: str) -> Iterator[None]:
        before = sum(self.process.cpu_times()[:2])
        yield
        self.costs[name].append(1000 * (sum(self.process.cpu_times()[:2]) - before))

    def get(self, path: str) -> str:
        return self.client.get(path).raise_for_status().text

    def wait_until_idle(self) -> None:
        """Wait until no server thread has been runnable for longer than the trainer's pause."""
        quiet_samples = 0
        while quiet_samples < 12:
            time.sleep(0.1)
            with suppress(psutil.NoSuchProcess):
                states = {psutil.Process(thread.id).status() for thread in self.process.threads()}
                quiet_samples = 0 if psutil.STATUS_RUNNING in states else quiet_samples + 1

    def run_workload(self, sha256s: pl.Series) -> dict[str, float]:
        """Request every page once for each of `sha256s`, and return the mean cost of each step."""
        self.client.post("/name", data={"name": "benchmark", "back": "/name"})
        with self.measure_step("open, until the model and search are ready"):
            self.get(BASE)
            self.wait_until_idle()
        html = self.get(f"{BASE}/review")
        for number, sha256 in enumerate(sha256s):
            form = dict(re.findall(r'name="(sha256|route)" value="(\w+)"', html))
            form["verdict"] = "out" if number % 2 else "in"
            with self.measure_step("decide, and get the next PDF"):
                html = self.client.post(f"{BASE}/decisions", data=form).raise_for_status().text
            with self.measure_step("in the background after a decision"):
                self.wait_until_idle()
            for name, path in {
                "grid by score": f"{BASE}/browse?min_score=10&page={number + 1}",
                "grid by site and date": f"{BASE}/browse?site=example&since=20{number:02}-01-01",
                "search, common word": f"{BASE}/browse?words=report+{'a' if number % 2 else 'the'}",
                "find a page to draw": f"/pdfs/{sha256}/pages/1",
                "overview": BASE,
            }.items():
                with self.measure_step(name):
                    self.get(path)
        means = {name: statistics.mean(costs) for name, costs in self.costs.items()}
        return means | {"memory at the end, MB": self.process.memory_info().rss / 1e6}


@contextmanager
def run_server(workspace: Path) -> Iterator[ServerProbe]:
    command = [sys.executable, "-m", "archivesift_flows", "review", "--port", "0", "--workspace", workspace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().split()[-1]
            # By default, both sides close an idle connection after 5 s, so a request can meet a closed one.
            url, limits = link.partition("/sign-in")[0], httpx.Limits(keepalive_expiry=1)
            with httpx.Client(base_url=url, follow_redirects=True, timeout=600, limits=limits) as client:
                client.get(link)
                yield ServerProbe(psutil.Process(process.pid), client)
        finally:
            process.terminate()


def measure_costs(directory: Path, count: int, characters: int) -> pl.DataFrame:
    workspace = Workspace.open(directory)
    if not Journal(workspace).get_corpora():
        fill_workspace(workspace, count, characters)
    query = "select sha256 from documents order by loaded_at, sha256 limit $rounds"
    sha256s = workspace.query(query, rounds=ROUNDS)["sha256"]
    with run_server(workspace.root) as probe:
        costs = probe.run_workload(sha256s)
    return pl.DataFrame({"step": list(costs), "cost": list(costs.values())})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workspace", type=Path, help="keep the workspace here between runs")
    parser.add_argument("--pdfs", type=int, default=200_000)
    parser.add_argument("--characters", type=int, default=600, help="of each copy's text")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(options.workspace or temporary, str(options.pdfs))
        table = measure_costs(directory, options.pdfs, options.characters)
    print(Report(f"The review page with {options.pdfs:,} PDFs, in CPU ms").add_table(table, digits=2).to_markdown())


if __name__ == "__main__":
    main()
