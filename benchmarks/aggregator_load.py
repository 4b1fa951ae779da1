"""The aggregator under load and under kills.

    python -m benchmarks.aggregator_load DATA build/replay crowd|memory|kills|connections

It uses the router that `aggregator_replay` keeps in the directory, and trains it if need be.
"""

import asyncio
import resource
import socket
import time
from collections import Counter
from contextlib import ExitStack

import httpx
import numpy as np
import psutil

from archivesift.aggregator.server import serve
from benchmarks import aggregator_setup as harness
from benchmarks.aggregator_replay import CALIBRATE, TRAIN, copy_without_cache, train_workspace
from tests.aggregator.kills import serve_through_kills
from tests.builders.archives import write_archive_list

RATE, CONCURRENCY = 200, 20
MEMORY_URIS = 60_000
KILLS = 12


def measure_crowd(workspace, traffic, directory):
    """200 clients ask for new URIs as fast as the archives' limits let them."""
    options = ("--rate", RATE, "--concurrency", CONCURRENCY, "--cache-mb", 5, "--contact", "benchmark")
    with harness.run_aggregator(workspace, traffic, *options, time_scale=0.02) as (aggregator, archives):
        for start in range(0, len(traffic.uris), 1000):
            uris = traffic.uris[start : start + 1000]
            replay = asyncio.run(harness.replay_requests(aggregator, uris, clients=200))
            megabytes = psutil.Process(aggregator.process.pid).memory_info().rss / 1e6
            print(
                f"{start + len(uris):,} URIs: statuses {dict(Counter(replay.statuses.tolist()))}, "
                f"{replay.failure_count} with a failed archive, {megabytes:.0f} MB"
            )
    arrivals = [np.array(archive.arrivals) for archive in archives if archive.arrivals]
    peak_rate = max((np.searchsorted(times, times + 1) - np.arange(len(times))).max() for times in arrivals)
    print(f"Most requests that reached one archive within a second: {peak_rate} (limit {RATE})")
    print(f"Most at once: {max(archive.max_in_flight_count for archive in archives)} (limit {CONCURRENCY})")


def measure_memory(workspace, traffic, directory):
    """Ask for new synthetic URIs until every cache in memory is full, and as many again."""
    uris = [f"http://site{number}.example/{number % 97}/page" for number in range(MEMORY_URIS)]
    is_held = np.zeros((MEMORY_URIS, len(harness.ARCHIVES)), np.bool_)
    is_held[:, harness.ARCHIVES.index("ia")] = True
    traffic, step = harness.Traffic(uris, is_held), MEMORY_URIS // 12
    with harness.run_aggregator(workspace, traffic, *harness.UNLIMITED, "--cache-mb", 20, time_scale=0) as (
        aggregator,
        _,
    ):
        for start in range(0, MEMORY_URIS, step):
            asyncio.run(harness.replay_requests(aggregator, uris[start : start + step], clients=20))
            megabytes = psutil.Process(aggregator.process.pid).memory_info().rss / 1e6
            print(f"{start + step:,} URIs: {megabytes:.0f} MB", flush=True)


def measure_kills(workspace, traffic, directory):
    """Kill the server at random times, and compare its records with those of an uninterrupted run.

    It routes in one round with fixed levels, since routes would otherwise depend on earlier requests.
    """
    traffic, recorded = traffic[:600], []
    copies = {KILLS: workspace, 0: copy_without_cache(workspace, directory / "uninterrupted")}
    with harness.run_fake_archives(traffic, time_scale=0.005) as archives:
        list_path = write_archive_list(directory / "archives.json", archives)
        for count, copy in copies.items():
            statuses, confirmed = serve_through_kills(
                copy, list_path, traffic.uris, kills=count, seed=0, options=("--rounds", 1, "--fixed-levels")
            )
            rows = copy.query("select uri_r, archive_id, outcome from lookups where purpose = 'routed' order by all")
            duplicate_count = copy.query(
                "select count(*) - count(distinct (dataset, uri_r, archive_id)) from lookups"
            ).item()
            recorded.append((statuses, rows.rows()))
            print(f"{count} kills in {len(confirmed):,} answers: {rows.height:,} lookups, {duplicate_count} twice")
    print("Answers and lookups equal those of the uninterrupted run:", recorded[0] == recorded[1])


def measure_connections(workspace, traffic, directory):
    """Open more connections than the server accepts, then close them."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with harness.run_aggregator(workspace, traffic, time_scale=0) as (aggregator, _), ExitStack() as stack:
        address, process = ("127.0.0.1", aggregator.port), psutil.Process(aggregator.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
        for new_count in (serve.MAX_CONNECTIONS - 10, 20, None):
            for _ in range(new_count or 0):
                stack.enter_context(socket.create_connection(address))
            if new_count is None:
                stack.close()
            time.sleep(1)
            response = httpx.get(f"http://127.0.0.1:{aggregator.port}/")
            print(
                f"{len(process.net_connections()):,} sockets: status {response.status_code} in "
                f"{response.elapsed.total_seconds():.3f} s, {process.memory_info().rss / 1e6:.0f} MB"
            )


def main():
    measures = {
        measure.__name__.removeprefix("measure_"): measure
        for measure in (measure_crowd, measure_memory, measure_kills, measure_connections)
    }
    parser = harness.create_parser(__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--uris", type=int, default=8000)
    arguments = parser.parse_args()
    directory = arguments.directory
    workspace = copy_without_cache(train_workspace(arguments.data, directory), directory / arguments.measure)
    name = TRAIN if arguments.measure == "crowd" else CALIBRATE
    traffic = harness.read_traffic(directory, arguments.data, name)
    measures[arguments.measure](workspace, traffic[: arguments.uris], directory)


if __name__ == "__main__":
    main()
