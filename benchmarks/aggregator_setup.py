"""Shared by the aggregator's benchmarks: 17 fake archives with real holdings, and concurrent clients."""

import argparse
import asyncio
import shutil
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import aiohttp
import numpy as np
from aiohttp import web
from yarl import URL

from archivesift.memento.client.fetch import escape_link_target
from archivesift.memento.client.http_request import URL_SAFE_CHARACTERS
from archivesift.memento.uris import add_default_scheme
from archivesift.routing.evaluation.response_times import TABLE_8_MILLISECONDS, ResponseTimes
from archivesift.routing.features.outcomes import read_outcomes
from archivesift.routing.loading.load import load_dumps
from archivesift.store.workspace import Workspace
from tests.aggregator.servers import ServerProcess
from tests.builders.archives import FakeArchivePool, write_archive_list

ARCHIVES = tuple(TABLE_8_MILLISECONDS)
TIMESTAMPS = [f"20{year}0601000000" for year in range(10, 15)]
UNLIMITED = ("--rate", 10**7, "--concurrency", 1000, "--daily-quota", 10**9, "--contact", "benchmark")


@dataclass(frozen=True)
class Traffic:
    """URIs as they go over the wire, and which of the 17 archives hold each."""

    uris: list[str]
    is_held: np.ndarray

    def __getitem__(self, rows):
        return Traffic(self.uris[rows], self.is_held[rows])


def create_parser(description):
    """Return a parser of the two arguments that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="The directory of the benchmarks' data.")
    parser.add_argument("directory", type=Path, help="Where to keep workspaces.")
    return parser


def create_empty_workspace(directory):
    shutil.rmtree(directory, ignore_errors=True)
    return Workspace.open(directory)


def load_dataset(workspace, data, name):
    load_dumps(workspace, [data / "data/routing" / f"{name}.csv.gz"], dataset=name)


def read_traffic(directory, data, name, *, unseen_by=None):
    """Return a file's URIs in a seeded random order, without those that a router was fitted on."""
    workspace = Workspace.open(directory / "files")
    load_dataset(workspace, data, name)
    with workspace.open_reader() as reader:
        lookups = read_outcomes(reader, name)
    if unseen_by:
        lookups = lookups.take(~unseen_by.has_seen(lookups.hash_keys()))
    rows = {encode_for_request(uri_r): row for row, uri_r in enumerate(lookups.uris["uri_r"])}
    uris = [str(uri) for uri in np.random.default_rng(0).permutation(sorted(rows))]
    return Traffic(uris, lookups.select_archives(ARCHIVES).is_held[[rows[uri] for uri in uris]])


def encode_for_request(uri_r):
    return quote(escape_link_target(add_default_scheme(uri_r)).partition("#")[0], URL_SAFE_CHARACTERS).rstrip("?")


@contextmanager
def run_fake_archives(traffic, *, time_scale, timemaps=None):
    """Yield the archives. Each (URI, archive) pair has a fixed latency, sampled from Table 8.

    `timemaps` maps each archive id to a TimeMap handler. By default, each hit lists five mementos.
    """
    rows = {uri: row for row, uri in enumerate(traffic.uris)}
    seconds = ResponseTimes().draw(ARCHIVES, len(rows), seed=0) * time_scale

    def make_handler(archive, column):
        async def handle(request):
            uri_r = request.raw_path.removeprefix("/timemap/")
            row = rows[uri_r]  # An error, if a URI did not arrive as typed.
            await asyncio.sleep(seconds[row, column])
            if not traffic.is_held[row, column]:
                return web.Response(status=404)
            response = await timemaps[archive.archive_id](request) if timemaps else None
            return archive.build_timemap_response(uri_r, TIMESTAMPS) if response is None else response

        return handle

    with closing(FakeArchivePool()) as archives:
        fake_archives = [archives.add(archive_id) for archive_id in ARCHIVES]
        for column, archive in enumerate(fake_archives):
            archive.handler = make_handler(archive, column)
        yield fake_archives


@contextmanager
def run_aggregator(workspace, traffic, *options, **archive_options):
    """Yield `archivesift serve` as a process, and the fake archives that it asks."""
    with run_fake_archives(traffic, **archive_options) as archives:
        list_path = write_archive_list(workspace.root.with_suffix(".json"), archives)
        with ServerProcess(workspace, list_path, *options) as aggregator:
            yield aggregator, archives


@dataclass(frozen=True)
class Replay:
    seconds: np.ndarray
    statuses: np.ndarray
    was_asked: np.ndarray
    """For each URI and archive, whether the answer drew on that archive."""
    failure_count: int
    """Answers that name a failed archive."""


async def replay_requests(aggregator, uris, *, clients):
    """Request each URI's TimeMap, with this many clients at work."""
    pending, rows = iter(enumerate(uris)), [None] * len(uris)

    async def run_client(session):
        for row, uri_r in pending:
            started = time.perf_counter()
            async with session.get(URL(f"{aggregator.base_url}/timemap/link/{uri_r}", encoded=True)) as response:
                await response.read()
            asked, cached, failed = (
                set(response.headers[f"X-Archives-{kind}"].split(", ")) for kind in ("Asked", "Cached", "Failed")
            )
            was_asked = np.isin(ARCHIVES, list((asked | cached) - failed))
            rows[row] = (time.perf_counter() - started, response.status, was_asked, any(failed))

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(run_client(session) for _ in range(clients)))
    await asyncio.to_thread(aggregator.wait_until_idle)
    seconds, statuses, was_asked, failures = map(np.array, zip(*rows, strict=True))
    return Replay(seconds, statuses, was_asked, int(failures.sum()))


def count_requests(archives):
    return sum(len(archive.targets) for archive in archives)
