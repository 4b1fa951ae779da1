"""Two rounds, the archives' levels, and what a client can prefer."""

import asyncio

import numpy as np
import pytest

from archivesift.aggregator.forget import forget_target
from archivesift.aggregator.lookup.archive_selection import ArchiveSelector
from archivesift.aggregator.lookup.lookup_service import Aggregator
from archivesift.aggregator.lookup.poller import open_poller
from archivesift.aggregator.options import AggregatorSettings, ForgetOptions
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.prediction.served_archives import read_served_archives
from archivesift.routing.training.train import train_router
from tests.aggregator.servers import WorkspaceSnapshot, wait_until
from tests.builders.archives import make_delay_handler, make_status_handler, write_archive_list
from tests.builders.planted_lookups import load_rows
from tests.builders.workspaces import create_workspace

pytestmark = pytest.mark.slow

ONE = ["20200101000000"]
HELD, ABSENT, RARE = (f"http://new{number}.com/" for number in (1, 2, 3))


@pytest.fixture(scope="module")
def trained_snapshot(tmp_path_factory):
    """Synthetic: ia holds a quarter of the URIs, loc most of those, and pt a few, mostly in .pt."""
    workspace = create_workspace(tmp_path_factory.mktemp("trained") / "workspace")
    rows = []
    for number, (ia, loc, pt) in enumerate(np.random.default_rng(0).random((8000, 3))):
        suffix, pt_fraction = ("pt", 0.12) if number % 5 == 0 else ("com", 0.01)
        holders = ["ia"] * bool(ia < 0.25) + ["loc"] * bool(ia < 0.25 and loc < 0.9)
        holders += ["pt"] * bool(pt < pt_fraction)
        rows += [(f"http://s{number}.{suffix}/", archive) for archive in holders or [""]]
    load_rows(workspace, "synthetic", rows)
    train_router(workspace, TrainRouterOptions(train=("synthetic",), method="linear"))
    return WorkspaceSnapshot(workspace)


@pytest.fixture
def workspace(trained_snapshot):
    return trained_snapshot.restore()


@pytest.fixture
def three_archives(archives):
    return archives.add("ia", {HELD: ONE}), archives.add("loc", {HELD: ONE}), archives.add("pt", {RARE: ONE})


def test_the_first_archives_answer_decides_whether_another_is_asked(serve, three_archives):
    aggregator = serve(*three_archives, explore=0)
    assert [aggregator.get_timemap(uri).get_archive_ids("Asked") for uri in (HELD, ABSENT)] == [["ia", "loc"], ["ia"]]
    assert aggregator.get("/memento/2020/http://new4.com/").get_archive_ids("Asked") == ["ia"]
    assert aggregator.get_timemap(HELD).get_archive_ids("Cached") == ["ia", "loc"] and three_archives[
        1
    ].timemap_requests == [HELD]


def test_one_round_has_to_ask_before_it_knows(serve, three_archives):
    assert serve(*three_archives, explore=0, rounds=1).get_timemap(ABSENT).get_archive_ids("Asked") == ["ia", "loc"]


def test_a_first_archive_that_stalls_leaves_time_for_the_second_round(serve, three_archives):
    three_archives[0].handler = make_delay_handler(600)
    response = serve(*three_archives, explore=0, deadline_seconds=1.5).get_timemap(HELD)
    assert (response.status, response.get_archive_ids("Failed")) == (200, ["ia"])


def test_an_archive_that_has_grown_is_found_again_and_stays_so_after_a_restart(serve, three_archives, workspace):
    uris = [f"http://grown{number}.com/" for number in range(150)]
    three_archives[2].holdings = dict.fromkeys(uris, ONE)
    fixed = serve(*three_archives, explore=0.5, rounds=1, fixed_levels=True, dataset="fixed")
    assert {fixed.get_timemap(uri).status for uri in uris[:40]} == {404}
    fixed.stop()
    aggregator = serve(*three_archives, explore=0.5, rounds=1)
    statuses = [aggregator.get_timemap(uri).status for uri in uris[40:-1]]
    assert statuses[0] == 404 and set(statuses[-20:]) == {200}
    aggregator.stop()
    restarted = serve(*three_archives, explore=0, rounds=1)
    assert restarted.get_timemap(uris[-1]).status == 200
    assert 'archivesift_archive_recall{archive_id="pt"} 0.' in restarted.get("/metrics").text


def test_the_server_asks_only_as_often_as_its_recall_goal_requires(serve, three_archives):
    """Always asking pt would find every holding, and never asking it 6 of 7. The goal of 0.95 lies between."""
    uris, (ia, loc, pt) = [f"http://popular{number}.pt/" for number in range(210)], three_archives
    ia.holdings = loc.holdings = dict.fromkeys(uris, ONE)
    pt.holdings = dict.fromkeys(np.random.default_rng(0).choice(uris, 70, replace=False).tolist(), ONE)
    aggregator = serve(*three_archives, explore=0.5)
    responses = [aggregator.get_timemap(uri) for uri in uris]
    found_count = sum(int(response.headers["X-Memento-Count"]) for response in responses)
    assert 0.94 <= found_count / 490 < 0.98


def test_a_site_is_learned_in_memory_only_and_until_it_is_forgotten(workspace, three_archives, tmp_path):
    three_archives[2].holdings = {"http://clinic.com/1": ONE}
    archive_list = write_archive_list(tmp_path / "list.json", three_archives)
    config = AggregatorConfig.load(workspace, archive_list, AggregatorSettings(explore=0, no_record=True))
    selector = ArchiveSelector(workspace, config)
    selector.reload_router()

    async def look_up():
        async with open_poller(workspace, config, is_batch=False) as poller:
            assert (await Aggregator(poller, selector).look_up("http://clinic.com/1", is_thorough=True)).hits

    def predict_after_reload():
        selector.reload_router()
        return selector.predict_probabilities("http://clinic.com/2")["pt"]

    asyncio.run(look_up())
    learned = predict_after_reload()
    assert "clinic" not in str(selector.to_state())
    forget_target(workspace, ForgetOptions(target="clinic.com"))
    assert learned > 2 * predict_after_reload() and not selector.matched.skipped_by_uri


def test_a_thorough_lookup_asks_the_skipped_archives_only_if_it_has_found_nothing(serve, three_archives, workspace):
    aggregator = serve(*three_archives, explore=0)
    assert aggregator.get_timemap(HELD, Prefer="thorough").get_archive_ids("Skipped") == ["pt"]
    assert aggregator.get_timemap(ABSENT).get_archive_ids("Skipped") == ["loc", "pt"]
    assert aggregator.get_timemap(ABSENT, Prefer="thorough").get_archive_ids("Asked") == ["loc", "pt"]
    assert aggregator.get_timemap(RARE, Prefer="wait=5, Thorough").status == 200
    aggregator.stop()
    assert workspace.query("select found, missed from live_recall").row(0) == (2, 1)


def test_a_client_can_name_the_archives_and_is_told_of_a_typo(serve, three_archives):
    aggregator = serve(*three_archives, explore=0)
    aggregator.get_timemap(HELD)
    selected = aggregator.get_timemap(HELD, Prefer='archives="pt LOC"')
    assert [selected.get_archive_ids(kind) for kind in ("Cached", "Asked", "Skipped")] == [["loc"], ["pt"], ["ia"]]
    assert (selected.headers["X-Memento-Count"], selected.headers["Vary"]) == ("1", "Prefer")
    mistyped = aggregator.get_timemap(HELD, Prefer="archives=lco")
    assert mistyped.status == 400 and "ia loc pt" in mistyped.text


def test_a_failure_makes_a_miss_unknown_only_if_the_archive_was_likely_to_hold_the_uri(serve, three_archives):
    ia, _, pt = three_archives
    aggregator, pt.handler = serve(*three_archives, explore=0), make_status_handler(500)
    unlikely = aggregator.get_timemap(ABSENT, Prefer="all-archives")
    assert (unlikely.status, unlikely.get_archive_ids("Failed")) == (404, ["pt"])
    assert aggregator.get_timemap("http://new.pt/", Prefer="all-archives").status == 502
    ia.handler, pt.handler = make_status_handler(500), None
    assert [aggregator.get_timemap(f"http://other{n}.com/", Prefer="thorough").status for n in range(4)] == [
        502
    ] * 3 + [503]


def test_a_batch_waits_for_exploring_and_says_what_it_may_have_missed(workspace, three_archives, tmp_path):
    async def look_up(uri_r, **settings):
        config = AggregatorConfig.load(
            workspace, write_archive_list(tmp_path / "list.json", three_archives), AggregatorSettings(**settings)
        )
        selector = ArchiveSelector(workspace, config, is_batch=True)
        selector.reload_router()
        async with open_poller(workspace, config, is_batch=True) as poller:
            return await Aggregator(poller, selector).look_up(uri_r)

    assert 0 < asyncio.run(look_up(ABSENT, explore=0)).miss_probability < 0.1
    three_archives[1].handler = make_status_handler(500)
    explored = asyncio.run(look_up(RARE, explore=1))
    assert ([hit.archive_id for hit in explored.hits], explored.skipped, explored.failed) == (["pt"], ["loc"], {})


def test_a_lookup_uses_the_results_that_arrive_during_its_prediction(workspace, three_archives, tmp_path):
    async def look_up_twice():
        archive_list = write_archive_list(tmp_path / "list.json", three_archives)
        config = AggregatorConfig.load(workspace, archive_list, AggregatorSettings(explore=0))
        selector = ArchiveSelector(workspace, config)
        selector.reload_router()
        predictions = selector.matched.predictions

        async def predict_after_another_lookup(uri_r):
            del predictions.submit_item
            results.append(await aggregator.look_up(uri_r))
            return await predictions.submit_item(uri_r)

        predictions.submit_item, results = predict_after_another_lookup, []
        async with open_poller(workspace, config) as poller:
            aggregator = Aggregator(poller, selector)
            results.append(await aggregator.look_up(ABSENT))
        return results

    earlier, later = asyncio.run(look_up_twice())
    assert earlier.asked and sorted(later.cached) == sorted(earlier.asked)


def test_the_router_and_the_next_training_follow_an_edited_list(serve, three_archives, archives, workspace, tmp_path):
    aggregator = serve(*three_archives, explore=0)
    aggregator.get_health()
    write_archive_list(
        tmp_path / "archives.json", [three_archives[0], three_archives[1].entry | {"ignore": True}, archives.add("new")]
    )
    wait_until(lambda: list(aggregator.get_health()["archives"]) == ["ia", "new"])
    assert aggregator.get_timemap(HELD).get_archive_ids("Asked") == ["ia", "new"] and three_archives[1].targets == []
    assert {"ia", "new"} <= set(read_served_archives(workspace)) and "loc" not in read_served_archives(workspace)

    (tmp_path / "archives.json").write_text("[{")
    assert str(tmp_path / "archives.json") in wait_until(lambda: aggregator.get_health()["problems"])[0]
    assert aggregator.get_timemap(ABSENT).get_archive_ids("Asked") == ["ia", "new"]


def test_the_home_page_offers_the_skipped_archives_and_fits_a_phone_at_any_text_size(
    serve, three_archives, browser_page
):
    def measure_overflow():
        edges = "[...document.querySelectorAll('td, button, h1')].map(e => e.getBoundingClientRect().right)"
        return max(*browser_page.evaluate(edges), browser_page.evaluate("document.body.scrollWidth")) - 360

    browser_page.set_default_timeout(30_000)
    browser_page.set_viewport_size({"width": 360, "height": 740})
    browser_page.goto(f"{serve(*three_archives, explore=0).base_url}/?uri={RARE}")
    browser_page.get_by_text("2 archives were skipped").wait_for()
    browser_page.get_by_role("button", name="Ask the skipped archives").click()
    browser_page.get_by_role("heading", name=f"1 memento found for {RARE}").wait_for()
    assert measure_overflow() <= 0
    browser_page.evaluate("document.documentElement.style.fontSize = '200%'")
    assert measure_overflow() <= 0 and browser_page.evaluate("getComputedStyle(document.body).fontSize") == "32px"
