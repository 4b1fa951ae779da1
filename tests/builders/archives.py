"""Fake archives on loopback, with configurable holdings and response handlers."""

import asyncio
import json
import re
import socket
import threading
import time
from bisect import bisect_left
from datetime import UTC, datetime
from email.utils import format_datetime, parsedate_to_datetime

from aiohttp import web

from archivesift.memento.archives import ArchiveList

KNOWN_ARCHIVES = ArchiveList.load()
LINK_FORMAT = "application/link-format"
REPLAY_PATH = re.compile(r"/(?P<timestamp>\d{14})id_/(?P<uri_r>.*)")


class FakeArchive:
    """`holdings` maps URI-Rs to timestamps. `handler(request)` may return a response to send instead.

    One that has the id of a real archive gets a high `rate`, unless `rate=None` keeps that archive's limit.
    """

    def __init__(self, archive_id, holdings=None, *, handler=None, **entry):
        self.archive_id, self.holdings, self.handler = archive_id, holdings or {}, handler
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.origin = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.entry = {
            "id": archive_id,
            "timemap": f"{self.origin}/timemap/",
            "timegate": f"{self.origin}/timegate/",
            **({"rate": 100_000} if archive_id in KNOWN_ARCHIVES else {}),
        } | entry
        self.targets, self.arrivals, self.user_agent = [], [], None
        self.in_flight_count = self.max_in_flight_count = 0

    @property
    def timemap_requests(self):
        """The URI-Rs whose TimeMaps were requested, as they arrived."""
        return [target.removeprefix("/timemap/") for target in self.targets if target.startswith("/timemap/")]

    @property
    def timegate_requests(self):
        """The URI-Rs that were requested from the TimeGate."""
        return [t.removeprefix("/timegate/") for t in self.targets if t.startswith("/timegate/")]

    def get_uri_m(self, timestamp, uri_r):
        return f"{self.origin}/{timestamp}/{uri_r}"

    def build_timemap_response(self, uri_r, timestamps, pages=()):
        links = [f'<{uri_r}>; rel="original"']
        links += [self._format_link(timestamp, uri_r, "memento") for timestamp in timestamps]
        links += [f'<{page}>; rel="timemap"; type="{LINK_FORMAT}"' for page in pages]
        return web.Response(text=",\n".join(links), content_type=LINK_FORMAT)

    def build_timegate_response(self, uri_r, timestamps, accept_datetime):
        """Redirect to the closest memento, and link to the first, previous, next and last."""
        headers, timestamps = {"Vary": "accept-datetime"}, sorted(timestamps)
        if not timestamps:
            return web.Response(status=404, headers=headers)
        requested = parsedate_to_datetime(accept_datetime)
        after, last = bisect_left(timestamps, f"{requested:%Y%m%d%H%M%S}"), len(timestamps) - 1
        index = min(
            (min(after, last), max(after - 1, 0)), key=lambda n: abs(_parse_timestamp(timestamps[n]) - requested)
        )
        indices = {"first ": 0, "prev ": index - 1, "": index, "next ": index + 1, "last ": last}
        links = [self._format_link(timestamps[n], uri_r, f"{r}memento") for r, n in indices.items() if 0 <= n <= last]
        headers |= {"Location": self.get_uri_m(timestamps[index], uri_r), "Link": ", ".join(links)}
        return web.Response(status=302, headers=headers)

    def build_replay_response(self, uri_r, timestamp):
        """Replay a held capture as plain text."""
        if timestamp not in self.holdings.get(uri_r, ()):
            return web.Response(status=404)
        headers = {"Memento-Datetime": format_datetime(_parse_timestamp(timestamp), True)}
        return web.Response(text=f"{uri_r} at {timestamp}", headers=headers)

    def _format_link(self, timestamp, uri_r, rel):
        http_date = format_datetime(_parse_timestamp(timestamp), True)
        return f'<{self.get_uri_m(timestamp, uri_r)}>; rel="{rel}"; datetime="{http_date}"'

    async def handle(self, request):
        self.targets.append(request.raw_path)
        self.arrivals.append(time.monotonic())
        self.user_agent = request.headers.get("User-Agent")
        self.in_flight_count += 1
        self.max_in_flight_count = max(self.max_in_flight_count, self.in_flight_count)
        try:
            if self.handler and (response := await self.handler(request)) is not None:
                return response
            if request.raw_path.startswith("/timegate/"):
                uri_r = request.raw_path.removeprefix("/timegate/")
                return self.build_timegate_response(
                    uri_r, self.holdings.get(uri_r, []), request.headers["Accept-Datetime"]
                )
            if match := REPLAY_PATH.fullmatch(request.raw_path):
                return self.build_replay_response(match["uri_r"], match["timestamp"])
            uri_r = request.raw_path.removeprefix("/timemap/")
            return (
                self.build_timemap_response(uri_r, self.holdings[uri_r])
                if uri_r in self.holdings
                else web.Response(status=404)
            )
        finally:
            self.in_flight_count -= 1


def _parse_timestamp(timestamp):
    return datetime.fromisoformat(f"{timestamp[:8]}T{timestamp[8:]}").replace(tzinfo=UTC)


def make_status_handler(status=200, body=b"", **headers):
    """Return a handler that always sends `status`, `body` and `headers`, with hyphens for underscores."""

    async def handle(request):
        return web.Response(status=status, body=body, headers={k.replace("_", "-"): v for k, v in headers.items()})

    return handle


def make_delay_handler(seconds):
    async def handle(request):
        await asyncio.sleep(seconds)

    return handle


class FakeArchivePool:
    """Runs fake archives in a thread of their own."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runners = []

    def add(self, archive_id, holdings=None, **options):
        archive = FakeArchive(archive_id, holdings, **options)
        self._run_coroutine(self._start(archive))
        return archive

    def close(self):
        self._run_coroutine(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, archive):
        server = web.Server(archive.handle, access_log=None, max_line_size=2**16, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, archive.listener, backlog=1024).start()
        self._runners.append(runner)

    async def _stop(self):
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


def write_archive_list(path, archives):
    path.write_text(json.dumps([getattr(archive, "entry", archive) for archive in archives]))
    return path
