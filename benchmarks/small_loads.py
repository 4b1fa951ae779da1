"""How much slower a query is after 1,000 small loads than after one large one.

python -m benchmarks.small_loads DATA
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from archivesift.maintenance.cleanup import compact_workspace
from archivesift.routing.loading.load import load_dumps
from archivesift.store.workspace import Workspace

LOADS = 1000
REPEATS = 25
QUERY = "select archive_id, count(*), sum(memento_count) from holdings group by all order by all"


def query_workspace(workspace: Workspace) -> list[tuple[object, ...]]:
    return workspace.query(QUERY).rows()


def query_with_client(workspace: Workspace) -> list[tuple[object, ...]]:
    with duckdb.connect(workspace.warehouse, read_only=True) as client:
        return client.sql(QUERY).fetchall()


def compare_queries(stage: str, large: Workspace, small: Workspace) -> None:
    for query in (query_workspace, query_with_client):
        assert query(large) == query(small)
        pairs = [(time_query(query, large), time_query(query, small)) for _ in range(REPEATS)]
        one, many = map(statistics.median, zip(*pairs, strict=True))
        print(f"{stage}, {query.__name__}: {many:.3f} s against {one:.3f} s, {many / one:.2f} times")


def time_query(query: Callable[[Workspace], object], workspace: Workspace) -> float:
    start = time.perf_counter()
    query(workspace)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    dump = parser.parse_args().shared / "data" / "routing" / "cache-2015.csv.gz"
    rows = pl.read_csv(dump)
    part_of_row = (rows["uri_r"].rank("dense").to_numpy() % LOADS).astype(np.int64)
    with tempfile.TemporaryDirectory() as name:
        large, small = Workspace.open(Path(name) / "large"), Workspace.open(Path(name) / "small")
        load_dumps(large, [dump], dataset="cache")
        for part in range(LOADS):
            rows.filter(part_of_row == part).write_csv(path := Path(name) / f"{part}.csv")
            load_dumps(small, [path], dataset="cache")
        compare_queries(f"As left, in {len(small.read_catalog().batches)} folders", large, small)
        compact_workspace(small)
        compare_queries("After `compact`", large, small)


if __name__ == "__main__":
    main()
