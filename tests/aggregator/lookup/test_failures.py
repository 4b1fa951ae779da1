import asyncio
import gzip
import time

import pytest
from aiohttp import web

from archivesift.aggregator.refresh import refresh_aggregator
from tests.aggregator.servers import wait_until
from tests.builders.archives import LINK_FORMAT, make_delay_handler, make_status_handler

pytestmark = pytest.mark.slow

URI, HELD = "http://example.test/", "http://example.test/held"
ONE = ["20200101000000"]


async def close_connection(request):
    request.transport.close()
    return web.Response()


async def send_invalid_http(request):
    request.transport.write(b"\x00\xffrubbish\r\n\r\n")
    return await close_connection(request)


async def stream_slowly(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b" ")
        await asyncio.sleep(0.05)


def test_an_archive_that_fails_is_unknown_and_never_cached_as_a_miss(serve, archives, workspace):
    handlers = {
        "error_status": make_status_handler(500),
        "too_many_requests": make_status_handler(429, Retry_After="0"),
        "refused_uri": make_status_handler(400),
        "not_a_timemap": make_status_handler(200, b"<html>Temporarily offline</html>"),
        "wrong_collection": make_status_handler(
            404, b"<p>Collection not found: <b>x</b></p>", Content_Type="text/html"
        ),
        "redirect_loop": make_status_handler(302, Location="/again"),
        "too_large": make_status_handler(200, gzip.compress(b" " * 5_000_000), Content_Encoding="gzip"),
        "unreachable": close_connection,
        "unreachable-2": send_invalid_http,
        "not_a_timemap-2": make_status_handler(200, bytes(range(256))),
        "not_a_timemap-3": make_status_handler(200),
    }
    broken = [archives.add(reason, handler=handler) for reason, handler in handlers.items()]
    aggregator = serve(archives.add("healthy", {HELD: ONE}), *broken, max_response_mb=1)
    miss, hit = aggregator.get_timemap(URI), aggregator.get_timemap(HELD)
    assert (miss.status, hit.status) == (502, 200)
    assert miss.get_archive_ids("Failed") == hit.get_archive_ids("Failed") == list(handlers)
    for archive in broken:
        archive.handler, archive.holdings = None, {URI: ONE}
    retry = aggregator.get_timemap(URI)
    assert (retry.get_archive_ids("Cached"), retry.headers["X-Memento-Count"]) == (["healthy"], str(len(broken)))
    aggregator.stop()
    errors = workspace.query("select distinct archive_id, reason from lookups where outcome = 'error'")
    assert dict(errors.iter_rows()) == {name: name.partition("-")[0] for name in handlers}
    assert workspace.query("select archive_id from outcomes where uri_r = $uri", uri=HELD).rows() == [("healthy",)]


@pytest.mark.parametrize("handler", [make_delay_handler(600), stream_slowly], ids=["stalls", "drips"])
def test_the_deadline_gives_504(serve, archives, handler):
    response = serve(archives.add("slow", handler=handler), deadline_seconds=0.3).get_timemap(URI)
    assert (response.status, response.get_archive_ids("Failed")) == (504, ["slow"])


def test_the_ways_in_which_archives_say_that_they_hold_nothing(serve, archives):
    handlers = [
        make_status_handler(404),
        make_status_handler(404, b"<html>Not in archive</html>", Content_Type="text/html"),
        make_status_handler(200, Content_Type=LINK_FORMAT),
        make_status_handler(200, f'<{URI}>; rel="original"'.encode()),
    ]
    response = serve(*(archives.add(f"a{n}", handler=handler) for n, handler in enumerate(handlers))).get_timemap(URI)
    assert (response.status, response.headers["X-Memento-Count"]) == (404, "0")


def test_an_expired_hit_is_the_fallback_for_an_archive_that_fails(serve, archives):
    archive = archives.add("a", {HELD: ONE})
    aggregator = serve(archive, hit_hours=0)
    aggregator.get_timemap(HELD)
    archive.handler = make_status_handler(500)
    response = aggregator.get_timemap(HELD)
    assert (response.status, response.get_archive_ids("Failed")) == (200, ["a"])
    assert aggregator.get_timemap(HELD, Cache_Control="no-cache").status == 502


def test_misses_are_unknown_while_an_archive_denies_what_it_holds(serve, archives, workspace):
    def read_known_misses():
        return workspace.query("select uri_r from outcomes where not is_held order by all")["uri_r"].to_list()

    archive = archives.add("a", {HELD: ONE})
    aggregator = serve(archive)
    assert [aggregator.get_timemap(uri).status for uri in (f"{URI}before", HELD)] == [404, 200]
    archive.handler = make_status_handler(404)
    assert aggregator.get_timemap(f"{URI}unnoticed").status == 404
    aggregator.stop()
    assert read_known_misses() == [f"{URI}before", f"{URI}unnoticed"]

    aggregator = serve(archive, check_minutes=0.001)
    wait_until(lambda: aggregator.get_health()["archives"] == {"a": "denying"})
    statuses = [aggregator.get_timemap(uri).status for uri in (f"{URI}before", f"{URI}unnoticed", f"{URI}during", HELD)]
    assert statuses == [404, 502, 502, 200]
    assert [(alert.kind, alert.subject) for alert in refresh_aggregator(workspace).alerts] == [("archive-failing", "a")]
    assert read_known_misses() == [f"{URI}before"]
    assert workspace.query("select uri_r from holdings").rows() == [(HELD,)]

    archive.handler = None
    wait_until(lambda: aggregator.get_health()["status"] == "ok")
    assert aggregator.get_timemap(f"{URI}during").status == 404
    aggregator.stop()
    assert read_known_misses() == [f"{URI}before", f"{URI}during"]


def test_a_known_uri_in_the_list_exposes_an_archive_that_never_worked(serve, archives):
    aggregator = serve(archives.add("a", known_uri=HELD))
    wait_until(lambda: aggregator.get_health()["archives"] == {"a": "denying"})
    assert aggregator.get_timemap(URI).status == 502


def test_one_withdrawn_capture_does_not_mark_an_archive_as_denying(serve, archives):
    archive = archives.add("a", {HELD: ONE, URI: ONE})
    aggregator = serve(archive)
    aggregator.get_timemap(HELD)
    aggregator.get_timemap(URI)
    del archive.holdings[URI]
    assert aggregator.get_timemap(URI, Cache_Control="no-cache").status == 404
    wait_until(lambda: archive.timemap_requests.count(HELD) == 2)  # The lost hit brought the check forward.
    time.sleep(0.1)
    assert aggregator.get_health()["archives"] == {"a": "ok"}


def test_an_archive_that_never_worked_stops_making_misses_unknown_once_it_is_backing_off(serve, archives):
    aggregator = serve(archives.add("healthy"), archives.add("dead", handler=close_connection))
    responses = [aggregator.get_timemap(f"{URI}{number}") for number in range(4)]
    assert [response.status for response in responses] == [502, 502, 404, 404]
    assert (responses[-1].get_archive_ids("Failed"), responses[-1].headers["Cache-Control"]) == (["dead"], "no-store")


@pytest.mark.parametrize(("name", "has_worked", "others"), [("ia", False, 1), ("a", True, 1), ("a", False, 0)])
def test_a_failure_of_ia_of_an_archive_that_has_worked_or_of_all_is_never_a_404(
    serve, archives, name, has_worked, others
):
    archive = archives.add(name, {HELD: ONE} if has_worked else {})
    aggregator = serve(archive, *(archives.add("healthy") for _ in range(others)))
    aggregator.get_timemap(HELD)
    archive.handler = make_status_handler(500)
    assert [aggregator.get_timemap(f"{URI}{number}").status for number in range(4)] == [502, 502, 502, 503]
