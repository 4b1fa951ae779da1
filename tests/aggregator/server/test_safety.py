import asyncio
import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from archivesift.aggregator.server import routes
from archivesift.memento.client.fetch import MAX_PAGES
from tests.aggregator.servers import wait_until
from tests.builders.archives import make_status_handler

URI = "http://example.test/"
ONE = ["20200101000000"]
DATE = "Wed, 01 Jan 2020 00:00:00 GMT"


def make_timemap_handler(uri_m):
    return make_status_handler(200, f'<{URI}>; rel="original", <{uri_m}>; rel="memento"; datetime="{DATE}"'.encode())


def restrict_to_mementos(handler):
    async def handle(request):
        return None if request.path.startswith(("/timemap/", "/timegate/")) else await handler(request)

    return handle


def test_no_redirect_page_or_proxied_memento_leads_to_an_unlisted_host(serve, archives):
    other, archive = archives.add("unlisted", {URI: ONE}), archives.add("a", {URI: ONE})
    aggregator = serve(archive, hit_hours=0)
    unlisted_url = f"{other.origin}/timemap/{URI}?page=2"

    async def link_to_other_host(request):
        return archive.build_timemap_response(URI, ONE, [unlisted_url])

    disguised = unlisted_url.replace("//", f"//{archive.origin.removeprefix('http://')}@", 1)
    for location in (unlisted_url, disguised):
        archive.handler = make_status_handler(302, Location=location)
        assert aggregator.get_timemap(URI).text.endswith("a: other_host\n")
    archive.handler = link_to_other_host
    assert aggregator.get_timemap(URI).get_archive_ids("Failed") == ["a"]
    for archive.handler in (
        make_timemap_handler(unlisted_url),
        restrict_to_mementos(make_status_handler(302, Location=unlisted_url.removeprefix("http:"))),
    ):
        assert aggregator.get(f"/memento/proxy/2020/{URI}").text.endswith("a: other_host\n")
    assert other.targets == []


def test_a_redirect_within_the_archive_is_followed(serve, archives):
    async def redirect_old_uri(request):
        return web.Response(status=301, headers={"Location": f"/timemap/{URI}"}) if "old" in request.path else None

    assert serve(archives.add("a", {URI: ONE}, handler=redirect_old_uri)).get_timemap(f"{URI}old").status == 200


def test_endless_pages_stop_at_the_limit(serve, archives):
    archive = archives.add("a")

    async def handle(request):
        return archive.build_timemap_response(URI, ONE, [f"/page{len(archive.targets)}"])

    archive.handler = handle
    response = serve(archive).get_timemap(URI)
    assert (response.status, response.get_archive_ids("Failed"), len(archive.targets)) == (200, ["a"], MAX_PAGES)


@pytest.mark.parametrize("streamed_from", [1_000, 20_000])
def test_a_long_timemap_is_complete(serve, archives, monkeypatch, streamed_from):
    monkeypatch.setattr(routes, "MIN_STREAMED_MEMENTOS", streamed_from)
    timestamps = [
        f"{year}{month:02}{day:02}000000" for year in range(2000, 2020) for month in (1, 7) for day in range(1, 29)
    ]
    aggregator = serve(archives.add("a", {URI: timestamps}))
    response, head = aggregator.get_timemap(URI), aggregator.get(f"/timemap/link/{URI}", method="HEAD")
    assert len(response.json()["mementos"]["list"]) == int(head.headers["X-Memento-Count"]) == len(timestamps)
    assert ("Content-Length" in response.headers) == (len(timestamps) < streamed_from)
    assert "/20100701000000/" in aggregator.get(f"/memento/201006/{URI}").headers["Location"]


def test_the_proxy_asks_for_the_unmodified_capture_and_drops_its_headers(serve, archives):
    page = make_status_handler(200, b"<p>Then</p>", Content_Type="text/html", Set_Cookie="a=b", Memento_Datetime=DATE)
    archive = archives.add("a", {URI: ONE}, handler=restrict_to_mementos(page))
    response = serve(archive).get(f"/memento/proxy/2020/{URI}")
    assert (response.text, archive.targets[-1]) == ("<p>Then</p>", f"/20200101000000id_/{URI}")
    assert "Set-Cookie" not in response.headers and 'rel="original"' in response.headers["Link"]


def test_the_proxy_does_not_serve_a_bot_check_as_the_memento(serve, archives):
    page = make_status_handler(200, b"<p>Are you human?</p>", Content_Type="text/html")
    response = serve(archives.add("a", {URI: ONE}, handler=restrict_to_mementos(page))).get(
        f"/memento/proxy/2020/{URI}"
    )
    assert (response.status, response.get_archive_ids("Failed")) == (502, ["a"])
    assert response.text.endswith("a: not_a_memento\n") and "Memento-Datetime" not in response.headers


def test_the_proxy_keeps_a_captured_redirect_off_the_live_web(serve, archives):
    original, archive = f"{URI}old/page", archives.add("a")
    archive.holdings = {original: ONE}
    aggregator = serve(archive)
    proxy = f"{aggregator.base_url}/memento/proxy"
    expected_locations = {
        "https://live.test/new?a=b": f"{proxy}/{ONE[0]}/https://live.test/new?a=b",
        "//live.test/new": f"{proxy}/{ONE[0]}/http://live.test/new",
        "/new": f"{proxy}/{ONE[0]}/{URI}new",
        "new": f"{proxy}/{ONE[0]}/{URI}old/new",
        "/web/20210101000000id_/http://live.test/": f"{proxy}/20210101000000/http://live.test/",
        archive.get_uri_m("20210101000000", URI): f"{proxy}/20210101000000/{URI}",
        **dict.fromkeys([original, "", "mailto:a@live.test", "javascript:alert(1)", "http://[bad/"]),
    }
    other_headers = {"Refresh": "0; url=http://live.test/", "Content-Location": "http://live.test/"}
    for location, expected in expected_locations.items():
        archive.handler = restrict_to_mementos(
            make_status_handler(301, Location=location, Memento_Datetime=DATE, **other_headers)
        )
        response = aggregator.get(f"/memento/proxy/2020/{original}")
        assert (response.status, response.headers["Location"]) == (301, expected), location
        assert not any(name in response.headers for name in other_headers)


@pytest.mark.slow
def test_a_proxied_memento_loads_nothing_from_the_live_web(serve, archives, browser_page):
    live = archives.add("live", handler=make_status_handler(200))
    body = f"""<meta http-equiv="refresh" content="0; url={live.origin}/"><link rel="stylesheet"
        href="{live.origin}/a.css"><img src="{live.origin}/a.png"><iframe src="{live.origin}/"></iframe>
        <img src="relative.png">"""
    page = make_status_handler(200, body.encode(), Content_Type="text/html", Memento_Datetime=DATE)
    archive = archives.add("a", {URI: ONE}, handler=restrict_to_mementos(page))
    browser_page.goto(f"{serve(archive).base_url}/memento/proxy/2020/{URI}", wait_until="networkidle")
    assert live.targets == [] and f"{URI}relative.png" in archive.timegate_requests


def test_a_proxied_memento_runs_no_script(serve, archives, browser_page):
    body = b"<p>quiet</p><script>document.body.innerText = 'ran'</script>"
    archive = archives.add(
        "a",
        {URI: ONE},
        handler=restrict_to_mementos(make_status_handler(200, body, Content_Type="text/html", Memento_Datetime=DATE)),
    )
    browser_page.goto(archive.get_uri_m(ONE[0], URI))
    assert browser_page.inner_text("body") == "ran"
    browser_page.goto(f"{serve(archive).base_url}/memento/proxy/2020/{URI}")
    assert browser_page.inner_text("body") == "quiet"


def test_text_from_clients_and_archives_stays_text(serve, archives):
    uri_m = 'http://archive.test/20200101000000/"><script>x</script>\r\nSet-Cookie: é=1'
    timemap = {"original_uri": URI, "mementos": {"list": [{"datetime": "2020-01-01T00:00:00Z", "uri": uri_m}]}}
    archive = archives.add("a", name="<b>A</b>", handler=make_status_handler(200, json.dumps(timemap).encode()))
    aggregator = serve(archive)
    redirect = aggregator.get(f'/timegate/{URI}<i>"')
    assert redirect.status == 302 and "Set-Cookie" not in redirect.headers
    assert redirect.headers["Location"].endswith("%0D%0ASet-Cookie:%20%C3%A9=1")
    assert aggregator.get_timemap(f'{URI}"\\').json()["original_uri"] == f'{URI}"\\'
    pages = [redirect.text, aggregator.get(f'/?uri={URI}"><i>').text, aggregator.get("/?uri=<i>").text]
    assert not any(tag in page for page in pages for tag in ("<script", "<i>", "<b>"))


@pytest.mark.parametrize("uri_m", ["javascript:alert(1)", "data:text/html,x"])
def test_clients_are_sent_only_to_web_addresses(serve, archives, uri_m):
    assert serve(archives.add("a", handler=make_timemap_handler(uri_m))).get(f"/timegate/{URI}").status == 502


def test_an_email_address_or_a_non_web_uri_is_invalid(serve, archives):
    aggregator = serve(archive := archives.add("a"))
    for text in ("mailto:a@b.test", "MAILTO:a@b.test?subject=x", "a@b.test", "sip:a@b.test", "tel:112", "javascript:"):
        assert (aggregator.get_timemap(text).status, aggregator.get(f"/?uri={text}").status) == (400, 400), text
    assert archive.targets == []


def test_the_home_page_distinguishes_a_refusal_from_a_server_error(serve, archives):
    aggregator = serve(*(archives.add(f"a{status}", handler=make_status_handler(status)) for status in (403, 500)))
    page = aggregator.get(f"/?uri={URI}").text
    assert "access denied (HTTP 403)" in page and "error status (HTTP 500)" in page


def test_a_streamed_timemap_ends_with_the_connection_in_http_1_0(serve, archives, monkeypatch):
    monkeypatch.setattr(routes, "MIN_STREAMED_MEMENTOS", 1)
    monkeypatch.setattr("archivesift.aggregator.server.serve.KEEPALIVE_SECONDS", 3600)
    with socket.create_connection(("127.0.0.1", serve(archives.add("a", {URI: ONE})).port), timeout=30) as connection:
        connection.sendall(f"GET /timemap/link/{URI} HTTP/1.0\r\nHost: x\r\nConnection: keep-alive\r\n\r\n".encode())
        with connection.makefile("rb") as stream:
            assert DATE.encode() in stream.read()


def test_an_error_in_a_streamed_timemap_is_logged_and_truncates_the_response(serve, archives, monkeypatch, caplog):
    def write_failing_timemap(*arguments):
        yield b"first chunk"
        raise MemoryError

    monkeypatch.setattr(routes, "MIN_STREAMED_MEMENTOS", 1)
    monkeypatch.setattr(routes, "write_timemap", write_failing_timemap)
    with pytest.raises(http.client.IncompleteRead):
        serve(archives.add("a", {URI: ONE})).get_timemap(URI)
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [MemoryError]


@pytest.mark.slow
def test_a_stopping_server_waits_for_a_stalled_request_only_once(serve, archives, monkeypatch):
    monkeypatch.setattr("archivesift.aggregator.server.serve.SHUTDOWN_TIMEOUT_SECONDS", timeout_seconds := 2)
    monkeypatch.setattr("archivesift.aggregator.server.periodic.SHUTDOWN_TIMEOUT_SECONDS", 0)
    aggregator = serve(archive := archives.add("a", handler=lambda request: asyncio.sleep(2.5 * timeout_seconds)))
    with socket.create_connection(("127.0.0.1", aggregator.port)) as connection, ThreadPoolExecutor(1) as pool:
        connection.sendall(f"GET /timemap/link/{URI} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        wait_until(lambda: archive.targets)
        started_at = time.monotonic()
        pool.submit(aggregator.stop)
        assert connection.recv(1) == b"" and time.monotonic() - started_at < 2 * timeout_seconds
