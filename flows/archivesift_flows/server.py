"""The services of `archivesift up`: a Prefect server, a worker, the deployments and the review page."""

import base64
import errno
import hashlib
import json
import logging
import os
import socket
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

from archivesift.errors import ArchivesiftError
from archivesift.files.paths import path_exists
from archivesift.files.secret_files import load_secret
from archivesift.messages import OptionName, SetOption
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace
from archivesift_flows.processes import ChildProcess, start_process, stop_orphans

LOOPBACK = "127.0.0.1"
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": LOOPBACK, "::": "::1"}

_PACKAGE = Path(__file__).parent
# The file is inside the package in a wheel, and at the root in a checkout.
DEPLOYMENTS = next(
    path for path in (_PACKAGE / "prefect.yaml", _PACKAGE.parents[1] / "prefect.yaml") if path_exists(path)
)
START_DIRECTORY_VARIABLE = "ARCHIVESIFT_START_FOLDER"
WORK_POOL = "archivesift"
DEMO_TAG = "archivesift-demo"
START_TIMEOUT_SECONDS = 600  # The first start builds Prefect's database, which can take minutes.
MAX_CONCURRENT_RUNS = 4
REQUEST_TIMEOUT_SECONDS = 120
ACTIVE_STATES = ["PENDING", "RUNNING", "CANCELLING"]

_PROXYLESS_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

log = logging.getLogger("archivesift.flows")


def find_free_port(port: int = 0, *, host: str = LOOPBACK, option_name: str = "port") -> int:
    """Return `port` if nothing listens there, or any free port for 0. An error names `option_name`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = t"Port {port} is in use. Stop what is using it, or {SetOption(option_name)}."
        else:
            message = (
                t"Cannot serve on {host}, port {port}: {error.strerror}. "
                t"Check {OptionName('host')} and {OptionName(option_name)}."
            )
        raise ArchivesiftError(message) from error


def format_local_url(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a service that listens on `host` and `port`."""
    name = _LOOPBACK_BY_WILDCARD.get(host, host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


@dataclass(frozen=True)
class PrefectServer:
    url: str
    environment: Mapping[str, str]
    child: ChildProcess

    @property
    def home(self) -> Path:
        return Path(self.environment["PREFECT_HOME"])

    @property
    def auth_string(self) -> str:
        return self.environment["PREFECT_API_AUTH_STRING"]

    def has_resource(self, route: str) -> bool:
        return _fetch_status(self._build_request(route)) == HTTPStatus.OK

    def start_process(
        self,
        name: str,
        module: list[str],
        *,
        cwd: Path | None = None,
        extra_environment: Mapping[str, str] | None = None,
    ) -> AbstractContextManager[ChildProcess]:
        """Run `module` with this server's environment and `extra_environment`, in `cwd` or else in `home`."""
        environment = {**self.environment, **(extra_environment or {})}
        return start_process(
            name, module, environment=environment, log_directory=self.child.log_path.parent, cwd=cwd or self.home
        )

    def post(self, route: str, body: object) -> Any:
        request = self._build_request(route, json.dumps(body).encode())
        with _PROXYLESS_OPENER.open(request, timeout=REQUEST_TIMEOUT_SECONDS) as response:
            return json.load(response)

    def _build_request(self, route: str, body: bytes | None = None) -> urllib.request.Request:
        credentials = base64.b64encode(self.auth_string.encode()).decode()
        headers = {"Content-Type": "application/json", "Authorization": f"Basic {credentials}"}
        return urllib.request.Request(f"{self.url}/api/{route}", body, headers)


def _fetch_status(url: str | urllib.request.Request) -> int | None:
    try:
        with _PROXYLESS_OPENER.open(url, timeout=REQUEST_TIMEOUT_SECONDS) as response:
            return int(response.status)
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def wait_until(is_ready: Callable[[], bool], child: ChildProcess) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not is_ready():
        child.check_running()
        if time.monotonic() > deadline:
            raise ArchivesiftError(
                t"The {child.name} did not start in {START_TIMEOUT_SECONDS} s. See {child.log_path}."
            )
        time.sleep(0.25)


@contextmanager
def start_server(workspace: Workspace, *, port: int, host: str = LOOPBACK) -> Iterator[PrefectServer]:
    url, home = format_local_url(host, port), workspace.root / "prefect"
    auth_string = load_secret(home / "password", prefix="archivesift:")
    # The user's own Prefect settings may name another server or database. They come from the environment, in
    # any letter case, and from files in the current directory, so Prefect's programs run in `home`.
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("PREFECT_")}
    environment |= {
        "ARCHIVESIFT_WORKSPACE": str(workspace.root),
        START_DIRECTORY_VARIABLE: str(Path.cwd()),
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_API_AUTH_STRING": auth_string,
        "PREFECT_SERVER_API_AUTH_STRING": auth_string,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / 'prefect.db'}",
        "PREFECT_SERVER_UI_API_URL": "/api",  # A tunnel or a container may show the UI at another port.
        # Prefect would copy its UI into the installed package, which a service's user cannot write to.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"{url},http://localhost:{port}",
        "PREFECT_SERVER_API_HOST": _LOOPBACK_BY_WILDCARD.get(host, host),
        "PREFECT_SERVER_API_PORT": str(port),
        "PREFECT_WORKER_QUERY_SECONDS": "3",
        "DO_NOT_TRACK": "1",
        "NO_PROXY": ",".join(filter(None, [_LOOPBACK_BY_WILDCARD.get(host, host), os.environ.get("NO_PROXY")])),
    }
    command = ["archivesift_flows.prefect_app", host, str(port)]
    with start_process(
        "Prefect server", command, environment=environment, log_directory=home / "logs", cwd=home
    ) as child:
        server = PrefectServer(url, environment, child)
        wait_until(lambda: server.has_resource("health"), child)
        yield server


@contextmanager
def start_worker(server: PrefectServer) -> Iterator[ChildProcess]:
    """Run a worker for `server`. It creates the work pool offline, which `work-pool create` cannot."""
    command = f"prefect worker start --pool {WORK_POOL} --type process --limit {MAX_CONCURRENT_RUNS}"
    with server.start_process("Prefect worker", command.split()) as child:
        wait_until(lambda: server.has_resource(f"work_pools/{WORK_POOL}"), child)
        yield child


def deploy_if_outdated(server: PrefectServer) -> None:
    """Register the deployments once per release, so that schedules edited in the UI survive a restart."""
    fingerprint_path = server.home / "deployed"
    sources = b"".join(path.read_bytes() for path in (DEPLOYMENTS, *sorted(_PACKAGE.glob("*.py"))))
    fingerprint = f"{version('archivesift')} {version('prefect')} {hashlib.sha256(sources).hexdigest()}"
    if (
        path_exists(fingerprint_path)
        and fingerprint_path.read_text() == fingerprint
        and server.has_resource("flows/name/routing-pipeline")
    ):
        return
    command = ["prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(DEPLOYMENTS)]
    with server.start_process("deployment", command) as child:
        if child.process.wait() != 0:
            raise child.make_error()
    fingerprint_path.write_text(fingerprint)


def mark_runs_crashed(server: PrefectServer) -> None:
    """End the unfinished flow and task runs of `WORK_POOL` and the demo. Call it while no worker runs."""
    deployments = server.post("deployments/filter", {"work_pools": {"name": {"any_": [WORK_POOL]}}})
    deployment_ids = [deployment["id"] for deployment in deployments]
    message = "`archivesift up` stopped during this run. Start the run again: finished work is kept."
    crashed = {"state": {"type": "CRASHED", "message": message}, "force": True}
    for owner_filter in ({"deployment_id": {"any_": deployment_ids}}, {"tags": {"all_": [DEMO_TAG]}}):
        for kind in ("task_runs", "flow_runs"):
            filters: dict[str, dict[str, Any]] = {"task_runs": {}, "flow_runs": dict(owner_filter)}
            filters[kind]["state"] = {"type": {"any_": ACTIVE_STATES}}
            while runs := server.post(f"{kind}/filter", {name: f for name, f in filters.items() if f}):
                for run in runs:
                    server.post(f"{kind}/{run['id']}/set_state", crashed)


@dataclass(frozen=True)
class Services:
    server: PrefectServer
    review_url: str | None
    children: list[ChildProcess]

    def monitor_children(self) -> None:
        """Block until a child process exits, and then raise `ArchivesiftError`."""
        while True:
            for child in self.children:
                child.check_running()
            time.sleep(1)


@contextmanager
def start_services(
    workspace: Workspace,
    *,
    host: str = LOOPBACK,
    port: int,
    review_port: int | None,
    review_environment: Mapping[str, str],
) -> Iterator[Services]:
    """Run every service until the block exits. If `review_port` is None, there is no review page."""
    with ExitStack() as stack:
        if not stack.enter_context(workspace.try_lock(Lock.SERVICES)):
            raise ArchivesiftError(t"The services of {workspace.root} are already running. Stop them first.")
        stop_orphans(workspace.root / "prefect")
        port = find_free_port(port, host=host)
        review_port = None if review_port is None else find_free_port(review_port, host=host, option_name="review_port")
        log.info("Starting Prefect. The first start takes about a minute.")
        server = stack.enter_context(start_server(workspace, port=port, host=host))
        with workspace.lock(Lock.DEMO):  # A demo's runs have no worker, and must not be marked as crashed.
            mark_runs_crashed(server)
        stack.callback(_try_mark_runs_crashed, server)
        worker = stack.enter_context(start_worker(server))
        deploy_if_outdated(server)
        if review_port is None:
            yield Services(server, None, [server.child, worker])
        else:
            command = ["archivesift_flows", "review", "--host", host, "--port", str(review_port)]
            review = stack.enter_context(
                server.start_process("review page", command, cwd=Path.cwd(), extra_environment=review_environment)
            )
            review_url = format_local_url(host, review_port)
            wait_until(lambda: _fetch_status(review_url) is not None, review)
            yield Services(server, review_url, [server.child, worker, review])


def _try_mark_runs_crashed(server: PrefectServer) -> None:
    with suppress(OSError):  # The server may be what stopped. The next start marks the runs then.
        mark_runs_crashed(server)
