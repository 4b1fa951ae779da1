"""`routing predict` and the Python API, beside the scikit-learn pipeline that a user would otherwise write.

Usage: python benchmarks/routing_speed.py DATA [--workspace DIR] [--stream]
"""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier

from archivesift.routing.features.outcomes import read_outcomes
from archivesift.routing.features.uri_features import parse_site
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.prediction.published import load_router
from archivesift.routing.training.train import train_router
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

METHODS = ("linear", "best")
ROUNDS = 3
SINGLE_ROUNDS, SINGLE_URIS = 9, 500
PIPELINE_TRAINING_URIS = 8000

# A child's peak memory starts from its parent's, so a small intermediate process runs the command.
PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Pipeline:
    """3,000 3-grams, 2,000 tokens, the counts and 16 linear models, which score as one matrix product."""

    def __init__(self, uris: list[str], is_held: np.ndarray) -> None:
        self.grams = CountVectorizer(analyzer="char", ngram_range=(3, 3), max_features=3000).fit(uris)
        self.tokens = CountVectorizer(token_pattern=r"[a-z0-9]{2,10}", max_features=2000).fit(uris)
        features = self.transform(uris)
        learner = {"loss": "log_loss", "max_iter": 3, "tol": None, "random_state": 0}
        models = [SGDClassifier(**learner).fit(features, is_hit) for is_hit in is_held.T[:16]]
        self.weights = np.column_stack([model.coef_[0] for model in models])
        self.intercepts = np.concatenate([model.intercept_ for model in models])

    def transform(self, uris: list[str]) -> sparse.csr_matrix:
        counts = sparse.csr_matrix(np.array([self.compute_counts(uri) for uri in uris]))
        return sparse.hstack([self.grams.transform(uris), self.tokens.transform(uris), counts], format="csr")

    def predict(self, uris: list[str]) -> np.ndarray:
        return expit(self.transform(uris) @ self.weights + self.intercepts)

    @staticmethod
    def compute_counts(uri: str) -> list[int]:
        try:
            _, host, path, query, _ = urlsplit(uri)
        except ValueError:
            host = path = query = ""
        return [n for part in (uri, host, path, query) for n in (len(part), *map(part.count, "#/.?-_%=:$"))]


def measure_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def prepare(workspace: Workspace, data: Path) -> Pipeline:
    for dataset in ("cache-2015", "requests-2016-2017"):
        load_dumps(workspace, [data / f"{dataset}.csv.gz"], dataset=dataset)
    for method in METHODS:
        if Registry(workspace).get_current_version(method) is None:
            train_router(
                workspace,
                TrainRouterOptions(train=("cache-2015",), calibrate="requests-2016-2017", method=method, name=method),
            )
    with workspace.open_reader() as reader:
        cache = read_outcomes(reader, "cache-2015")
    cache = cache.take(np.union1d(np.arange(PIPELINE_TRAINING_URIS), cache.is_held.argmax(axis=0)))
    return Pipeline(cache.uris["uri_r"].to_list(), cache.is_held)


def run_command(workspace: Workspace, method: str, source: Path, output: Path, *options: str) -> tuple[float, float]:
    """Return the wall time of the whole command, and its peak memory in MB."""
    command = [Path(sys.executable).with_name("archivesift"), "routing", "predict", "--name", method, *options]
    command += ["--input", source, "--output", output, "--workspace", workspace.root]
    start = time.perf_counter()
    peak_kb = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command])
    return time.perf_counter() - start, int(peak_kb) / 1024


def compare_batches(workspace: Workspace, pipeline: Pipeline, uris: list[str], source: Path, output: Path) -> None:
    reference = measure_seconds(lambda: pipeline.predict(uris))
    print(f"{len(uris):,} URIs. The pipeline's transform and scoring: {reference:.1f} s")
    for method in METHODS:
        wall, peak = statistics.median_low(run_command(workspace, method, source, output) for _ in range(ROUNDS))
        print(f"  {method}, whole command: {wall:.2f} s, {reference / wall:.1f} times as fast, {peak:.0f} MB")


def compare_single_uris(workspace: Workspace, pipeline: Pipeline, uris: list[str]) -> None:
    """Interleave the methods, so that machine load affects all equally, and route no URI twice."""
    routers = {method: load_router(workspace, method) for method in METHODS}
    calls = {"pipeline": lambda uri: pipeline.predict([uri])} | {m: r.route for m, r in routers.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for start in range(0, SINGLE_ROUNDS * SINGLE_URIS, SINGLE_URIS):
        for name, call in calls.items():
            parse_site.cache_clear()  # The routers share this cache.
            times[name].append(
                measure_seconds(partial(list, map(call, uris[start : start + SINGLE_URIS]))) / SINGLE_URIS
            )
    reference = statistics.median(times["pipeline"])
    print(f"One URI. The pipeline: {reference * 1e6:.0f} µs")
    for method, router in routers.items():
        median, sample = statistics.median(times[method]), uris[-10 * SINGLE_URIS :]
        single = [probability for uri in sample for probability in router.route(uri).probabilities.values()]
        is_same = single == router.route_frame(pl.DataFrame({"uri_r": sample}))["probability"].to_list()
        print(f"  {method}: {median * 1e6:.0f} µs, {reference / median:.1f} times as fast; same: {is_same}")


def compare_sizes(workspace: Workspace, uris: list[str], directory: Path) -> None:
    for copies in (1, 10):
        (directory / "many.txt").write_text("".join(f"{uri}\n" for uri in uris) * copies, encoding="utf-8")
        for method, *options in (["linear"], ["linear", "--budget", "2"], ["best"]):
            wall, peak = run_command(workspace, method, directory / "many.txt", directory / "many.parquet", *options)
            print(f"{copies * len(uris):,} URIs, {' '.join([method, *options])}: {wall:.1f} s, {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--workspace", type=Path, help="Keep the trained routers here for the next run.")
    parser.add_argument("--stream", action="store_true", help="Instead, compare ten times the input with once.")
    arguments = parser.parse_args()
    source = arguments.shared / "data" / "routing" / "uris-250k.txt.gz"
    uris = gzip.decompress(source.read_bytes()).decode().splitlines()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace.open(arguments.workspace or Path(directory, "workspace"))
        pipeline = prepare(workspace, source.parent)
        print(f"{os.cpu_count()} cores")
        if arguments.stream:
            compare_sizes(workspace, uris, Path(directory))
        else:
            compare_batches(workspace, pipeline, uris, source, Path(directory, "routes.parquet"))
            compare_single_uris(workspace, pipeline, uris)


if __name__ == "__main__":
    main()
