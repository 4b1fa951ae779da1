"""Kills each operation at a random time, runs it again, and compares the result with a baseline run.

The operation runs in a fork of a process that has done the imports, so that kills hit the operation itself.
"""

import hashlib
import multiprocessing
import os
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import polars.selectors as cs

from archivesift.documents.synthetic.corpus import write_corpus
from archivesift.maintenance.verification import verify_workspace
from archivesift.reports.report import Report
from archivesift.routing.synthetic import write_dumps
from archivesift.store import definitions
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from archivesift_flows.cli.app import app
from tests.builders.workspaces import create_workspace
from tests.compatibility.surface import INTERNAL_VIEWS

PRELOADED = [
    "archivesift.routing.loading.load",
    "archivesift.routing.training.train",
    "archivesift.crawls.load",
    "archivesift.documents.training.train",
    "archivesift.deposit.export.export",
    "archivesift.documents.search.search",
    "archivesift.orchestration.refresh_run",
    "archivesift.maintenance.backup",
    "archivesift.documents.prediction.classify",
    "archivesift_flows.cli.aggregator",
    "archivesift_flows.cli.documents.export",
    "archivesift_flows.cli.documents.labels",
    "archivesift_flows.cli.documents.loading",
    "archivesift_flows.cli.documents.training",
    "archivesift_flows.cli.refresh",
    "archivesift_flows.cli.routing",
    "archivesift_flows.cli.workspace",
    "lightgbm",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
]

# In order: each starts from the state that the previous ones left.
OPERATIONS = {
    "loading dumps": "routing load {inputs}/dumps --dataset cache",
    "loading a crawl": "documents load {inputs}/crawl.warc.gz --corpus crawl",
    "loading labels": "documents label {inputs}/labels.csv --collection reports",
    "training a router": "routing train --train cache --method linear",
    "training a classifier": "documents train --collection reports",
    "classifying": "documents classify --collection reports --corpus crawl --output {output}/scores.csv",
    "searching": "documents search reports --corpus crawl --output {output}/ranking.csv",
    "holding": "documents hold {inputs}/holds.csv --collection reports",
    "describing": "documents describe --collection reports",
    "publishing": "publish",
    "exporting": "documents export --collection reports --format bagit --include-unchecked --output {output}/bag",
    "backing up": "backup {output}/backup",
    "withdrawing": "documents withdraw 1 --collection reports",
    "refreshing": "refresh",
    "forgetting": "forget {host}",
    "compacting": "compact --keep-versions 1",
    "removing": "remove --dataset cache",
    "updating a backup": "backup {output}/backup",
}


def run_operation(line, directory):
    """Run one `line` of `OPERATIONS`, with its output redirected to a log file."""
    for stream in (1, 2):
        os.dup2(os.open(directory / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    if line == "publish":
        return _publish_copies(Registry(Workspace.open(directory / "live" / "workspace")))
    host = urlsplit(pl.read_csv(directory / "inputs/dumps/00.csv")["uri_r"][0]).hostname
    words = [
        word.format(inputs=directory / "inputs", output=directory / "live" / "output", host=host)
        for word in line.split()
    ]
    return app([*words, "--workspace", str(directory / "live" / "workspace")])


def _publish_copies(registry):
    """Publish the router three more times, since publishing is too short a part of training to be hit."""
    model = registry.get("router")
    files = {name: model.read(name) for name in model.manifest["checksums"]}
    metadata = {field: model.manifest[field] for field in ("kind", "method", "data", "settings", "seed")}
    for _ in range(3):
        scores = pl.DataFrame(model.manifest["scores"])
        registry.publish("router", files=files, scores=scores, card=Report("A copy"), **metadata)


@dataclass(frozen=True)
class BaselineRun:
    start_directory: Path
    seconds: float
    results: dict


class Harness:
    def __init__(self, directory, operations=tuple(OPERATIONS)):
        self.directory, self.live = directory, directory / "live"
        self.kill_counts = Counter()
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__, *PRELOADED])
        crawl = write_corpus(directory / "inputs", count=40)
        pl.DataFrame({"sha256": [pdf.sha256 for pdf in crawl.documents[:5]]}).write_csv(directory / "inputs/holds.csv")
        _split_dump(write_dumps(directory / "inputs", uri_count=1200).train, directory / "inputs" / "dumps", parts=12)
        create_workspace(self.live / "workspace")
        (self.live / "output").mkdir()
        self._run("models list")  # Starts the fork server, which must not count as work.
        self.baselines = {name: self._run_baseline(name) for name in OPERATIONS if name in operations}

    def kill_and_rerun(self, name, random, *, max_kills=1):
        """Return the names of the results that differ from the baseline run's.

        Up to `max_kills` consecutive runs are killed before one may finish. `kill_counts` counts them.
        """
        baseline, max_seconds = self.baselines[name], self.baselines[name].seconds
        while True:
            shutil.rmtree(self.live)
            shutil.copytree(baseline.start_directory, self.live)
            if self._run(OPERATIONS[name], timeout_seconds=random.uniform(0, max_seconds)) == -9:
                break
            max_seconds *= 0.9  # It finished first, which tests nothing.
        self.kill_counts[name] += 1
        for _ in range(max_kills - 1):
            if self._run(OPERATIONS[name], timeout_seconds=random.uniform(0, max_seconds)) != -9:
                break
            self.kill_counts[name] += 1
        verify_workspace(Workspace.open(self.live / "workspace"))
        if not (name == "exporting" and (self.live / "output" / "bag").exists()):  # Nothing is overwritten.
            # After a kill that followed the commit, there is nothing to withdraw or remove.
            allowed = (0, 1) if name in ("withdrawing", "removing") else (0,)
            assert self._run(OPERATIONS[name]) in allowed, (self.directory / "log").read_text()[-2000:]
        results = self.collect_results()
        return sorted(key for key in results | baseline.results if results.get(key) != baseline.results.get(key))

    def collect_results(self):
        """Return all user-visible results, without the times and version numbers that a rerun changes."""
        workspace, output = Workspace.open(self.live / "workspace"), self.live / "output"
        with workspace.open_reader() as reader:
            views = {
                name: reader.query(f"from {name}") for name in definitions.load_views() if name not in INTERNAL_VIEWS
            }
        for name in ("models", "evaluations"):  # A run killed after publishing has left a version more.
            views[name] = views[name].join(views["models"].filter("is_current"), on=["name", "version"], how="semi")
        rows = {
            name: frame.drop(cs.datetime(), cs.by_name("version", require_all=False)) for name, frame in views.items()
        }
        registry = Registry(workspace)
        files = [
            path for path in output.rglob("*") if path.suffix == ".pdf" or path.name in ("scores.csv", "ranking.csv")
        ]
        backup = Workspace(output / "backup")
        return {
            "backup": verify_workspace(backup).model_version_count if backup.root.exists() else None,
            **{name: sorted(map(repr, frame.rows())) for name, frame in rows.items()},
            **{f"model {name}": registry.get(name).read("state.json") for name in registry.list_names()},
            **{
                str(path.relative_to(output)): hashlib.sha256(path.read_bytes()).digest()
                for path in files
                if _is_visible(path, output)
            },
        }

    def _run_baseline(self, name):
        if name == "refreshing":
            (inbox := self.live / "workspace/inbox/routing/cache").mkdir()
            new_dump = shutil.copy(write_dumps(self.directory / "later", uri_count=1200).calibrate, inbox / "later.csv")
            os.utime(new_dump, (0, 0))
        elif name == "forgetting":
            shutil.rmtree(self.live / "workspace/inbox/routing/cache", ignore_errors=True)
        start = shutil.copytree(self.live, self.directory / f"before {name}")
        started_at = time.monotonic()
        assert self._run(OPERATIONS[name]) == 0, (self.directory / "log").read_text()[-2000:]
        return BaselineRun(start, time.monotonic() - started_at, self.collect_results())

    def _run(self, line, *, timeout_seconds=None):
        process = self._context.Process(target=run_operation, args=(line, self.directory))
        process.start()
        process.join(timeout_seconds)
        if process.is_alive():
            process.kill()
        process.join()
        return process.exitcode


def _is_visible(path, output):
    return not any(part.startswith(".") for part in path.relative_to(output).parts)


def _split_dump(dump, directory, *, parts):
    directory.mkdir()
    rows = pl.read_csv(dump)
    for part, frame in enumerate(rows.iter_slices(rows.height // parts + 1)):
        frame.write_csv(directory / f"{part:02}.csv")
