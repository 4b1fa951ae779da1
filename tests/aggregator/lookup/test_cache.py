import os
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.aggregator.lookup.cache import CacheEntry, LookupCache
from archivesift.aggregator.lookup.state import connect_state_database, get_state_path
from archivesift.aggregator.options import AggregatorSettings
from archivesift.aggregator.refresh import refresh_aggregator
from archivesift.memento.client.fetch import ArchiveResult, escape_link_target
from archivesift.memento.memento_list import MementoList
from archivesift.memento.timemap_writers import FORMATS, Listing
from archivesift.memento.timemaps import Memento, parse_timemap
from archivesift.store.migrations import MIGRATIONS
from tests.builders.archives import make_delay_handler, make_status_handler

pytestmark = pytest.mark.slow

HELD, ABSENT = "http://example.test/held", "http://example.test/absent"
ONE, TWO = ["20200101000000"], ["20200101000000", "20210101000000"]

datetimes = st.integers(8 * 10**8, 17 * 10**8).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))
uri_ms = st.text(max_size=20).map(lambda text: escape_link_target(f"http://archive.test/{text}x"))
mementos = st.lists(st.builds(Memento, datetimes, uri_ms), min_size=1, max_size=6)


@given(mementos, mementos)
def test_any_mementos_survive_the_cache_and_every_format(some, others):
    entries = [
        CacheEntry.from_result("a", ArchiveResult(part), now=0, sampling_rate=1) for part in (some, others, some)
    ]
    merged = list(MementoList.merge(entry.unpack_mementos() for entry in entries))
    assert merged == sorted({*some, *others})
    for _, write in FORMATS.values():
        body = write(Listing.from_mementos(HELD, "http://aggregator.test", merged)).encode()
        assert parse_timemap(body).mementos == merged


@given(mementos, datetimes)
def test_no_memento_is_closer_than_the_closest(some, accept_datetime):
    closest = Listing.select_neighbours(HELD, "", sorted(some), accept_datetime).closest
    assert abs(closest.datetime - accept_datetime) == min(abs(memento.datetime - accept_datetime) for memento in some)


def test_answers_survive_a_restart_and_hits_and_misses_expire_apart(serve, archives):
    archive = archives.add("a", {HELD: ONE})
    for ttl_options, expected in [
        ({}, [HELD, ABSENT]),
        ({}, []),
        ({"miss_hours": 0}, [ABSENT]),
        ({"hit_hours": 0}, [HELD]),
    ]:
        archive.targets.clear()
        aggregator = serve(archive, **ttl_options)
        assert [aggregator.get_timemap(uri).status for uri in (HELD, ABSENT)] == [200, 404]
        assert archive.timemap_requests == expected
        aggregator.stop()


def test_a_client_can_ask_for_a_fresh_answer(serve, archives):
    archive = archives.add("a", {HELD: ONE})
    aggregator = serve(archive)
    aggregator.get_timemap(HELD)
    archive.holdings[HELD] = TWO
    responses = [aggregator.get_timemap(HELD, **headers) for headers in ({}, {"Cache_Control": "no-cache"}, {})]
    assert [response.headers["X-Memento-Count"] for response in responses] == ["1", "2", "2"]


def test_simultaneous_requests_share_one_lookup(serve, archives):
    archive = archives.add("a", {HELD: ONE}, handler=make_delay_handler(0.3))
    assert {response.status for response in serve(archive).get_timemaps_concurrently([HELD] * 20)} == {200}
    assert archive.timemap_requests == [HELD]


def test_the_cache_keeps_within_its_size_and_drops_the_least_recently_used(workspace):
    with connect_state_database(workspace) as connection:
        cache = LookupCache(connection, AggregatorSettings(cache_mb=0.5))
        for number in range(300):
            now = number * 100.0
            cache.write_entry(
                f"{HELD}{number}", CacheEntry("a", now, now, 1, None, 1, os.urandom(10_000)), is_used=True
            )
            cache.read_entries(f"{HELD}0", now)
        retained = [number for number in (0, 1, 200, 299) if cache.read_entries(f"{HELD}{number}", now)]
    assert retained == [0, 299]
    assert get_state_path(workspace).stat().st_size < 550_000


def test_a_corrected_address_drops_the_misses_of_the_wrong_one(serve, archives):
    first_server = serve(archives.add("a"))
    assert first_server.get_timemap(HELD).status == 404
    first_server.stop()
    assert serve(archives.add("a", {HELD: ONE})).get_timemap(HELD).status == 200


def test_a_refresh_does_nothing_where_nothing_was_served(workspace):
    refreshed = refresh_aggregator(workspace)
    assert not refreshed.is_served and refreshed.alerts == ()
    assert not get_state_path(workspace).exists()


def test_a_refresh_repolls_stale_entries_once_and_hits_first(serve, archives, workspace):
    archive = archives.add("a", {HELD: ONE})
    aggregator = serve(archive, hit_hours=0, miss_hours=0)
    aggregator.get_timemap(HELD)
    aggregator.get_timemap(ABSENT)
    archive.holdings = {HELD: TWO, ABSENT: ONE}
    assert [refresh_aggregator(workspace).repoll_count for _ in range(2)] == [2, 0]
    assert archive.timemap_requests[2:] == [HELD, ABSENT]
    assert dict(workspace.query("select uri_r, memento_count from holdings").rows()) == {HELD: 2, ABSENT: 1}


def test_a_refresh_shares_the_servers_quota_and_leaves_some_for_clients(serve, archives, workspace):
    archive = archives.add("a", daily_quota=10)
    aggregator = serve(archive, miss_hours=0)
    aggregator.get_timemaps_concurrently([f"{ABSENT}{number}" for number in range(4)])
    assert refresh_aggregator(workspace).repoll_count == 3
    statuses = [aggregator.get_timemap(f"{HELD}{number}").status for number in range(4)]
    assert (statuses, len(archive.targets)) == ([404, 404, 404, 503], 10)


def test_a_refresh_alerts_to_an_archive_that_keeps_failing(serve, archives, workspace):
    aggregator = serve(archives.add("healthy"), archives.add("broken", handler=make_status_handler(500)))
    for number in range(3):
        aggregator.get_timemap(f"{ABSENT}{number}")
    (alert,) = refresh_aggregator(workspace).alerts
    assert (alert.kind, alert.subject) == ("archive-failing", "broken")
    assert alert.message.parameters["failure_count"] == 3


def test_the_migration_records_the_urls_of_a_workspace_without_digests(serve, archives, workspace):
    unchanged = archives.add("unchanged")
    unchanged.entry["timemap"] += "?key=secret&url="
    first_server = serve(archives.add("moved"), unchanged)
    assert first_server.get_timemap(HELD).status == 404
    first_server.stop()
    with connect_state_database(workspace) as connection:  # Release 0.1 stored complete URLs, and no digests.
        connection.execute("drop table addresses")
        query = "update last_served set setup = json_set(setup, '$.endpoints[1].timemap', ?)"
        connection.execute(query, [unchanged.entry["timemap"]])
    for _ in range(2):  # A migration is idempotent.
        MIGRATIONS[0].upgrade_workspace(workspace)
    response = serve(archives.add("moved", {HELD: ONE}), unchanged).get_timemap(HELD)
    assert (response.status, response.get_archive_ids("Cached")) == (200, ["unchanged"])
