"""The routes that want one memento, which ask the archives' TimeGates."""

from aiohttp import web

from tests.builders.archives import make_status_handler

URI = "http://example.test/"
YEARS = [f"{year}0101000000" for year in range(2000, 2020)]


def restrict_to_timegate(handler):
    async def handle(request):
        return await handler(request) if request.path.startswith("/timegate/") else None

    return handle


def test_a_uri_whose_timemap_is_too_large_still_resolves_and_is_learned_from(serve, archives, workspace):
    archive = archives.add("a", {URI: YEARS})
    aggregator = serve(archive, max_response_mb=0.001)
    for _ in range(2):
        assert aggregator.get(f"/memento/2010/{URI}").headers["Location"] == archive.get_uri_m(YEARS[10], URI)
    assert (archive.timegate_requests, archive.timemap_requests) == ([URI], [])
    assert aggregator.get(f"/memento/2015/{URI}").headers["Location"] == archive.get_uri_m(YEARS[15], URI)
    assert aggregator.get_timemap(URI).get_archive_ids("Failed") == ["a"]
    aggregator.stop()
    assert workspace.query("select uri_r, memento_count from holdings").rows() == [(URI, None)]


def test_the_cached_start_of_a_timemap_does_not_replace_the_timegate(serve, archives):
    async def serve_pages(request):
        if request.path.startswith("/timemap/"):
            return (
                archive.build_timemap_response(URI, YEARS[1:])
                if request.query
                else archive.build_timemap_response(URI, YEARS[:1], ["?2"])
            )
        return None

    archive = archives.add("a", {URI: YEARS}, handler=serve_pages)
    aggregator = serve(archive, max_response_mb=0.001)
    assert aggregator.get_timemap(URI).headers["X-Memento-Count"] == "1"
    assert aggregator.get(f"/memento/2010/{URI}").headers["Location"] == archive.get_uri_m(YEARS[10], URI)


def test_a_cached_timemap_serves_every_datetime_and_a_timegates_answer_serves_no_timemap(serve, archives):
    archive = archives.add("a", {URI: YEARS})
    aggregator = serve(archive)
    aggregator.get(f"/timegate/{URI}")
    assert aggregator.get_timemap(URI).headers["X-Memento-Count"] == "20"
    assert aggregator.get(f"/memento/2003/{URI}").headers["Location"] == archive.get_uri_m(YEARS[3], URI)
    assert len(archive.targets) == 2


def test_the_timemap_serves_where_a_timegate_is_missing_fails_or_lacks_the_neighbours(serve, archives):
    async def redirect_without_links(request):
        location = fake_archives[2].get_uri_m(YEARS[11], URI)
        return web.Response(status=302, headers={"Location": location, "Vary": "accept-datetime"})

    fake_archives = (
        archives.add("missing", {URI: YEARS[0::3]}, timegate=None),
        archives.add("failing", {URI: YEARS[1::3]}, handler=restrict_to_timegate(make_status_handler(500))),
        archives.add("bare", {URI: YEARS[2::3]}, handler=restrict_to_timegate(redirect_without_links)),
    )
    response = serve(*fake_archives).get(f"/memento/json/2011/{URI}")
    years = {name: int(memento["datetime"][:4]) for name, memento in response.json()["mementos"].items()}
    assert years == {"first": 2000, "prev": 2010, "closest": 2011, "next": 2012, "last": 2019}
    assert response.get_archive_ids("Failed") == [] and all(
        archive.timemap_requests == [URI] for archive in fake_archives
    )
