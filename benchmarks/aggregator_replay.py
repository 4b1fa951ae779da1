"""Replay real requests through `archivesift serve`, in one round, two, and asking everyone.

    python -m benchmarks.aggregator_replay DATA build/replay

The first run trains the router and keeps it in the directory. `--file` replays another file than the test set.
"""

import asyncio
import shutil
from contextlib import ExitStack
from datetime import datetime

import numpy as np
import polars as pl

from archivesift.aggregator.options import AggregatorSettings, ProbeOptions
from archivesift.aggregator.probe import probe_archives
from archivesift.intervals import bootstrap_interval
from archivesift.memento.uris import get_domain
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.prediction.published import load_router
from archivesift.routing.training.train import train_router
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from benchmarks import aggregator_setup as harness
from benchmarks.lookup_recall import CALIBRATE, TRAIN, make_timemap_handler, read_truth
from tests.builders.archives import write_archive_list

TEST = "requests-2018-2019"
BUDGET = 2
SIMULATED_REPLAYS = 200
LIVE_ESTIMATE = "select recall, low, high, explored_uris from live_recall"
SETTINGS = {"everyone": ("--ask-everyone",), "one-round": ("--rounds", 1, "--fixed-levels"), "two-rounds": ()}


def train_workspace(data, directory):
    workspace = Workspace.open(directory / "trained")
    if Registry(workspace).get_current_version("router") is None:
        harness.load_dataset(workspace, data, TRAIN)
        harness.load_dataset(workspace, data, CALIBRATE)
        traffic = harness.read_traffic(directory, data, CALIBRATE)
        # No file mentions sg, so it would be asked for every URI until a router has learned it. Probe it.
        (directory / "uris.txt").write_text("\n".join(traffic.uris))
        with harness.run_fake_archives(traffic, time_scale=0) as archives:
            unlearned = write_archive_list(directory / "sg.json", [archives[harness.ARCHIVES.index("sg")]])
            options = ProbeOptions(
                file=directory / "uris.txt",
                archives=str(unlearned),
                dataset=CALIBRATE,
                contact="benchmark",
                rate=100_000,
            )
            probe_archives(workspace, options)
        train_router(workspace, TrainRouterOptions(train=(TRAIN,), calibrate=CALIBRATE, budget=BUDGET))
    return workspace


def copy_without_cache(workspace, directory):
    shutil.rmtree(directory, ignore_errors=True)
    return Workspace.open(shutil.copytree(workspace.root, directory, ignore=shutil.ignore_patterns("*.sqlite*")))


def compare_settings(trained, traffic, truth, directory, *, time_scale, clients):
    timemaps = {name: make_timemap_handler(truth.filter(archive_id=name)) for name in harness.ARCHIVES}
    workspaces = [copy_without_cache(trained, directory / name) for name in SETTINGS]
    common = (*harness.UNLIMITED, "--deadline-seconds", 120)  # Table 8's slowest answers take a minute.

    async def replay_all(servers):
        return await asyncio.gather(
            *(harness.replay_requests(server, traffic.uris, clients=clients) for server, _ in servers)
        )

    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                harness.run_aggregator(workspace, traffic, *common, *options, time_scale=time_scale, timemaps=timemaps)
            )
            for workspace, options in zip(workspaces, SETTINGS.values(), strict=True)
        ]
        replays = asyncio.run(replay_all(servers))
    seconds = ResponseTimes().draw(harness.ARCHIVES, len(traffic.uris), seed=0) * time_scale
    for name, workspace, (_, archives), replay in zip(SETTINGS, workspaces, servers, replays, strict=True):
        requests = harness.count_requests(archives) / len(traffic.uris)
        print(f"{name}: {requests:.2f} requests a URI, {replay.failure_count} answers with a failure")
        waits = {
            "for the archives": (compute_archive_waits(replay, traffic, archives, seconds), seconds.max(axis=1)),
            "by the clock": (replay.seconds, replays[0].seconds),
        }
        print_scores(replay, traffic, waits)
        print("  live estimate", workspace.query(LIVE_ESTIMATE).rows())


def compute_archive_waits(replay, traffic, archives, seconds):
    """Return each URI's wait without the server's own time, which grows on a busy machine.

    A request that arrived after ia had answered was in the second round, so ia's time comes before its own.
    """
    rows, arrivals = {uri_r: row for row, uri_r in enumerate(traffic.uris)}, np.zeros(seconds.shape)
    for column, archive in enumerate(archives):
        arrivals[[rows[uri_r] for uri_r in archive.timemap_requests], column] = archive.arrivals
    ia = [harness.ARCHIVES.index("ia")]
    is_second = arrivals > (arrivals + seconds)[:, ia]
    return ((seconds + is_second * seconds[:, ia]) * replay.was_asked).max(axis=1)


def print_scores(replay, traffic, waits):
    """Print recall and waits, with 95% intervals from resampling domains."""
    domains, is_held = [get_domain(uri_r) or "" for uri_r in traffic.uris], traffic.is_held
    is_found = is_held & replay.was_asked

    def format_ratio(numerators, denominators):
        estimate = bootstrap_interval(lambda weights: weights @ numerators / (weights @ denominators), domains)
        return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"

    by_archive = is_found.sum(axis=0)[is_held.any(axis=0)] / is_held.sum(axis=0)[is_held.any(axis=0)]
    print(
        f"  recall {format_ratio(is_found.sum(axis=1), is_held.sum(axis=1))}, mean of archives {by_archive.mean():.3f}"
    )
    for name, (wait_seconds, baseline_seconds) in waits.items():
        ratio = format_ratio(wait_seconds, baseline_seconds)
        print(f"  mean wait {name}: {wait_seconds.mean():.3f} s, {ratio} of asking everyone")


def simulate_estimates(router, traffic, directory):
    """Give the `live_recall` view the lookups that the server would record under each of many seeds."""
    selections = [set(router.route(uri_r).ask) for uri_r in traffic.uris]
    is_asked = np.array(
        [[a in selected or a not in router.archives for a in harness.ARCHIVES] for selected in selections]
    )
    rate = AggregatorSettings().explore
    workspace = harness.create_empty_workspace(directory / "simulated")
    with workspace.open_batch({"dataset": "simulated"}) as batch:
        for seed in range(SIMULATED_REPLAYS):
            is_sampled = np.random.default_rng(seed).random(len(traffic.uris)) < rate
            rows, columns = np.nonzero(np.where(is_asked, traffic.is_held, is_sampled[:, None]))
            attempts = {
                "uri_r": rows,
                "archive_id": columns,
                "outcome": np.where(traffic.is_held[rows, columns], "hit", "miss"),
                "purpose": np.where(is_asked[rows, columns], "routed", "explored"),
                "sampling_rate": np.where(is_asked[rows, columns], 1, rate),
            }
            batch.write("attempts", pl.DataFrame(attempts).with_columns(version=seed, looked_up_at=datetime.now()))
    recall, low, high = workspace.query("select recall, low, high from live_recall").to_numpy().T
    truth, half_widths = traffic.is_held[is_asked].sum() / traffic.is_held.sum(), (high - low) / 2
    print(
        f"{len(recall)} simulated replays: truth {truth:.3f}, mean estimate {recall.mean():.3f}, "
        f"{((low <= truth) & (truth <= high)).mean():.1%} of intervals cover it; half-width "
        f"{half_widths.mean():.3f} on average, {half_widths.max():.3f} at most, "
        f"within 0.06 in {(half_widths <= 0.06).mean():.1%}"
    )


def main():
    parser = harness.create_parser(__doc__)
    parser.add_argument("--file", default=TEST)
    parser.add_argument("--uris", type=int, help="Replay only so many.")
    parser.add_argument("--time-scale", type=float, default=1.0)
    parser.add_argument("--clients", type=int, default=60)
    arguments = parser.parse_args()
    directory = arguments.directory
    trained = train_workspace(arguments.data, directory)
    router = load_router(trained)
    unseen_by = None if arguments.file == CALIBRATE else router
    traffic = harness.read_traffic(directory, arguments.data, arguments.file, unseen_by=unseen_by)
    traffic = traffic[: arguments.uris]
    print(f"{arguments.file}: {len(traffic.uris):,} URIs, {traffic.is_held.sum():,} pairs held")
    print("Always asked, as unlearned:", sorted(set(harness.ARCHIVES) - set(router.archives)))
    truth = read_truth(arguments.data / "data/routing" / f"{arguments.file}.csv.gz")
    compare_settings(trained, traffic, truth, directory, time_scale=arguments.time_scale, clients=arguments.clients)
    simulate_estimates(router, traffic, directory)


if __name__ == "__main__":
    main()
