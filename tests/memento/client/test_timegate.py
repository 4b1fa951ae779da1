from datetime import UTC, datetime

import pytest
from aiohttp import web

from tests.builders.archives import make_status_handler

URI, ABSENT = "http://example.test/", "http://example.test/absent"
HELD = {URI: [f"{year}0101000000" for year in range(2010, 2021)]}
ACCEPT_DATETIME = datetime(2015, 2, 1, tzinfo=UTC)
HTTP_DATE = "Thu, 01 Jan 2015 00:00:00 GMT"
URI_M = f"http://a.test/20150101000000/{URI}"


def get_years(result):
    return [memento.datetime.year for memento in result.mementos]


def restrict_to_timegate(handler):
    async def handle(request):
        return await handler(request) if request.path.startswith("/timegate/") else None

    return handle


def test_one_request_gives_the_closest_memento_with_its_neighbours_or_a_miss(query_archive, archives):
    archive = archives.add("a", HELD)
    hit, miss = query_archive(archive, URI, ABSENT, accept_datetime=ACCEPT_DATETIME, needs_neighbours=True)
    assert (get_years(hit), hit.is_partial) == ([2010, 2014, 2015, 2016, 2020], True)
    assert (miss.outcome, miss.is_partial, len(archive.targets)) == ("miss", False, 2)


@pytest.mark.parametrize(
    "handler",
    [
        make_status_handler(302, Location=URI_M, Vary="Accept-Datetime"),
        make_status_handler(200, b"A frame", Link=f'<{URI_M}>; rel="memento"; datetime="{HTTP_DATE}"'),
        make_status_handler(404, b"An archived 404" * 1000, Memento_Datetime=HTTP_DATE, Content_Location=URI_M),
    ],
    ids=["redirect", "frame", "memento"],
)
def test_each_style_of_timegate_is_read_and_the_timemap_gives_the_neighbours(query_archive, archives, handler):
    archive = archives.add("a", HELD, handler=restrict_to_timegate(handler))
    (closest,) = query_archive(archive, URI, accept_datetime=ACCEPT_DATETIME, max_bytes=2000)
    assert [memento.uri_m for memento in closest.mementos] == [URI_M] and not archive.timemap_requests
    (complete,) = query_archive(archive, URI, accept_datetime=ACCEPT_DATETIME, needs_neighbours=True)
    assert (len(complete.mementos), complete.is_partial) == (11, False)
    (truncated,) = query_archive(archive, URI, accept_datetime=ACCEPT_DATETIME, needs_neighbours=True, max_bytes=100)
    assert (get_years(truncated), truncated.failure.reason) == ([2015], "too_large")


@pytest.mark.parametrize(
    "handler",
    [
        make_status_handler(500),
        make_status_handler(400),
        make_status_handler(404),
        make_status_handler(200, b"<html>Welcome"),
        make_status_handler(302, Location=f"/timegate/20150101000000/{URI}"),
        make_status_handler(302, Location="javascript:alert('/20150101000000/')", Vary="accept-datetime"),
    ],
)
def test_the_timemap_serves_where_the_timegate_fails_or_is_not_there(query_archive, archives, handler):
    (result,) = query_archive(
        archives.add("a", HELD, handler=restrict_to_timegate(handler)), URI, accept_datetime=ACCEPT_DATETIME
    )
    assert (len(result.mementos), result.failure) == (11, None)


def test_a_429_from_the_timegate_is_not_followed_by_a_request_for_the_timemap(query_archive, archives):
    archive = archives.add("a", HELD, handler=restrict_to_timegate(make_status_handler(429)))
    results = query_archive(archive, URI, URI, accept_datetime=ACCEPT_DATETIME)
    assert [result.failure.reason for result in results] == ["too_many_requests", "backing_off"]
    assert len(archive.targets) == 1


def test_an_archive_with_only_a_timegate_lists_what_its_links_name(query_archive, archives):
    archive = archives.add("a", HELD, timemap=None)
    hit, miss = query_archive(archive, URI, ABSENT)
    assert (get_years(hit), hit.is_partial, miss.outcome) == ([2010, 2019, 2020], True, "miss")

    async def link_to_timemap(request):
        link = f'</timemap/{URI}>; rel="timemap"'
        return web.Response(status=302, headers={"Location": URI_M, "Vary": "accept-datetime", "Link": link})

    archive.handler = restrict_to_timegate(link_to_timemap)
    assert len(query_archive(archive, URI)[0].mementos) == 11
