import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from archivesift.store import engine
from archivesift_flows.cli.app import GC_THRESHOLD, app
from tests.builders.workspaces import copy_workspace, create_workspace

# Tests run in parallel on tiny data, where BLAS, OpenMP and DuckDB threads only contend.
engine.SETTINGS.update(threads="1", async_threads="0")  # Subprocesses keep DuckDB's defaults.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.pop("ARCHIVESIFT_EMBEDDING", None)
# Every commit calls fsync, which is free on tmpfs.
if os.path.ismount("/dev/shm") and shutil.disk_usage("/dev/shm").free > 8 * 2**30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")
gc.set_threshold(GC_THRESHOLD)

SHARED = Path(os.environ.get("ARCHIVESIFT_TEST_DATA") or Path(__file__).parents[2] / "shared").resolve()
WAREHOUSE_TEST_DIRECTORIES = ("store", "maintenance", "faults", "flows", "compatibility")
SLOWEST_DIRECTORIES = ("flows", "faults", "pages", "tests", "review", "orchestration", "study", "training", "store")
CHROMIUM_ARGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]

settings.register_profile(
    "quick", derandomize=True, database=None, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Return one more than the core count, since many tests wait for a server or a timer."""
    return os.process_cpu_count() + 1


def pytest_collection_modifyitems(items):
    """Start the slowest directories first, so that parallel workers finish at about the same time."""
    items.sort(key=lambda item: [item.path.parent.name != name for name in SLOWEST_DIRECTORIES])


def pytest_collection_finish():
    gc.freeze()  # Full collections then skip the imported modules and the collected tests.


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not SHARED.is_dir():
        pytest.skip("needs the directory of real data, named by ARCHIVESIFT_TEST_DATA")


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def empty_workspace(tmp_path_factory):
    return create_workspace(tmp_path_factory.mktemp("empty"))


@pytest.fixture
def workspace(request, tmp_path, empty_workspace):
    is_warehouse_test = request.path.parent.name in WAREHOUSE_TEST_DIRECTORIES
    return copy_workspace(empty_workspace.root, tmp_path / "workspace", update_views=is_warehouse_test)


@pytest.fixture
def cli(workspace):
    """Run a command in this process, on the `workspace` fixture. A traceback fails the test."""

    def run(*args, stdin=None):
        environment = {"ARCHIVESIFT_WORKSPACE": str(workspace.root)}
        return CliRunner().invoke(app, list(map(str, args)), input=stdin, env=environment, catch_exceptions=False)

    return run


@pytest.fixture
def browser_page():
    from playwright.sync_api import sync_playwright

    # The headless shell has the same engine as the full browser, and starts seven times as fast.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium-headless-shell or chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGS)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        yield page
        browser.close()
