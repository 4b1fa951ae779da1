"""Run `archivesift lookup` on a shuffled file of real requests, against fake archives, and score its output.

    python -m benchmarks.lookup_recall DATA build/lookup

The router learns from the files of 2015 to 2017 alone, and is kept in the directory. The list has the router's
archives and the file's. Each fake archive gives the file's count of mementos, with first and last dates that
are as old today as they were when the URI was polled.
"""

import json
import re
import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl
from aiohttp import web

from archivesift.aggregator.lookup.lookup_service import normalize_uri
from archivesift.intervals import bootstrap_interval
from archivesift.memento.client.http_request import parse_url
from archivesift.memento.uris import get_domain
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.prediction.published import load_router
from archivesift.routing.training.train import train_router
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from benchmarks import aggregator_setup as harness
from tests.aggregator.servers import COMMAND
from tests.builders.archives import LINK_FORMAT, FakeArchivePool, write_archive_list

TRAIN, CALIBRATE = "cache-2015", "requests-2016-2017"


def train_workspace(data, directory):
    workspace = Workspace.open(directory / "trained")
    if Registry(workspace).get_current_version("router") is None:
        for name in (TRAIN, CALIBRATE):
            harness.load_dataset(workspace, data, name)
        train_router(workspace, TrainRouterOptions(train=(TRAIN,), calibrate=CALIBRATE))
    return workspace


def read_truth(path):
    """Return the file's rows, with their dates moved on by the time since they were polled."""
    rows = pl.read_csv(path, try_parse_dates=True)
    polled_at = pl.col("polled_at").cast(pl.Datetime("us", "UTC")) + pl.duration(days=1)  # The day's end.
    dates = pl.col("first_datetime", "last_datetime").clip(upper_bound=polled_at)
    return rows.with_columns((dates + (datetime.now(UTC) - polled_at)).dt.epoch("s"))


def make_timemap_handler(rows):
    """Return a fake archive's handler: for each of these rows, a TimeMap of evenly spaced mementos."""
    by_target = {parse_url(f"http://a/timemap/{normalize_uri(row[0])}").raw_path_qs: row for row in rows.rows()}

    @cache
    def build_timemap(target):
        _, archive_id, count, first, last, _ = by_target[target]
        datetimes = pl.from_epoch(pl.Series(np.linspace(first, last, count).astype(np.int64)))
        uri_m = pl.format(f"<http://{archive_id}.test/{{}}>", pl.int_range(count))
        parameters = datetimes.dt.strftime('; rel="memento"; datetime="%a, %d %b %Y %H:%M:%S GMT"')
        return pl.select(pl.concat_str(uri_m, parameters).str.join(",\n")).item().encode()

    async def handle(request):
        target = request.raw_path.removesuffix("?")
        return web.Response(body=build_timemap(target), content_type=LINK_FORMAT) if target in by_target else None

    return handle


def run_lookup(trained, truth, list_path, directory, *options, seed):
    """Return the table and the summary of one lookup, made in a new copy of the trained workspace."""
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(trained.root, directory / "workspace")
    truth.select("uri_r").unique().sort("uri_r").sample(fraction=1, shuffle=True, seed=seed).write_parquet(
        directory / "uris.parquet"
    )
    arguments = ["--input", "uris.parquet", "--output", "found.parquet", "--archives", list_path.resolve()]
    arguments += ["--no-verify", "--seed", seed, "--deadline-seconds", 120, *harness.UNLIMITED, *options]
    summary = subprocess.check_output([COMMAND, "lookup", *map(str, arguments)], cwd=directory, text=True)
    return pl.read_parquet(directory / "found.parquet"), summary


def score_output(table, summary, truth, requests):
    pairs = truth.drop_nulls("archive_id").select("uri_r", "archive_id")
    hits = table.select("uri_r", archives=pl.col("archives").fill_null("").str.split(" "))
    pairs = pairs.join(hits, on="uri_r").with_columns(is_found=pl.col("archives").list.contains(pl.col("archive_id")))
    is_found = pairs["is_found"].to_numpy()
    domains = [get_domain(uri_r) or "" for uri_r in pairs["uri_r"]]
    recall = bootstrap_interval(lambda weights: np.average(is_found, weights=weights), domains)
    by_archive = dict(pairs.group_by("archive_id").agg(pl.col("is_found").mean().round(2)).rows())
    estimate = re.search(r"estimates that about ([\d,]+)", summary)
    return {
        "requests": round(requests / table.height, 3),
        "recall": [round(value, 3) for value in (recall.value, recall.low, recall.high)],
        "mean recall of archives": round(np.mean(list(by_archive.values())), 3),
        "false no": table.filter(
            pl.col("archived").is_in(["no", "unlikely"]), pl.col("uri_r").is_in(set(pairs["uri_r"]))
        ).height,
        "estimated false no": estimate and estimate[1],
        "by archive": dict(sorted(by_archive.items())),
    }


def main():
    parser = harness.create_parser(__doc__)
    parser.add_argument("--file", default="requests-2023-2025")
    parser.add_argument("--budget", type=float, default=2)
    parser.add_argument("--seeds", type=int, default=3, help="Runs with the budget alone.")
    parser.add_argument("--thorough", action="store_true", help="Add a run with --thorough.")
    parser.add_argument("--only-holders", action="store_true", help="List only the archives in the file.")
    arguments = parser.parse_args()
    trained = train_workspace(arguments.data, arguments.directory)
    truth = read_truth(arguments.data / "data/routing" / f"{arguments.file}.csv.gz")
    hit_ids = set(truth["archive_id"].drop_nulls())
    names = sorted(hit_ids if arguments.only_holders else hit_ids | set(load_router(trained).archives))
    print(f"{arguments.file}: {truth['uri_r'].n_unique():,} URIs, {len(names)} archives")
    runs = [(seed, ()) for seed in range(arguments.seeds)] + [(0, ("--thorough",))] * arguments.thorough
    with closing(FakeArchivePool()) as archives:
        fake_archives = [
            archives.add(name, handler=make_timemap_handler(truth.filter(archive_id=name))) for name in names
        ]
        list_path = write_archive_list(arguments.directory / "archives.json", fake_archives)
        for seed, options in runs:
            before, options = harness.count_requests(fake_archives), ("--budget", arguments.budget, *options)
            table, summary = run_lookup(trained, truth, list_path, arguments.directory / "run", *options, seed=seed)
            scores = score_output(table, summary, truth, harness.count_requests(fake_archives) - before)
            print(f"seed {seed}", *options, json.dumps(scores), flush=True)


if __name__ == "__main__":
    main()
