"""The peak memory of `archivesift status` on a synthetic dataset of a million URIs.

Usage: python benchmarks/status_memory.py WORKSPACE [--uris N]

The dataset is loaded into WORKSPACE on the first run.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def load_dataset(directory: Path, uri_count: int) -> None:
    from archivesift.routing.loading.load import load_dumps
    from archivesift.routing.synthetic import make_holdings, make_uris
    from archivesift.store.workspace import Workspace

    workspace = Workspace.open(directory)
    if "synthetic" not in workspace.list_tag_values("dataset"):
        with tempfile.TemporaryDirectory() as temporary_directory:
            make_holdings(make_uris(uri_count)).write_csv(dump := Path(temporary_directory, "synthetic.csv"))
            load_dumps(workspace, [dump], dataset="synthetic")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--uris", type=int, default=1_000_000)
    arguments = parser.parse_args()
    # In a process of its own, since a command's peak memory starts from that of its parent.
    loader = multiprocessing.Process(target=load_dataset, args=(arguments.workspace, arguments.uris))
    loader.start()
    loader.join()
    command = [sys.executable, "-m", "archivesift_flows", "status", "--workspace", arguments.workspace]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit("status failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"status: {peak_bytes / 1e6:.0f} MB at most, {usage.ru_utime + usage.ru_stime:.1f} CPU s")


if __name__ == "__main__":
    main()
