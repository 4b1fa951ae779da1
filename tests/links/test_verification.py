"""A file lookup gives only captures that show the cited page."""

import io
import json
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from archivesift.links.verification import rules
from archivesift.links.verification.pages import parse_page
from archivesift.links.verification.selection import list_probe_positions
from archivesift.memento.client.capture_statuses import parse_capture_statuses
from archivesift.memento.client.replay import MAX_REPLAY_BYTES
from tests.aggregator.server.test_pywb import WAYBACK, run_pywb
from tests.builders.archives import make_status_handler
from tests.links.captures import (
    ARTICLE,
    BAD_CAPTURES,
    ERROR,
    HOME,
    Capture,
    add_replay_archive,
    build_page,
    build_redirect,
    build_text,
)

SITE = "http://example.test/"
PAGE = f"{SITE}page"
PDF = Capture("%PDF-1.4", content_type="application/pdf")
DATED = ("--datetime-column", "date")


def list_copies(table):
    return [(row["archived"], row["verification"], (row["memento_datetime"] or "")[:4]) for row in table.to_dicts()]


def list_replays(archive):
    return [target for target in archive.targets if "id_/" in target]


def build_planted_captures():
    """Return each kind of bad capture alone and after a good one, and the expected copy of each URI."""
    captures, expected = {SITE: {2015: HOME}, f"{SITE}new": {2019: ARTICLE}}, {}
    for name, (capture, verdict) in BAD_CAPTURES.items():
        captures[f"{SITE}bad/{name}"] = {2020: capture}
        captures[f"{SITE}mixed/{name}"] = {2015: PDF if name.endswith(".pdf") else ARTICLE, 2020: capture}
        expected |= {f"{SITE}bad/{name}": ("no", verdict, ""), f"{SITE}mixed/{name}": ("yes", "verified", "2015")}
    captures[f"{SITE}moved"] = {2020: build_redirect("/new")}
    captures[f"{SITE}shrunk"] = {2015: ARTICLE, 2020: build_page("Villa", "<p>Síða fannst ekki")}
    expected |= {f"{SITE}moved": ("yes", "verified", "2019"), f"{SITE}shrunk": ("yes", "verified", "2015")}
    return captures, expected | {SITE: ("yes", "verified", "2015")}


def test_each_kind_of_bad_capture_is_rejected_in_favour_of_a_good_one(run_batch, archives):
    captures, expected = build_planted_captures()
    result, table = run_batch([add_replay_archive(archives, "a", captures)], "\n".join(expected))
    assert dict(zip(expected, list_copies(table), strict=True)) == expected
    assert result.exit_code == 0 and table.filter(archived="no")["uri_m"].is_null().all()


@pytest.mark.slow
@pytest.mark.skipif(not WAYBACK, reason="needs pywb: install .ci/pywb.txt in .tools/pywb")
def test_planted_captures_in_a_real_pywb(run_batch, tmp_path):
    captures, expected = build_planted_captures()
    for directory in ("archive", "indexes"):
        (tmp_path / "collections/web" / directory).mkdir(parents=True)
    with (tmp_path / "collections/web/archive/captures.warc.gz").open("wb") as file:
        writer = WARCWriter(file)
        for uri_r, by_year in captures.items():
            for year, capture in by_year.items():
                headers = StatusAndHeaders(f"{capture.status} X", list(capture.headers.items()), protocol="HTTP/1.1")
                fields = {"WARC-Date": f"{year}-01-01T00:00:00Z"}
                payload = io.BytesIO(capture.body.encode())
                writer.write_record(
                    writer.create_warc_record(
                        uri_r, "response", payload, http_headers=headers, warc_headers_dict=fields
                    )
                )
    manager = Path(WAYBACK).with_name("wb-manager")
    subprocess.run([manager, "reindex", "web"], cwd=tmp_path, check=True, capture_output=True)
    with run_pywb(tmp_path) as origin:
        entries = [
            {"id": "timemaps", "timemap": f"{origin}/web/timemap/link/"},
            {"id": "index", "cdx": f"{origin}/web/cdx", "replay": f"{origin}/web/"},
        ]
        for entry in entries:
            _, table = run_batch([entry], "\n".join(expected))
            assert dict(zip(expected, list_copies(table), strict=True)) == expected


@pytest.mark.parametrize(
    "capture",
    [
        build_page("404 Not Found", "<h1>Page not found</h1>This domain is for sale, they say." + build_text("rot")),
        build_page("Why 404 pages matter", "<p>A short note."),
        build_page("Tides", "<aside><input type=password></aside><p>High water is at noon."),
        build_page("Tides", "<form><input type=password></form>" + build_text("tide", 60)),
        build_page("Contact", "<p>Write to us.<div class=g-recaptcha></div>"),
    ],
)
def test_a_real_page_that_resembles_a_bad_one_is_accepted(capture):
    assert rules.check_page(parse_page(capture.content_type, capture.body.encode()), PAGE) is None


@pytest.mark.parametrize(
    ("cited", "target", "expected"),
    [
        ("example.test/a", "https://www.example.test/a/", None),
        ("example.test/a", "example.test/2020/a.html", None),
        ("example.test/index.html", "other.test/en/", None),
        ("example.test/library/", "library.example.test/", None),
        ("example.test/a", "example.test/?p=12", None),
        ("example.test/a", "other.test/en/", "home_page"),
        ("example.test/?p=12", "example.test/", "home_page"),
        ("example.test/a", "example.test/errors/404.html", "not_found_page"),
        ("example.test/a", "example.test/wp-login.php?to=a", "login_wall"),
    ],
)
def test_a_redirect_is_judged_by_its_target(cited, target, expected):
    assert rules.check_redirect(f"http://{cited}", target) == expected


def test_the_last_good_capture_up_to_the_cited_day_is_preferred_in_any_archive(run_batch, archives):
    a = add_replay_archive(archives, "a", {PAGE: {2010: PDF, 2014: ERROR, 2016: PDF}})
    b = add_replay_archive(archives, "b", {PAGE: {2009: PDF, 2012: PDF}})
    text = f"url,date\n{PAGE},2015-12-30\n{PAGE},2016-01-01\n{PAGE},2001-01-01"
    assert [year for *_, year in list_copies(run_batch([a, b], text, *DATED)[1])] == ["2012", "2016", "2009"]
    assert len(set(list_replays(a))) == len(list_replays(a))
    _, table = run_batch([a, b], text, *DATED, "--max-days", 2)
    assert list_copies(table) == [("yes", "verified", "2016")] * 2 + [("no", "too_far", "")]


def test_a_long_run_of_bad_captures_is_searched_with_few_requests(run_batch, archives):
    archive = add_replay_archive(archives, "a", {PAGE: {y: PDF if y <= 2002 else ERROR for y in range(1997, 2026)}})
    assert list_copies(run_batch([archive], PAGE)[1]) == [("yes", "verified", "2002")]
    assert len(list_replays(archive)) <= 12
    assert list_probe_positions(40_000) == [0, 1, 2, 3, 39, 399, 3999, 39_999]


def test_no_verify_replays_nothing_and_a_later_run_does_not_reuse_its_results(run_batch, archives):
    archive = add_replay_archive(archives, "a", {PAGE: {2015: PDF, 2020: ERROR}})
    fake_archives = [archive, archives.add("down", handler=make_status_handler(451))]
    _, table = run_batch(fake_archives, f"{PAGE}\n{SITE}absent", "--no-verify")
    assert list_copies(table)[0] == ("yes", "not_verified", "2020") and not list_replays(archive)
    assert list_copies(run_batch(fake_archives, PAGE)[1]) == [("yes", "verified", "2015")]


@pytest.mark.parametrize("status", [200, 403, 404, 503])
def test_a_capture_that_the_archive_does_not_replay_is_unknown_until_it_does(run_batch, archives, status):
    async def fail_replay(request):
        return None if request.path.startswith("/timemap/") else web.Response(status=status, text="Are you a robot?")

    archive = archives.add("a", {PAGE: ["20200101000000"]}, handler=fail_replay)
    result, table = run_batch([archive], PAGE)
    assert (result.exit_code, list_copies(table), table["failed"].item()) == (
        1,
        [("unknown", "archive_failed", "")],
        "a",
    )
    archive.handler = None
    assert list_copies(run_batch([archive], PAGE)[1]) == [("yes", "verified", "2020")]


def test_no_redirect_is_followed_to_the_live_web(run_batch, archives):
    live_site = archives.add("live")
    archived_redirect = add_replay_archive(archives, "a", {PAGE: {2020: build_redirect(f"{live_site.origin}/page")}})

    async def redirect_replay(request):
        return web.Response(status=302, headers={"Location": live_site.origin}) if "id_/" in request.path else None

    leaking = archives.add("b", {f"{SITE}other": ["20200101000000"]}, handler=redirect_replay)
    _, table = run_batch([archived_redirect, leaking], f"{PAGE}\n{SITE}other")
    assert table["verification"].to_list() == ["broken_redirect", "archive_failed"] and not live_site.targets


def test_only_the_start_of_a_large_capture_is_read(run_batch, archives):
    archive = add_replay_archive(archives, "a", {PAGE: {2020: PDF._replace(body="%PDF-" + "x" * 8 * MAX_REPLAY_BYTES)}})
    assert list_copies(run_batch([archive], PAGE, "--max-response-mb", 1)[1]) == [("yes", "verified", "2020")]


def test_cdx_statuses_select_a_capture_and_the_timemap_keeps_all(run_batch, run_lookup, archives):
    index = (Path(__file__).parents[1] / "cases/lookups/error_captures.cdx").read_bytes()

    async def serve_index(request):
        return web.Response(body=index) if request.path == "/cdx" else None

    archive = archives.add("a", handler=serve_index)
    entry = {"id": "a", "cdx": f"{archive.origin}/cdx", "replay": f"{archive.origin}/"}
    assert list_copies(run_batch([entry], f"{SITE}gone.pdf")[1]) == [("yes", "verified", "2015")]
    assert len(json.loads(run_lookup([entry], f"{SITE}gone.pdf", "--format", "json").stdout)["mementos"]["list"]) == 3


@pytest.mark.parametrize(
    "text",
    [
        "k 2020 http://a.test/ text/html 404 D 1\nk 2021 http://a.test/ warc/revisit - D 1\n\nresume",
        'k 2020 {"mime": "text/html", "status": "404"}',
        '{"timestamp": "2020", "mime": "text/html", "status": 404}\n{"timest',
        '[["timestamp", "mimetype", "statuscode"], ["2020", "text/html", "404"], [], ["resume"]]',
    ],
)
def test_statuses_are_read_from_each_cdx_format(text):
    assert parse_capture_statuses(text) == {"2020": (404, "text/html")}
