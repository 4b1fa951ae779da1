import json
import re
import socket
from pathlib import Path
from urllib.parse import quote

import pytest
from aiohttp import web

from archivesift.memento.timemaps import parse_timemap
from tests.builders.archives import LINK_FORMAT, make_status_handler

URI = "http://example.test/"
JUNE_2018 = "Fri, 01 Jun 2018 00:00:00 GMT"
CASES = Path(__file__).parents[2] / "cases/timemaps"


@pytest.fixture
def two_archives(archives):
    first = archives.add("a", {URI: ["20210102030405", "20150301100000", "20150301100000"]})
    return first, archives.add("b", {URI: ["20180615123000", "20190101000000", "20160101000000"]})


def get_uri_ms(response):
    return [memento["uri"] for memento in response.json()["mementos"]["list"]]


def test_timemaps_are_merged_sorted_and_without_duplicates_in_every_format(serve, two_archives):
    aggregator = serve(*two_archives)
    media_types = {"link": LINK_FORMAT, "json": "application/json", "cdxj": "application/cdxj+ors"}
    for name, media_type in media_types.items():
        response = aggregator.get(f"/timemap/{name}/{URI}")
        years = [memento.datetime.year for memento in parse_timemap(response.body).mementos]
        assert years == [2015, 2016, 2018, 2019, 2021]
        assert (response.headers["Content-Type"], response.headers["X-Memento-Count"]) == (media_type, "5")
    head = aggregator.get(f"/timemap/LINK/{URI}", method="HEAD")
    assert (head.status, head.headers["X-Memento-Count"], head.body) == (200, "5", b"")


def test_the_timegate_redirects_to_the_closest_memento_and_links_its_neighbours(serve, two_archives):
    aggregator, (a, b) = serve(*two_archives), two_archives
    response = aggregator.get(f"/timegate/{URI}", Accept_Datetime=JUNE_2018)
    assert (response.status, response.headers["Location"]) == (302, b.get_uri_m("20180615123000", URI))
    assert response.headers["Vary"] == "accept-datetime, Prefer" and "Memento-Datetime" not in response.headers
    relations = re.findall(r'rel="([^"]+)"', response.headers["Link"])
    assert relations[:6] == ["original", "first memento", "prev memento", "memento", "next memento", "last memento"]
    assert aggregator.get(f"/timegate/{URI}").headers["Location"] == a.get_uri_m("20210102030405", URI)


def test_a_short_datetime_is_the_start_of_its_period(serve, two_archives):
    aggregator, b = serve(*two_archives), two_archives[1]
    assert aggregator.get(f"/memento/2016/{URI}").headers["Location"] == b.get_uri_m("20160101000000", URI)
    for start in ("memento", "api"):
        described = aggregator.get(f"/{start}/json/201812/example.test/").json()
        assert described["mementos"]["closest"]["datetime"] == "2019-01-01T00:00:00Z"
        assert set(described["mementos"]) == {"first", "prev", "closest", "next", "last"}


@pytest.mark.realdata
def test_answers_match_those_recorded_from_memgator(serve, archives, shared):
    def read_recording(name):
        request, remainder = (shared / "formats/memgator" / f"{name}.http").read_text().split("\n", 1)
        head, body = remainder.split("\n\n", 1)
        status, *lines = head.split("\n")
        _, _, target, sent = request.split(" ", 3)
        return (target, json.loads(sent or "{}"), int(status.split()[1]), dict(x.split(": ", 1) for x in lines), body)

    timemap = read_recording("timemap_link")[-1]
    closest_only = "\n".join(line for line in timemap.split("\n") if "/2015" not in line and "/2021" not in line)
    archive = archives.add("pywb")
    aggregator = serve(archive, hit_hours=0, miss_hours=0)
    for path in (shared / "formats/memgator").glob("*.http"):
        if "semicolon" in path.name:  # There MemGator cuts the URI-M short.
            continue
        target, sent, status, headers, body = read_recording(path.stem)
        # For a TimeGate, MemGator saw only the memento that the archive's own TimeGate named.
        timemap_text = timemap if "timemap" in target else closest_only
        archive.handler = (
            make_status_handler(404) if "absent" in target else make_status_handler(200, timemap_text.encode())
        )
        host = re.search(r"127.0.0.1:910[34]", body + str(headers))
        response = aggregator.get(target, Host=host[0] if host else "localhost", **sent)
        assert (response.status, response.text) == (status, body), path.name
        for name in headers.keys() - {"Date", "Server"}:
            assert response.headers[name].startswith(headers[name]), (path.name, name)


def test_malformed_requests_are_refused_without_asking_anyone(serve, two_archives):
    aggregator = serve(*two_archives)
    expected_errors = {
        f"/timemap/xml/{URI}": "Malformed request",
        "/timemap/link/": "Malformed request",
        f"/memento/201813/{URI}": "Malformed datetime",
        f"/memento/json/20181/{URI}": "Malformed datetime",
        f"/memento/yesterday/{URI}": "Malformed request",
        "/timegate/http://example.test:99999/": "Malformed URI-R",
        "/timegate/http://a..test/": "Malformed URI-R",
        "/timegate/file:///notes.txt": "Malformed URI-R",
    }
    for target, expected in expected_errors.items():
        response = aggregator.get(target)
        assert (response.status, response.text.partition(":")[0]) == (400, expected), target
    assert aggregator.get(f"/timegate/{URI}", Accept_Datetime="yesterday").status == 400
    assert aggregator.get(f"/timegate/{URI}", Host='x>; rel="y').status == 400
    assert aggregator.get(f"/timegate/{URI}{'x' * 8192}").status == 414
    assert aggregator.get(f"/timegate/{URI}", method="POST").status == 405
    assert aggregator.get("/elsewhere").status == 404
    assert two_archives[0].targets == []


def test_accept_datetime_must_be_an_rfc_1123_date_in_gmt(serve, two_archives):
    """RFC 7089, section 4.5.3."""
    aggregator = serve(*two_archives)
    invalid_dates = ["Fri, 01 Jun 2018 00:00:00 CEST", "1 Jun 18 00:00", "Sat, 31 Jun 2018 00:00:00 GMT", "2018"]
    for header in invalid_dates:
        assert aggregator.get(f"/timegate/{URI}", Accept_Datetime=header).status == 400, header
    nearest = {"Mon, 01 Jan 1900 00:00:00 GMT": "/2015", "Fri, 31 Dec 9999 23:59:59 GMT": "/2021"}
    for header, year in nearest.items():
        assert year in aggregator.get(f"/timegate/{URI}", Accept_Datetime=header).headers["Location"]


def test_the_uri_reaches_the_archive_as_typed(serve, archives):
    archive = archives.add("a")
    aggregator = serve(archive)
    unchanged = [
        *(f"http://q.test/{path}" for path in ("a%2Fb?x=1%262", "a%23b", "100%25.pdf", "a/../b//./c", "%7e%0Ax")),
        *("http://q.test/a,b;c=d?e=[1]|{2}+", "HTTPS://WWW3288.com", "http://b%C3%BCcher.test/", "http://192.0.2.1/"),
        "http://q.test/" + "x" * 8000,
    ]
    changed = {
        "q.test/bare": "http://q.test/bare",
        "https:/q.test/merged": "https://q.test/merged",
        quote("http://q.test/a%20b?c=d", safe=""): "http://q.test/a%20b?c=d",
    }
    assert {aggregator.get_timemap(uri).status for uri in [*unchanged, *changed]} == {404}
    assert archive.timemap_requests == [*unchanged, *changed.values()]


def test_unescaped_letters_are_taken_as_curl_sends_them(serve, archives):
    archive = archives.add("a")
    with socket.create_connection(("127.0.0.1", serve(archive).port)) as connection:
        connection.sendall("GET /timemap/link/http://bücher.test/?q=é HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 404"
    assert archive.timemap_requests == ["http://b%C3%BCcher.test/?q=%C3%A9"]


def test_irregular_timemaps_give_their_mementos_intact(serve, archives):
    async def handle(request):
        return web.Response(body=(CASES / f"{request.path.rpartition('/')[2]}.link").read_bytes())

    aggregator = serve(archives.add("a", handler=handle))
    counts = {"comma": 1, "semicolon": 1, "backslash": 1, "quote": 3, "firstlast": 1, "dup": 1, "future": 2}
    for case, count in (counts | {"baddate": 1}).items():
        uri_r = f"http://alias.test/{case}"  # At q.test, a memento with a query would be a fuzzy match.
        uri_ms = get_uri_ms(aggregator.get_timemap(uri_r))
        assert len(uri_ms) == count and all(f"<{uri_m}>" in (CASES / f"{case}.link").read_text() for uri_m in uri_ms)
        for name in ("link", "cdxj"):
            written = parse_timemap(aggregator.get(f"/timemap/{name}/{uri_r}").body)
            assert [memento.uri_m for memento in written.mementos] == uri_ms
    assert aggregator.get_timemap("http://q.test/html200").status == 502


def test_pages_and_indexes_are_followed_once_each(serve, archives):
    archive = archives.add("a")

    async def handle(request):
        pages = {"/two": (["20020101000000"], ["/one", "/three"]), "/one": (["20010101000000"], ["/two"])}
        pages["/three"] = (["20030101000000"], [f"{archive.origin}/timemap/{URI}"])
        return archive.build_timemap_response(URI, *pages.get(request.path, ([], ["/one", "/two"])))

    archive.handler = handle
    response = serve(archive).get_timemap(URI)
    assert (len(get_uri_ms(response)), response.get_archive_ids("Failed"), len(archive.targets)) == (3, [], 4)


def test_a_page_that_fails_leaves_a_partial_answer_that_is_not_cached(serve, archives):
    archive = archives.add("a")

    async def handle(request):
        return (
            web.Response(status=500)
            if request.path == "/two"
            else archive.build_timemap_response(URI, ["20010101000000"], ["/two"])
        )

    archive.handler = handle
    aggregator = serve(archive)
    for response in (aggregator.get_timemap(URI), aggregator.get_timemap(URI)):
        assert (response.status, response.get_archive_ids("Asked"), response.get_archive_ids("Failed")) == (
            200,
            ["a"],
            ["a"],
        )


def test_a_capture_of_an_error_page_is_a_memento(serve, archives):
    archive = archives.add("a", handler=make_status_handler(503, b"Down in 2018", Memento_Datetime=JUNE_2018))
    aggregator = serve(archive)
    assert aggregator.get_timemap(URI).json()["mementos"]["first"]["datetime"] == "2018-06-01T00:00:00Z"
    proxied = aggregator.get(f"/memento/proxy/2018/{URI}")
    assert (proxied.status, proxied.text, proxied.headers["Memento-Datetime"]) == (503, "Down in 2018", JUNE_2018)
    assert proxied.get_archive_ids("Failed") == []


def test_links_use_the_base_url_and_routes_answer_with_or_without_its_prefix(serve, two_archives):
    aggregator = serve(*two_archives, base_url="https://library.test/memento-service/")
    for prefix in ("", "/memento-service"):
        described = aggregator.get(f"{prefix}/timemap/json/{URI}").json()
        assert described["timegate_uri"] == f"https://library.test/memento-service/timegate/{URI}"
        assert aggregator.get(f"{prefix}/").status == 200


def test_scripts_on_other_sites_may_send_our_request_headers(serve, two_archives):
    response = serve(*two_archives).get(f"/timegate/{URI}", method="OPTIONS")
    assert response.status == 200 and "Accept-Datetime" in response.headers["Access-Control-Allow-Headers"]


def test_an_ignored_archive_is_never_contacted(serve, archives):
    asked, ignored = archives.add("a", probability=0.5), archives.add("b", ignore=True)
    response = serve(asked, ignored).get_timemap(URI, Prefer="all-archives")
    assert (response.status, response.get_archive_ids("Asked"), ignored.targets) == (404, ["a"], [])


@pytest.mark.parametrize("raw_uri", ["http%3A//example.test/a", "example.test%2Fa", "http:%2F%2Fexample.test%2Fa"])
def test_a_uri_that_is_encoded_in_part_is_decoded(serve, archives, raw_uri):
    archive = archives.add("a")
    assert serve(archive).get_timemap(raw_uri).status == 404 and archive.timemap_requests == [f"{URI}a"]


@pytest.mark.parametrize("charset", ["ISO-8859-1", "utf-16"])
def test_a_timemaps_declared_charset_is_honoured(serve, archives, charset):
    uri_m = f"http://archive.test/20180601000000/{URI}café"
    body = f'<{URI}>; rel="original", <{uri_m}>; rel="memento"; datetime="{JUNE_2018}"'.encode(charset)
    archive = archives.add(
        "a", handler=make_status_handler(200, body, Content_Type=f"{LINK_FORMAT}; charset={charset}")
    )
    assert get_uri_ms(serve(archive).get_timemap(URI)) == [uri_m]
