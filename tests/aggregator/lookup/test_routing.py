import polars as pl
import pytest

from archivesift.aggregator.lookup.archive_selection import ROLE_ROUTED, ROLE_UNLEARNED, ArchiveSelector
from archivesift.aggregator.options import AggregatorSettings
from archivesift.aggregator.refresh import refresh_aggregator
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.training.train import train_router
from archivesift.store.registry import Registry
from tests.aggregator.servers import WorkspaceSnapshot, wait_until
from tests.builders.archives import write_archive_list
from tests.builders.workspaces import create_workspace

pytestmark = pytest.mark.slow

ONE = ["20200101000000"]
HOLDERS = {"uk": "blarchive", "pt": "pt"}
UK, PT, COM = "http://new.uk/", "http://new.pt/", "http://new.com/"


@pytest.fixture(scope="module")
def trained_snapshot(tmp_path_factory):
    """ia holds everything, and each national archive its own suffix. Version 1 routes; version 2 asks all."""
    directory = tmp_path_factory.mktemp("trained")
    rows = [
        (f"http://site{number}.{suffix}/", archive_id)
        for number in range(100)
        for suffix in ("uk", "pt", "com")
        for archive_id in filter(None, ("ia", HOLDERS.get(suffix)))
    ]
    pl.DataFrame(rows, schema=["uri_r", "archive_id"], orient="row").write_csv(directory / "synthetic.csv")
    workspace = create_workspace(directory / "workspace")
    load_dumps(workspace, [directory / "synthetic.csv"], dataset="synthetic")
    for goal in ({"recall": 0.999}, {"budget": 3}):
        train_router(workspace, TrainRouterOptions(train=("synthetic",), method="linear", **goal))
    Registry(workspace).promote("router", 1)
    return WorkspaceSnapshot(workspace)


@pytest.fixture
def workspace(trained_snapshot):
    return trained_snapshot.restore()


@pytest.fixture
def three_archives(archives):
    """Named as in MemGator's list."""
    held = {"web.archive.org": (UK, PT, COM), "webarchive.org.uk": (UK,), "arquivo.pt": (PT, COM)}
    return [archives.add(name, dict.fromkeys(uris, ONE), rate=10_000) for name, uris in held.items()]


def test_the_router_picks_and_an_archive_it_does_not_know_is_always_asked(serve, three_archives, archives, caplog):
    caplog.set_level("INFO", "archivesift")
    aggregator = serve(*three_archives, archives.add("newcomer"), explore=0)
    response = aggregator.get_timemap(UK)
    assert (response.get_archive_ids("Asked"), response.get_archive_ids("Skipped")) == (
        ["ia", "blarchive", "newcomer"],
        ["pt"],
    )
    assert three_archives[2].targets == []
    roles = {record.args[1:3]: record.args[3] for record in caplog.records if len(record.args) == 4}
    assert roles["webarchive.org.uk", "blarchive"] == ROLE_ROUTED and roles["newcomer", "newcomer"] == ROLE_UNLEARNED
    predicted = aggregator.get(f"/prediction/json/{PT}").json()
    by_id = {entry["archive_id"]: entry for entry in predicted["memento_info"]}
    assert (predicted["original_uri"], set(by_id), three_archives[2].targets) == (PT, {"ia", "pt", "newcomer"}, [])
    assert by_id["pt"] == {
        "archive_id": "pt",
        "timegate_uri": f"{three_archives[2].origin}/timegate/{PT}",
        "timemap_uri": f"{three_archives[2].origin}/timemap/{PT}",
        "memento_compliant": "no",
    }


def test_a_client_can_ask_for_all_archives_and_later_clients_profit(serve, three_archives):
    aggregator = serve(*three_archives, explore=0)
    responses = [aggregator.get_timemap(COM, **headers) for headers in ({}, {"Prefer": "all-archives"}, {})]
    assert [response.headers["X-Memento-Count"] for response in responses] == ["1", "2", "2"]
    assert responses[1].get_archive_ids("Asked") == ["blarchive", "pt"]


def test_a_promotion_is_loaded_without_a_restart(serve, three_archives, workspace):
    aggregator, registry = serve(*three_archives, explore=0), Registry(workspace)
    assert aggregator.get_health()["router_version"] == 1
    registry.promote("router", 2)
    wait_until(lambda: aggregator.get_health()["router_version"] == 2)
    assert aggregator.get_timemap(COM).get_archive_ids("Skipped") == []


def test_a_damaged_version_is_not_loaded(serve, three_archives, workspace, tmp_path):
    selector = ArchiveSelector(
        workspace,
        AggregatorConfig.load(
            workspace, write_archive_list(tmp_path / "list.json", three_archives), AggregatorSettings()
        ),
    )
    selector.reload_router()
    Registry(workspace).promote("router", 2)
    for path in Registry(workspace).get("router").directory.iterdir():
        path.write_bytes(b"damaged")
    selector.reload_router()
    assert selector.matched.router.version == 1 and selector.load_error.parameters["path"].read_bytes() == b"damaged"

    restarted = serve(*three_archives)  # With no valid version loaded, it asks everyone.
    assert (restarted.get_timemap(PT).get_archive_ids("Skipped"), restarted.get_health()["status"]) == ([], "degraded")


def test_exploring_records_its_rate_and_exposes_a_fall_in_recall(serve, three_archives, workspace):
    uris = [f"http://new{number}.com/" for number in range(60)]
    ia, _, pt = three_archives
    ia.holdings = pt.holdings = dict.fromkeys(uris, ONE)
    aggregator = serve(*three_archives, explore=0.5, fixed_levels=True)
    assert {response.headers["X-Memento-Count"] for response in aggregator.get_timemaps_concurrently(uris)} == {"1"}
    aggregator.wait_until_idle()
    sampled = list(pt.timemap_requests)
    assert 18 < len(sampled) < 42 and sorted(sampled) == sorted(three_archives[1].timemap_requests)
    aggregator.get_timemaps_concurrently(uris)  # Asking again gives no URI a second draw.
    aggregator.wait_until_idle()
    assert sorted(pt.timemap_requests) == sorted(sampled)

    (alert,) = refresh_aggregator(workspace).alerts
    assert (alert.kind, alert.subject) == ("recall-fell", "router")
    rates = workspace.query("select distinct archive_id, sampling_rate from lookups").rows()
    assert dict(rates) == {"ia": 1, "blarchive": 0.5, "pt": 0.5}
    weights = workspace.query("select distinct archive_id, weight from outcomes where dataset = 'traffic'")
    assert dict(weights.rows()) == {"ia": 1, "blarchive": 2, "pt": 2}
    assert workspace.query("select count(*) from latencies").item() == 60 + 2 * len(sampled)
    recall, low, high = workspace.query("select recall, low, high from live_recall").row(0)
    assert recall == 60 / (60 + 2 * len(sampled)) and low < 0.5 < high
    wait_until(lambda: f"archivesift_live_recall {recall}" in aggregator.get("/metrics").text)
    assert f"{recall:.3f} (95% interval {low:.3f} to {high:.3f})" in aggregator.get("/").text


def test_a_person_looks_a_uri_up_on_the_home_page(serve, three_archives, browser_page):
    browser_page.goto(serve(*three_archives, explore=0).base_url)
    browser_page.get_by_label("URI to look up").fill("new.uk/")
    browser_page.get_by_role("button", name="Look up").click()
    browser_page.get_by_role("heading", name=f"2 mementos found for {UK}").wait_for()
    assert "skipped" in browser_page.get_by_role("row", name="arquivo.pt").inner_text()
    browser_page.get_by_role("link", name="API").click()
    browser_page.get_by_text("/prediction/json/{uri_r}").wait_for()


def test_uris_that_come_again_after_a_promotion_do_not_bias_the_live_recall(serve, three_archives, workspace):
    """Their found hits are cached and not counted, so their missed ones must not count either."""
    old, new = ([f"http://{age}{number}.com/" for number in range(30)] for age in ("old", "new"))
    ia, _, pt = three_archives
    ia.holdings, pt.holdings = dict.fromkeys(old + new, ONE), dict.fromkeys(old, ONE)
    aggregator = serve(*three_archives, explore=0.5, fixed_levels=True)
    aggregator.get_timemaps_concurrently(old)
    aggregator.wait_until_idle()
    sampled = set(pt.timemap_requests)
    train_router(workspace, TrainRouterOptions(train=("synthetic",), method="linear", recall=0.999))
    wait_until(lambda: aggregator.get_health()["router_version"] == 3)
    aggregator.get_timemaps_concurrently(old + new)
    aggregator.get_timemap(old[0], Cache_Control="no-cache")
    aggregator.stop()
    assert workspace.query("select found, missed from live_recall where version = 3").row(0) == (30, 0)
    # A weight of 2 is right only if each URI had one exploration draw.
    assert set(pt.timemap_requests) & set(old) == sampled and 0 < len(sampled) < len(old)
