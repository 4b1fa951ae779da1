import json

import pytest
from aiohttp import web

from tests.builders.archives import make_status_handler

URI = "http://example.test/a?b=1&c=%2F*"
TIMESTAMPS = [f"{year}0101000000" for year in range(2010, 2015)]


def serve_wayback_page(query):
    start = int(query.get("resumeKey", "a,b) 0").removeprefix("a,b) "))
    rows = [["test,example)/a", t, query["url"], "text/html", "200"] for t in TIMESTAMPS[start : start + 2]]
    key = f"a%2Cb%29+{start + 2}" if start + 2 < len(TIMESTAMPS) and query["showResumeKey"] else None
    if query.get("output") == "json":
        names = ["urlkey", "timestamp", "original", "mimetype", "statuscode"]
        return web.json_response([names, *rows, *([[], [key]] if key else [])])
    return web.Response(text="".join(" ".join(row) + "\n" for row in rows) + (f"\n{key}\n" if key else ""))


def serve_zipnum_page(query):
    start = 2 * int(query.get("page", 0))
    return (
        serve_cdxj_page(query, TIMESTAMPS[start : start + 2]) if start < len(TIMESTAMPS) else web.Response(status=400)
    )


def serve_cdxj_page(query, timestamps=TIMESTAMPS):
    return web.Response(text="".join(f"a)/ {t} {json.dumps({'url': query['url']})}\n" for t in timestamps))


def add_cdx_archive(archives, handler, query=""):
    archive = archives.add("a", handler=handler, timemap=None, timegate=None)
    archive.entry["cdx"] = f"{archive.origin}/all/cdx{query}"
    return archive


@pytest.mark.parametrize(
    ("server", "query", "requests"),
    [
        (serve_wayback_page, "", 6),
        (serve_wayback_page, "?output=json&url=", 6),
        (serve_zipnum_page, "", 8),
        (serve_cdxj_page, "", 3),
    ],
)
def test_every_page_of_captures_is_read(query_archive, archives, server, query, requests):
    async def handle(request):
        assert request.query["matchType"] == "exact"
        return server(request.query)

    archive = add_cdx_archive(archives, handle, query)
    for result in query_archive(archive, URI, URI):
        assert [m.uri_m for m in result.mementos] == [f"{archive.origin}/all/{t}/{URI}" for t in TIMESTAMPS]
        assert result.failure is None and result.mementos[0].datetime.year == 2010
    assert len(archive.targets) == requests


@pytest.mark.parametrize(
    ("status", "body", "outcome", "reason"),
    [
        (200, b"", "miss", None),
        (200, b"[]\n", "miss", None),
        (404, b'{"message": "No Captures found"}', "miss", None),
        (200, b"<html>Sign in", "error", "not_a_timemap"),
        (200, b'{"error": "busy"}', "error", "not_a_timemap"),
        (200, b'[["urlkey", "timestamp", "original"], ["a", "2010', "error", "not_a_timemap"),
        (200, b"a)/ 20100101000000 http://a.test/ text/html 200\na)/ 2011", "hit", "damaged_links"),
    ],
)
def test_only_an_empty_answer_is_a_miss(query_archive, archives, status, body, outcome, reason):
    (result,) = query_archive(add_cdx_archive(archives, make_status_handler(status, body)), URI)
    assert (result.outcome, result.failure and result.failure.reason) == (outcome, reason)


def test_a_server_that_sends_a_resume_key_only_with_a_limit_is_read_completely(query_archive, archives):
    async def handle(request):
        assert request.query["allowFuzzy"] == "false"
        return serve_wayback_page({**request.query, "showResumeKey": "limit" in request.query})

    assert len(query_archive(add_cdx_archive(archives, handle), URI)[0].mementos) == len(TIMESTAMPS)


def test_a_full_page_that_cannot_be_continued_is_incomplete(query_archive, archives):
    async def handle(request):
        return serve_cdxj_page(request.query, TIMESTAMPS[:2])

    (result,) = query_archive(add_cdx_archive(archives, handle, "?limit=2"), URI)
    assert (len(result.mementos), result.failure.reason) == (2, "too_many_pages")


def test_a_fuzzy_row_is_a_miss(query_archive, archives):
    row = b'a)/ 20100101000000 {"url": "http://cdn.example.test/other", "is_fuzzy": "1"}'
    assert query_archive(add_cdx_archive(archives, make_status_handler(200, row)), URI)[0].outcome == "miss"
