"""The aggregator on loopback, in a thread or as the real command, with a client that alters no target."""

import asyncio
import http.client
import json
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from archivesift.aggregator.server import serve
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.serving import listen
from archivesift.store.workspace import Workspace

COMMAND = str(Path(sys.executable).with_name("archivesift"))
TIMEOUT_SECONDS = 300


@dataclass
class HttpResult:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def get_archive_ids(self, kind):
        return [name for name in self.headers[f"X-Archives-{kind}"].split(", ") if name]


class AggregatorClient:
    port: int

    @property
    def base_url(self):
        return f"http://127.0.0.1:{self.port}"

    def get(self, target, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        try:
            connection.request(method, target, headers={k.replace("_", "-"): v for k, v in headers.items()})
            response = connection.getresponse()
            return HttpResult(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get_timemap(self, uri_r, **headers):
        return self.get(f"/timemap/json/{uri_r}", **headers)

    def get_timemaps_concurrently(self, uris):
        with ThreadPoolExecutor(len(uris)) as pool:
            return list(pool.map(self.get_timemap, uris))

    def get_health(self):
        return self.get("/health").json()

    def wait_until_idle(self):
        wait_until(lambda: self.get_health()["lookups_under_way"] == 0)


class ServerThread(AggregatorClient):
    def __init__(self, workspace, archives, settings):
        config, self._stop = AggregatorConfig.load(workspace, archives, settings), asyncio.Event()
        self._listener, self._loop = listen("127.0.0.1", 0), asyncio.new_event_loop()
        self.port = self._listener.getsockname()[1]
        coroutine = serve.run_server(workspace, config, self._listener, self._stop)
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[coroutine], daemon=True)
        self._thread.start()

    def stop(self):
        """Stop as on SIGTERM, which flushes every lookup."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._loop.close()
            self._listener.close()


class ServerProcess(AggregatorClient):
    """`archivesift serve` as a process."""

    def __init__(self, workspace, archives, *options):
        self._log = archives.with_name(f"serve-{time.monotonic_ns()}.log")
        arguments = ["serve", "--workspace", workspace.root, "--archives", archives, "--port", 0, *options]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=log, stderr=log)
        wait_until(lambda: "Serving on" in self.log or self.process.poll() is not None)
        assert "Serving on" in self.log, self.log
        self.port = int(re.search(r"Serving on http://127.0.0.1:(\d+)", self.log)[1])

    @property
    def log(self):
        return self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()


class WorkspaceSnapshot:
    """Restores a workspace at the same path for each test, which avoids rebuilding its views."""

    def __init__(self, workspace):
        self._root, self._copy = workspace.root, shutil.copytree(workspace.root, f"{workspace.root}-saved")

    def restore(self):
        shutil.rmtree(self._root)
        return Workspace.open(shutil.copytree(self._copy, self._root))


def wait_until(condition, *, interval_seconds=0.05):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"wait_until: {condition} was still false after {TIMEOUT_SECONDS} s"
        time.sleep(interval_seconds)
    return result
