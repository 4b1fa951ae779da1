"""Both jobs on synthetic data, through the real flows and a real Prefect server."""

import logging
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl

from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.locks import Lock
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from archivesift_flows.processes import ChildProcess
from archivesift_flows.server import find_free_port, start_server

log = logging.getLogger("archivesift.flows")

SYNTHETIC = "synthetic"
TEST_DATASET = f"{SYNTHETIC}-test"
LOOKUP_OUTPUT = Path(SYNTHETIC, "routing", "answers.csv")
DEPOSIT = Path(SYNTHETIC, "documents", "deposit")
MAX_DISPLAYED_ROWS = 4
QUERY = "select archive_id, count(*) as uris from holdings group by all order by uris desc limit 5"


def run_demo(workspace: Workspace) -> Report:
    router = _choose_router_name(workspace)
    log.info("Starting Prefect. The first start takes about a minute.")
    with workspace.lock(Lock.DEMO), start_server(workspace, port=find_free_port()) as server:
        command = [sys.executable, "-m", "archivesift_flows.demo_flows", str(workspace.root), router]
        environment = {**server.environment, "ARCHIVESIFT_EMBEDDING": "none"}
        log_path = server.child.log_path.with_name("demo.log")
        with (
            log_path.open("wb") as log_file,
            subprocess.Popen(command, env=environment, cwd=server.home, stdout=sys.stderr, stderr=log_file) as process,
        ):
            try:
                if process.wait() != 0:
                    raise ChildProcess("demo", process, log_path).make_error()
            finally:
                process.kill()
    return _build_demo_report(workspace, router)


def _choose_router_name(workspace: Workspace) -> str:
    """Return the default router name only if every dataset is synthetic, so no real router is replaced."""
    datasets = workspace.list_tag_values("dataset")
    return "router" if all(name.startswith(SYNTHETIC) for name in datasets) else f"{SYNTHETIC}-router"


def _build_demo_report(workspace: Workspace, router: str) -> Report:
    registry = Registry(workspace)
    routing = workspace.query(load_query("demo/routing"), name=router, dataset=TEST_DATASET)
    documents = workspace.query(load_query("demo/documents"), name=SYNTHETIC)
    lookups = pl.read_csv(workspace.root / LOOKUP_OUTPUT, columns=["uri_r", "archived", "archives"])
    records = pl.read_csv(workspace.root / DEPOSIT / "metadata.csv", infer_schema=False)
    workspace_flag = f"--workspace {_quote_path(workspace.root)}"
    program = _quote_path(Path(sys.argv[0])) if shutil.which("archivesift") is None else "archivesift"
    return (
        Report("The demo ran on synthetic data, so its scores say nothing about real archives or PDFs")
        .add_table(routing, "Routing, for each URI of the synthetic test requests:", digits=2)
        .add_table(
            lookups.head(MAX_DISPLAYED_ROWS),
            f"A batch lookup at simulated archives found {(lookups['archived'] == 'yes').sum()} of "
            f"{len(lookups)} URIs. The first rows of {_quote_path(workspace.root / LOOKUP_OUTPUT)}:",
        )
        .add_table(documents, "Documents, by cross-validation on the synthetic PDFs:", digits=2)
        .add_table(
            records.select("title", "publisher", "date").head(MAX_DISPLAYED_ROWS),
            f"A deposit of {len(records)} PDFs is in {_quote_path(workspace.root / DEPOSIT)}. Its first records:",
        )
        .add_text(f"Model cards:\n  {_quote_path(registry.get(router).directory / 'card.html')}")
        .add_text(f"  {_quote_path(registry.get(SYNTHETIC).directory / 'card.html')}")
        .add_text(f'Try a query:\n  {program} sql {workspace_flag} "{QUERY}"')
        .add_text(f"See these runs in the Prefect UI, at http://127.0.0.1:4200:\n  {program} up {workspace_flag}")
    )


def _quote_path(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
