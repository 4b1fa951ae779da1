"""Load, train and publish at the paper's size: 1.2 million URIs and 17 archives, with synthetic labels.

Usage: python benchmarks/routing_scale.py DATA [--uris N] [--method best]

The URIs are copies of real ones, each copy on other hosts, so that they have a real vocabulary.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write_dump(source: Path, count: int, path: Path) -> None:
    import gzip

    import polars as pl

    from archivesift.routing.synthetic import make_holdings

    real = pl.Series(gzip.decompress(source.read_bytes()).decode().splitlines())
    copies = [real.str.replace(r"://(www\.)?", f"://${{1}}c{n}-") for n in range(count // len(real) + 1)]
    make_holdings(pl.concat(copies).unique(maintain_order=True).head(count)).write_csv(path)


def time_command(*arguments: object) -> float:
    start = time.perf_counter()
    command = [str(Path(sys.executable).with_name("archivesift")), "routing", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"routing {arguments[0]} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"routing {arguments[0]}: {wall:.0f} s, {cpu:.0f} CPU s, {usage.ru_maxrss / 2**20:.2f} GB", flush=True)
    return wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--uris", type=int, default=1_200_000)
    parser.add_argument("--method", default="best")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        dump, workspace = Path(directory, "synthetic.csv"), ("--workspace", Path(directory, "workspace"))
        source = arguments.shared / "data" / "routing" / "uris-250k.txt.gz"
        # In a process of its own, since a command's peak memory starts from that of its parent.
        writer = multiprocessing.Process(target=write_dump, args=(source, arguments.uris, dump))
        writer.start()
        writer.join()
        total = time_command("load", dump, "--dataset", "cache", *workspace)
        total += time_command("train", "--train", "cache", "--method", arguments.method, *workspace)
        print(f"{arguments.uris:,} URIs, loaded, trained and published in {total:.0f} s")
        time_command("predict", "http://example.org/", *workspace)


if __name__ == "__main__":
    main()
