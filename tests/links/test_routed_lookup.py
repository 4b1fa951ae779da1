"""A batch under a router, on synthetic holdings."""

import time

import polars as pl
import pytest

from archivesift.aggregator.options import AggregatorSettings
from archivesift.links import configuration
from archivesift.messages import SetOption
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.training.train import train_router
from tests.aggregator.servers import WorkspaceSnapshot
from tests.builders.archives import make_status_handler
from tests.builders.workspaces import create_workspace

pytestmark = pytest.mark.slow

ONE = ["20200101000000"]
URIS = [f"http://new{number}.{suffix}/" for number in range(100) for suffix in ("uk", "pt", "com")]


@pytest.fixture(scope="module")
def trained_snapshot(tmp_path_factory):
    """ia holds every other site, and each national archive holds the sites of its own suffix."""
    directory, holders = tmp_path_factory.mktemp("trained"), {"uk": "blarchive", "pt": "pt"}
    rows = [
        (f"http://site{number}.{suffix}/", archive_id)
        for number in range(100)
        for suffix in ("uk", "pt", "com")
        for archive_id in [*filter(None, (number % 2 and "ia", holders.get(suffix)))] or [None]
    ]
    pl.DataFrame(rows, schema=["uri_r", "archive_id"], orient="row").write_csv(directory / "synthetic.csv")
    workspace = create_workspace(directory / "workspace")
    load_dumps(workspace, [directory / "synthetic.csv"], dataset="synthetic")
    train_router(workspace, TrainRouterOptions(train=("synthetic",), method="linear", recall=0.99))
    return WorkspaceSnapshot(workspace)


@pytest.fixture
def workspace(trained_snapshot):
    return trained_snapshot.restore()


@pytest.fixture
def three_archives(archives):
    """Against all that the router has learned, pt also holds a tenth of the sites in .com."""
    return [
        archives.add("ia"),
        archives.add("blarchive", dict.fromkeys(URIS[::3], ONE)),
        archives.add("pt", dict.fromkeys(URIS[1::3] + URIS[2::30], ONE)),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_covers_every_request_and_an_unlearned_archive_is_only_sampled(
    run_batch, three_archives, archives, seed, reports
):
    fake_archives = [*three_archives, newcomer := archives.add("newcomer")]
    _, table = run_batch(fake_archives, "\n".join(URIS), "--budget", 1.8, "--seed", seed, "--no-verify")
    requests = sum(len(archive.targets) for archive in fake_archives)
    assert 1.7 <= requests / len(URIS) <= 1.8 and reports[0].parameters["request_count"] == requests
    assert 0 < len(newcomer.targets) < len(URIS) / 3
    # Every hit that an archive gave is in the table, even one that exploring found.
    hit_uris = {uri_r for archive in fake_archives for uri_r in archive.timemap_requests if uri_r in archive.holdings}
    assert set(table.filter(archived="yes")["uri_r"]) == hit_uris and len(hit_uris) >= 190


def test_a_thorough_run_finds_what_the_router_skipped_and_asks_nobody_twice(run_batch, three_archives, reports):
    _, table = run_batch(three_archives, "\n".join(URIS), "--budget", 1.5)
    assert table.filter(archived="no")["skipped"].is_null().all()
    false_negatives = table.filter(pl.col("uri_r").is_in(URIS[2::30]), archived="unlikely")
    assert false_negatives.height and false_negatives["skipped"].str.contains("pt").all()
    assert reports[0].remedies == [SetOption("thorough", True)] and reports[0].parameters["expected_miss_count"] > 0
    _, table = run_batch(three_archives, "\n".join(URIS), "--budget", 1.5, "--thorough")
    assert table.filter(archived="yes").height == 210 and not reports[1].remedies
    assert table.filter(archived="no")["skipped"].is_null().all()
    assert all(len(set(archive.timemap_requests)) == len(archive.timemap_requests) for archive in three_archives)


def test_by_default_no_means_that_every_archive_has_answered(run_batch, three_archives):
    _, table = run_batch(three_archives, "\n".join(URIS[:60]))
    held_uris = {uri_r for archive in three_archives for uri_r in archive.holdings}
    assert table["archived"].to_list() == ["yes" if uri_r in held_uris else "no" for uri_r in URIS[:60]]
    assert all(set(table.filter(archived="no")["uri_r"]) <= set(a.timemap_requests) for a in three_archives)


@pytest.fixture
def no_exploration(monkeypatch):
    monkeypatch.setattr(configuration, "read_server_settings", lambda workspace: AggregatorSettings(explore=0))


@pytest.mark.usefixtures("no_exploration")
def test_one_uri_is_found_at_an_archive_that_the_router_skips(run_lookup, three_archives):
    assert run_lookup(three_archives, URIS[2], "--budget", 1).stdout == ""
    assert three_archives[2].origin in run_lookup(three_archives, URIS[2]).stdout


def test_a_failure_at_an_improbable_archive_makes_a_miss_unknown(run_batch, run_lookup, three_archives):
    three_archives[2].handler = make_status_handler(500)
    result, table = run_batch(three_archives, URIS[2])
    assert (result.exit_code, table["archived"].item(), table["failed"].item()) == (1, "unknown", "pt")
    assert run_lookup(three_archives, URIS[2]).exit_code == 1


@pytest.mark.usefixtures("no_exploration")
def test_the_skipped_archives_are_queried_only_if_the_best_memento_is_far(run_batch, run_lookup, three_archives):
    pt = three_archives[2]
    pt.holdings |= {uri_r: ["20080305000000"] for uri_r in URIS[0:9:3]}
    text = f"url,date\n{URIS[0]},2008-03-05\n{URIS[3]},2020-01-05"
    _, table = run_batch(three_archives, text, "--datetime-column", "date")
    assert table["days_away"].to_list() == ["0", "4"] and pt.timemap_requests == [URIS[0]]
    assert "20080305000000" in run_lookup(three_archives, URIS[6], "2008").stdout


def test_a_finished_job_spends_nothing_more_until_its_budget_changes(run_batch, three_archives):
    def count_requests_after(budget):
        run_batch(three_archives, "\n".join(URIS[:30]), "--budget", budget)
        return sum(len(archive.targets) for archive in three_archives)

    assert count_requests_after(1.5) == count_requests_after(1.5) < count_requests_after(2.5)


def test_a_finished_job_restarts_a_day_later(run_batch, three_archives, monkeypatch):
    run_batch(three_archives, URIS[2], "--budget", 1)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 86_400)
    run_batch(three_archives, URIS[2], "--budget", 1)
    assert three_archives[0].timemap_requests == [URIS[2]] * 2


def test_ask_everyone_overrides_the_router(run_batch, three_archives):
    _, table = run_batch(three_archives, "\n".join(URIS[:6]), "--ask-everyone")
    assert [len(archive.timemap_requests) for archive in three_archives] == [6, 6, 6] and table[
        "skipped"
    ].is_null().all()
