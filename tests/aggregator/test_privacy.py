import logging
import re
import time

import polars as pl
import pytest
from typer.testing import CliRunner

from archivesift.aggregator.forget import forget_target
from archivesift.aggregator.lookup.erasure import erase_expired_lookups
from archivesift.aggregator.options import AggregatorSettings, ForgetOptions
from archivesift.aggregator.refresh import refresh_aggregator
from archivesift.errors import InputError
from archivesift.maintenance.cleanup import compact_workspace
from archivesift.memento.client.usage import DAY_SECONDS
from archivesift.messages import Operation, RunOperation
from archivesift_flows.cli.app import app
from tests.aggregator.servers import ServerProcess, wait_until
from tests.builders.archives import make_status_handler, write_archive_list
from tests.builders.planted_lookups import load_planted, load_rows
from tests.messages import raises_error

pytestmark = pytest.mark.slow

ONE = ["20200101000000"]
PRIVATE, PUBLIC = "http://clinic.test/diagnosis", "http://example.test/"


def find_files_containing(text, workspace):
    """Search every file but the published models. Parquet is compressed, so its rows are read."""

    def read_content(path):
        return str(pl.read_parquet(path).rows()).encode() if path.suffix == ".parquet" else path.read_bytes()

    paths = (p for p in workspace.root.rglob("*") if p.is_file() and workspace.models not in p.parents)
    return [str(path.relative_to(workspace.root)) for path in paths if text.encode() in read_content(path)]


def run_command(workspace, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--workspace", str(workspace.root)])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def archive(archives):
    return archives.add("a", dict.fromkeys((PRIVATE, PUBLIC), ONE))


def test_no_secret_of_the_list_or_of_a_uri_is_shown_logged_or_stored(serve, archives, workspace, caplog):
    caplog.set_level(logging.DEBUG, "archivesift")
    healthy = archives.add("a", {PUBLIC: ONE}, headers={"X-Key": "hunter2"})
    broken = archives.add("b", handler=make_status_handler(500))
    for key in ("timemap", "timegate"):
        healthy.entry[key] = healthy.entry[key].replace("//", "//me:hunter2@")
        broken.entry[key] += "?key=hunter2&url="
    aggregator, raw_uri = serve(healthy, broken, access_log=True), PUBLIC.replace("//", "//me:hunter2@")
    starts = ("/timemap/link/", "/timegate/", "/memento/json/2020/", "/prediction/json/", "/?uri=", "/no/")
    targets = [start + raw_uri for start in starts] + ["/about", "/health", "/metrics", "/openapi.json"]
    responses = [f"{response.headers} {response.text}" for response in map(aggregator.get, targets)]
    aggregator.stop()
    refresh_aggregator(workspace)
    assert healthy.timemap_requests == [PUBLIC] and "hunter2" in broken.targets[0]
    assert f"GET /timegate/{PUBLIC} 302" in caplog.text
    assert "hunter2" not in "".join(responses) + caplog.text and not find_files_containing("hunter2", workspace)


@pytest.mark.parametrize("target", ["https://www.clinic.test/diagnosis", "CLINIC.test"])
def test_a_forgotten_uri_is_in_no_file_and_is_never_polled_again(serve, archive, workspace, reports, target):
    load_rows(workspace, "dump", [(PRIVATE, "a"), (PUBLIC, "a"), (f"{PRIVATE}\t?", "a")])
    aggregator = serve(archive, hit_hours=0, check_minutes=1e-6)
    for uri_r in (PUBLIC, PRIVATE):
        aggregator.get_timemap(uri_r)
    aggregator.stop()
    assert len(find_files_containing("clinic", workspace)) > 3

    run_command(workspace, "forget", target)
    assert reports[0].parameters["row_count"] > 0 and reports[0].parameters["cache_entry_count"] == 1
    archive.targets.clear()
    assert refresh_aggregator(workspace).repoll_count == 1 and set(archive.timemap_requests) == {PUBLIC}
    assert find_files_containing("clinic", workspace) == []
    assert workspace.query("select distinct dataset, uri_r from holdings order by all").rows() == [
        ("dump", PUBLIC),
        ("traffic", PUBLIC),
    ]
    run_command(workspace, "check")


def test_a_host_goes_with_its_subdomains_and_no_other_site_while_the_server_runs(serve, archive, workspace):
    retained = ["http://myclinic.test/", "http://clinic.test.example/", "http://example.test/clinic.test/"]
    aggregator = serve(archive)
    aggregator.get_timemaps_concurrently([PRIVATE, "https://a.b.clinic.test:8443/x?y", *retained])
    assert forget_target(workspace, ForgetOptions(target="clinic.test")).cache_entry_count == 2
    aggregator.stop()
    compact_workspace(workspace)
    assert set(workspace.query("select uri_r from lookups")["uri_r"]) == set(retained)
    assert find_files_containing("diagnosis", workspace) == []


@pytest.mark.parametrize(("target", "parameter"), [("co.uk", "site"), ("not a host", "text[:200]")])
def test_forget_refuses_what_names_no_site(workspace, target, parameter):
    with raises_error(InputError, **{parameter: target}):
        forget_target(workspace, ForgetOptions(target=target))


def test_forget_reaches_what_training_and_predicting_left_and_names_the_models(workspace, reports):
    load_planted(workspace, synthetic=400)
    load_rows(workspace, "private", [(PRIVATE, "ia"), (PUBLIC, "")])
    run_command(workspace, "routing", "train", "--train", "synthetic", "--train", "private", "--method", "linear")
    run_command(workspace, "routing", "predict", PRIVATE, PUBLIC)
    run_command(workspace, "forget", PRIVATE)
    assert RunOperation(Operation.TRAIN_ROUTER) in reports[0].remedies
    assert find_files_containing("clinic", workspace) == []


def test_removing_the_traffic_empties_the_cache_too(serve, archive, workspace):
    aggregator = serve(archive, hit_hours=0)
    aggregator.get_timemap(PRIVATE)
    aggregator.stop()
    run_command(workspace, "remove", "--dataset", "traffic")
    assert refresh_aggregator(workspace).repoll_count == 0 and archive.timemap_requests == [PRIVATE]
    assert find_files_containing("clinic", workspace) == []


def test_a_server_that_records_nothing_still_caches_and_keeps_its_limits(serve, archives, workspace):
    aggregator = serve(archives.add("a", {PRIVATE: ONE}, daily_quota=1), no_record=True)
    assert [aggregator.get_timemap(PRIVATE).get_archive_ids("Cached") for _ in range(2)] == [[], ["a"]]
    assert aggregator.get_timemap(PUBLIC).status == 503
    assert find_files_containing("clinic", workspace) == []
    aggregator.stop()
    assert refresh_aggregator(workspace).repoll_count == 0 and find_files_containing("clinic", workspace) == []


def test_old_lookups_are_erased_even_if_a_refresh_has_polled_them_since(serve, archive, workspace):
    aggregator = serve(archive, hit_hours=0)
    aggregator.get_timemap(PRIVATE)
    cutoff = time.time()
    assert refresh_aggregator(workspace).repoll_count == 1
    aggregator.get_timemap(PUBLIC)
    aggregator.stop()
    erase_expired_lookups(workspace, AggregatorSettings(keep_days=(time.time() - cutoff) / DAY_SECONDS))
    assert workspace.query("select uri_r from lookups").rows() == [(PUBLIC,)]
    assert find_files_containing("clinic", workspace) == []


def test_the_command_erases_as_it_runs_and_logs_with_times(workspace, archives, archive, tmp_path):
    flaky = archives.add("flaky", handler=make_status_handler(500))
    list_path = write_archive_list(tmp_path / "archives.json", [archive, flaky])
    with ServerProcess(workspace, list_path, "--keep-days", 4 / DAY_SECONDS, "--check-minutes", 600) as aggregator:
        aggregator.get_timemaps_concurrently([f"{PRIVATE}{number}" for number in range(3)])
        flaky.handler = None
        wait_until(lambda: not aggregator.get_timemap(PUBLIC).get_archive_ids("Failed"))
        query = "select count(*) filter (uri_r like '%clinic%'), count(*) > 0 from stored.dump_uris"
        wait_until(
            lambda: aggregator.get_timemap(f"{PUBLIC}{time.time()}") and workspace.query(query).row(0) == (0, True)
        )
    compact_workspace(workspace)
    assert find_files_containing("clinic", workspace) == []
    assert all(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", line) for line in aggregator.log.splitlines())
    assert re.findall(r"(WARNING|INFO) flaky \w", aggregator.log) == ["WARNING", "INFO"]
    assert ".test" not in aggregator.log
