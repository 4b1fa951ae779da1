"""The full routing study of the shared data: its time, its memory, and the tables of the results page.

    python benchmarks/routing_study.py DATA [--folds N] [--workspace DIR]

This scores the test file, so tune nothing on what it prints.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from archivesift.reports.report import Report
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.study import costs, recommendation, thresholds
from archivesift.routing.study.results import ResultRows
from archivesift.store.workspace import Workspace

DATASETS = {"train": "cache-2015", "calibrate": "requests-2016-2017", "test": "requests-2018-2019"}


def run_command(workspace: Workspace, folds: int) -> str:
    """Run the study as a user would, and describe what the process took."""
    options = [f"--{role}={name}" for role, name in DATASETS.items()]
    program = Path(sys.executable).with_name("archivesift")
    started = time.perf_counter()
    process = subprocess.Popen(
        [program, "routing", "study", *options, f"--folds={folds}", f"--workspace={workspace.root}"]
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The study failed.")
    return (
        f"{folds} folds: {time.perf_counter() - started:.0f} s wall, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s CPU, {usage.ru_maxrss / 1e6:.2f} GB at most."
    )


def build_tables(workspace: Workspace) -> Report:
    report, result_rows = Report("Results"), ResultRows(workspace.query("from routing_study"))
    for describe in (costs.describe_table_9, recommendation.describe_equal_requests, thresholds.describe_thresholds):
        describe(report, result_rows)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--workspace", type=Path, help="keep the report and the rows here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace.open(arguments.workspace or directory)
        for name in DATASETS.values():
            load_dumps(workspace, [arguments.shared / "data" / "routing" / f"{name}.csv.gz"], dataset=name)
        cost = run_command(workspace, arguments.folds)
        print(build_tables(workspace).to_markdown(has_charts=False), cost, sep="\n")


if __name__ == "__main__":
    main()
