import asyncio
import subprocess
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from aiohttp import web

from archivesift.aggregator.lookup import batch_workers
from archivesift.aggregator.lookup.state import connect_state_database
from archivesift.errors import InputError
from archivesift.links import rows
from archivesift.links.journal import open_journal
from archivesift.messages import Operation, Rerun, RunOperation
from tests.aggregator.servers import COMMAND, wait_until
from tests.builders.archives import make_status_handler, write_archive_list
from tests.messages import assert_message, get_error, get_logged_message, raises_error

HELD, ABSENT = "http://example.test/held", "http://example.test/absent"
URIS = [f"http://example.test/{number}" for number in range(60)]
YEARS = [f"{year}0101000000" for year in range(2010, 2021)]


def clear_cache(workspace):
    with connect_state_database(workspace) as connection:
        connection.execute("delete from cache")


@pytest.mark.parametrize("format_name", ["link", "json", "cdxj"])
def test_one_uri_is_printed_as_the_server_would_answer(run_lookup, serve, archives, format_name):
    fake_archives = archives.add("a", {HELD: YEARS[::2]}), archives.add("b", {HELD: YEARS[1::2]})
    timemap = run_lookup(fake_archives, HELD, "--format", format_name.upper()).stdout
    closest = run_lookup(fake_archives, "example.test/held", "201502", "--format", format_name).stdout
    assert [len(archive.targets) for archive in fake_archives] == [1, 1]
    server = serve(*fake_archives, base_url="http://localhost:1208")
    assert timemap == server.get(f"/timemap/{format_name}/{HELD}").text
    assert closest == server.get(f"/memento/{format_name}/201502/{HELD}").text


def test_one_uri_that_is_not_found_prints_nothing_and_fails_only_if_that_is_unsure(run_lookup, archives, caplog):
    absent = run_lookup([archives.add("a")], ABSENT)
    assert (absent.exit_code, absent.stdout) == (0, "")
    assert [record.levelname for record in caplog.records if record.name == "archivesift.links.single"] == ["INFO"]
    unknown = run_lookup([archives.add("ia", handler=make_status_handler(500))], ABSENT)
    assert (unknown.exit_code, unknown.stdout) == (1, "")
    assert_message(get_error(unknown).message, failures="ia (error_status)", remedy=Rerun())


def test_each_row_keeps_its_position_and_its_cells_and_gets_the_nearest_memento(
    run_batch, archives, workspace, reports
):
    a, b = archives.add("a", {HELD: YEARS[:6]}), archives.add("b", {HELD: YEARS[6:]})
    lines = [
        "Link rot in theses",
        "line;Cited URL;Cited on;archived",
        f"007;{HELD};21/01/2012;x",
        f"2;{ABSENT};2012-01-01;",
        "3;me:secret@example.test/held;;",
        "4;not a uri;;",
        f"5;{HELD};2018;",
        f"6;{HELD};soon;",
        "7;;;",
    ]
    result, table = run_batch([a, b], "\n".join(lines), "--datetime-column", "cited on")
    assert result.exit_code == 0
    assert_message(reports[0], yes_count=4, no_count=1, **{"unknown_count + self.invalid_count": 2})
    assert table.row(0, named=True) == {
        "line": "007",
        "Cited URL": HELD,
        "Cited on": "21/01/2012",
        "archived_2": "x",
        "archived": "yes",
        "archives": "a b",
        "uri_m": a.get_uri_m(YEARS[2], HELD),
        "memento_datetime": "2012-01-01T00:00:00Z",
        "days_away": "20",
        "skipped": None,
        "failed": None,
        "problem": None,
        "verification": "verified",
        "cited_uri": HELD,
        "cited_in": "line 3",
        "cleanings": None,
        "cited_datetime": "2012-01-21T00:00:00Z",
    }
    assert table.select("archived", pl.col("memento_datetime").str.head(4), "problem").rows()[1:] == [
        ("no", None, None),
        ("yes", "2020", None),
        ("unknown", None, "not a valid URI"),
        ("yes", "2018", None),
        ("yes", "2020", "the date cannot be read, so the latest memento is given"),
        ("unknown", None, "the row has no URI"),
    ]
    assert sorted(a.timemap_requests) == [ABSENT, HELD]
    assert workspace.query("select count(*), count_if(is_held) from outcomes").row(0) == (4, 2)


def test_a_workbook_becomes_parquet_with_typed_answers(run_lookup, archives, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["url", None, "year", None], [HELD, "a note", 2011]):
        workbook.active.append(row)
    workbook.save(tmp_path / "in.xlsx")
    files = ("--input", tmp_path / "in.xlsx", "--output", tmp_path / "out.parquet")
    run_lookup([archives.add("a", {HELD: YEARS})], *files, "--datetime-column", "year")
    row = pl.read_parquet(tmp_path / "out.parquet").row(0, named=True)
    assert list(row)[:4] == ["url", "column", "year", "archived"]
    assert (row["memento_datetime"].year, row["days_away"]) == (2011, 0)


def test_a_second_run_asks_only_for_the_unknown_rows_though_the_cache_is_gone(
    run_batch, archives, workspace, tmp_path, reports
):
    async def handle(request):
        return web.Response(status=500) if request.raw_path.endswith("/1") else None

    ia = archives.add("ia", {URIS[0]: YEARS}, handler=handle)
    first, table = run_batch([ia], "\n".join(URIS[:3]))
    assert first.exit_code == 1 and reports[0].remedies == [Rerun()]
    assert table.select("archived", "failed", "problem").rows() == [
        ("yes", None, None),
        ("unknown", "ia", "ia: error_status"),
        ("no", None, None),
    ]
    ia.handler = None
    clear_cache(workspace)
    second, table = run_batch([ia], "\n".join(URIS[:3]))
    assert (second.exit_code, table["archived"].to_list()) == (0, ["yes", "no", "no"])
    assert ia.timemap_requests[3:] == [URIS[1]] and not (tmp_path / "out.csv.progress").exists()


@pytest.mark.slow
def test_a_killed_run_is_resumed_without_asking_twice(run_batch, archives, workspace, tmp_path, reports):
    answered = []

    async def stall_after_twenty(request):
        if not request.path.startswith("/timemap/"):
            return
        if len(answered) >= 20:
            await asyncio.sleep(600)
        answered.append(request.raw_path.removeprefix("/timemap/"))

    archive = archives.add(
        "a", dict.fromkeys(URIS[::2], YEARS), handler=stall_after_twenty, rate=10_000, concurrency=64
    )
    (tmp_path / "in.csv").write_text("\n".join(URIS))
    files = ["--archives", write_archive_list(tmp_path / "archives.json", [archive]), "--input", "in.csv"]
    command = [COMMAND, "lookup", "--workspace", workspace.root, *files, "--output", "out.csv"]
    journal = tmp_path / "out.csv.progress"
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: process.poll() or (journal.exists() and journal.read_text().count("finding") == 20))
        process.kill()
    assert process.returncode == -9 and not (tmp_path / "out.csv").exists()
    journal.write_text(journal.read_text() + '{"finding": ["http://exam')
    archive.handler = None
    clear_cache(workspace)
    _, table = run_batch([archive], "\n".join(URIS))
    assert reports[0].parameters["resumed_uri_count"] == 20 and table["archived"].to_list() == ["yes", "no"] * 30
    assert [archive.timemap_requests.count(uri_r) for uri_r in answered] == [1] * 20
    assert workspace.query("select count(*) from lookups").item() == len(URIS)


def test_correcting_an_address_in_the_list_invalidates_every_miss(run_batch, archives, reports):
    async def refuse(request):
        return web.Response(status=451) if request.raw_path.endswith("absent") else None

    archive = archives.add("a", {HELD: YEARS}, handler=refuse)
    mistyped = archive.entry | {"timemap": f"{archive.origin}/tiemap/"}
    _, table = run_batch([mistyped], f"{HELD}\n{ABSENT}")
    assert table["archived"].to_list() == ["no", "unknown"] and reports[0].parameters["refused_count"] == 1
    assert run_batch([archive], f"{HELD}\n{ABSENT}")[1]["archived"].to_list() == ["yes", "unknown"]


def test_an_archive_that_is_caught_denying_everything_has_its_misses_invalidated(
    run_batch, archives, workspace, monkeypatch
):
    monkeypatch.setattr(batch_workers, "TICK_SECONDS", 0.01)

    async def start_denying(request):
        if len(archive.targets) == 1:
            return None
        if len(archive.targets) == 5:  # An hour passes without a hit.
            with connect_state_database(workspace) as connection:
                connection.execute("update trust set trusted_until = trusted_until - 3600, checked_at = 0")
        return web.Response(status=404)

    archive = archives.add("a", {HELD: YEARS}, handler=start_denying, known_uri=HELD, concurrency=1)
    result, table = run_batch([archive], "\n".join(URIS[:4]))
    assert result.exit_code == 1 and set(table["problem"]) == {"a: denies_known_uris"}


def test_timegates_give_the_nearest_memento_where_no_timemap_can_be_had(run_batch, archives):
    async def stall_on_timemaps(request):
        await asyncio.sleep(600 * request.path.startswith("/timemap/"))

    slow = archives.add("slow", {HELD: YEARS}, handler=stall_on_timemaps, timeout_seconds=1)
    gate = archives.add("gate", {ABSENT: YEARS}, timemap=None)
    _, table = run_batch([slow, gate], f"url,date\n{HELD},2014-01-03\n{ABSENT},2014-01-04", "--datetime-column", "date")
    assert table.select("archives", "days_away", "failed").rows() == [("slow", "2", None), ("gate", "3", None)]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (f"thesis,{HELD},2020", [], {"first_line[:80]": f"thesis,{HELD},2020"}),
        ("nothing here", [], {"file": Path("in.csv")}),
        (f"url,day\n{HELD},2020", ["--datetime-column", "date"], {"option": "datetime_column", "column_name": "date"}),
        (f"url,date\n{HELD},01/02/2020", ["--datetime-column", "date"], {"value": "01/02/2020", "line": 2}),
        (HELD, ["--budget", 2], {"remedy": RunOperation(Operation.TRAIN_ROUTER)}),
        (HELD, ["--budget", 0], {"option": "budget", "budget": 0}),
        (HELD, ["--budget", 2, "--ask-everyone"], {"option": "ask_everyone"}),
        (HELD, [HELD], {"option": "output"}),
        (HELD, ["--output", "in.csv"], {"output": Path("in.csv")}),
        ("\n".join(URIS[:6]), [], {"MAX_ROWS": 5}),
    ],
)
def test_a_mistake_stops_the_job_before_any_request(
    run_lookup, archives, tmp_path, monkeypatch, text, options, expected
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rows, "MAX_ROWS", 5)
    (tmp_path / "in.csv").write_text(text)
    result = run_lookup([archive := archives.add("a")], "--input", "in.csv", "--output", "out.csv", *options)
    assert_message(get_error(result).message, **expected)
    assert not archive.targets and not list(tmp_path.glob("out.*"))


def test_a_table_without_a_header_logs_a_warning(run_batch, archives, caplog, tmp_path):
    run_batch([archives.add("a")], f"{HELD},2020\n{ABSENT},2021")
    assert_message(get_logged_message(caplog), **{"member.source": str(tmp_path / "in.csv")})


def test_two_runs_cannot_write_one_output(tmp_path):
    def open_another():
        with open_journal(tmp_path / "out.csv"):
            pass

    with open_journal(tmp_path / "out.csv"), raises_error(InputError, output=tmp_path / "out.csv"):
        asyncio.run(asyncio.to_thread(open_another))
