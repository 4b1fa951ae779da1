import asyncio
import sqlite3
from contextlib import aclosing, closing

import pytest

from archivesift.memento.archives import ArchiveList
from archivesift.memento.client.archive_client import RateLimitedClient
from archivesift.memento.client.http_request import RequestOptions
from archivesift.memento.client.usage import SCHEMA, UsageStore
from archivesift.memento.endpoints import read_endpoints
from archivesift.memento.limits import RateLimits
from tests.builders.archives import FakeArchivePool, write_archive_list


@pytest.fixture
def archives():
    with closing(FakeArchivePool()) as pool:
        yield pool


@pytest.fixture
def query_archive(tmp_path):
    """Put some URIs to one fake archive, in turn, and return the replies. `accept_datetime` selects the TimeGate."""

    async def run(archive, uris, *, max_bytes=10**6, **closest):
        endpoints = read_endpoints(write_archive_list(tmp_path / "list.json", [archive]), ArchiveList.load(tmp_path))
        name = endpoints[0].archive_id
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            connection.executescript(SCHEMA)
            options = RequestOptions("ours", timeout_seconds=200, max_wait_seconds=200, max_bytes=max_bytes)
            async with aclosing(RateLimitedClient(options, UsageStore(connection), tmp_path)) as client:
                client.configure(endpoints, {name: RateLimits(rate=10_000)})
                return [await client.fetch_mementos(name, uri_r, **closest) for uri_r in uris]

    return lambda archive, *uris, **options: asyncio.run(run(archive, uris, **options))
