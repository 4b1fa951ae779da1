import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from archivesift.memento.client.call_batcher import MAX_DELAY_ITERATIONS
from archivesift.memento.client.failures import ArchiveRequestError, FailureReason
from archivesift.memento.client.fair_queue import CLIENT_ID
from archivesift.memento.client.http_request import parse_retry_after
from archivesift.memento.client.rate_limiter import MIN_PRIORITY, RateLimiter
from archivesift.memento.client.usage import DAY_SECONDS, SCHEMA, UsageStore
from archivesift.memento.limits import EndpointKind, RateLimits
from archivesift.memento.timemap_writers import format_http_date
from archivesift.messages import SetOption
from tests.builders.archives import make_delay_handler, make_status_handler
from tests.messages import get_logged_message

ONE = ["20200101000000"]
URIS = [f"http://example.test/{number}" for number in range(12)]


class Clock:
    now = 1000.0 * DAY_SECONDS

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def make_limiter(clock, tmp_path):
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.executescript(SCHEMA)
    limiters = []

    def make(**limits):
        limiters.append(RateLimiter("a", RateLimits(**limits), UsageStore(connection, clock=clock), tmp_path))
        return limiters[-1]

    yield make
    for limiter in limiters:
        limiter.close()
    connection.close()


async def try_acquire(limiter, priority=1.0, kind=EndpointKind.INDEX):
    try:
        async with limiter.acquire_permit(priority=priority, max_wait_seconds=60, kind=kind):
            return True
    except ArchiveRequestError:
        return False


def test_requests_are_queued_under_a_rate(serve, archives):
    archive = archives.add("a", rate=20)
    aggregator = serve(archive, deadline_seconds=100)
    started = datetime.now()
    assert {response.status for response in aggregator.get_timemaps_concurrently(URIS)} == {404}
    assert datetime.now() - started >= timedelta(seconds=11 / 20)


def test_a_permit_that_would_come_after_the_deadline_counts_as_a_failure(serve, archives):
    archive = archives.add("a", {URIS[0]: ONE}, rate=0.001)
    aggregator = serve(archive, deadline_seconds=2)
    aggregator.get_timemap(URIS[0])
    for response in aggregator.get_timemaps_concurrently(URIS[1:4]):
        assert (response.status, response.get_archive_ids("Failed")) == (503, ["a"])
    assert (aggregator.get_timemap(URIS[0]).status, len(archive.targets)) == (200, 1)


def test_two_servers_on_one_workspace_share_an_archives_concurrency(serve, archives):
    archive = archives.add("a", handler=make_delay_handler(0.1), concurrency=2)
    servers = [serve(archive), serve(archive)]
    with ThreadPoolExecutor(12) as pool:
        statuses = set(pool.map(lambda n: servers[n % 2].get_timemap(URIS[n]).status, range(12)))
    assert statuses == {404} and archive.max_in_flight_count <= 2


def test_a_quota_survives_a_restart_and_spares_cached_answers(serve, archives):
    archive = archives.add("a", {URIS[0]: ONE}, daily_quota=3)
    first = serve(archive)
    assert [first.get_timemap(uri).status for uri in URIS[:2]] == [200, 404]
    first.stop()
    second = serve(archive)
    assert [second.get_timemap(uri).status for uri in URIS[:5]] == [200, 404, 404, 503, 503]
    assert 0 < int(second.get_timemap(URIS[4]).headers["Retry-After"]) <= DAY_SECONDS
    assert archive.timemap_requests == URIS[:3]


def test_retry_after_is_obeyed_across_a_restart(serve, archives):
    archive = archives.add("a", handler=make_status_handler(429, Retry_After="3600"))
    first = serve(archive)
    assert first.get_timemap(URIS[0]).status == 503
    first.stop()
    response = serve(archive).get_timemap(URIS[1])
    assert (response.status, len(archive.targets)) == (503, 1)
    assert 3000 < int(response.headers["Retry-After"]) <= 3600


def test_retry_after_may_be_a_date():
    assert parse_retry_after(format_http_date(datetime.now(UTC) + timedelta(hours=1))) == pytest.approx(3600, abs=100)
    assert [parse_retry_after(text) for text in ("120", "", "soon", "-1")] == [120, None, None, None]


def test_the_user_agent_carries_the_contact(serve, archives, caplog):
    archive = archives.add("a")
    serve(archive, contact="web@library.test").get_timemap(URIS[0])
    assert archive.user_agent.startswith("archivesift/") and archive.user_agent.endswith("<web@library.test>")
    assert SetOption("contact") not in get_logged_message(caplog).remedies


def test_the_backoff_doubles_with_each_failure_and_ends_with_a_success(make_limiter, clock):
    limiter, backoffs = make_limiter(), []
    for _ in range(5):
        limiter.record_failure(ArchiveRequestError(FailureReason.TIMEOUT))
        backoffs.append(max(limiter.read_usage().paused_until - clock.now, 0))
        assert asyncio.run(try_acquire(limiter)) == (backoffs[-1] == 0)
        clock.now += 100
    assert backoffs == [0, 0, 2, 4, 8]
    limiter.record_success()
    limiter.record_failure(ArchiveRequestError(FailureReason.TIMEOUT))
    assert asyncio.run(try_acquire(limiter))


@pytest.mark.parametrize("reason", [FailureReason.ERROR_STATUS, FailureReason.TOO_MANY_REQUESTS])
def test_a_short_retry_after_does_not_switch_the_back_off_off(make_limiter, clock, reason):
    limiter, backoffs = make_limiter(), []
    for retry_seconds in (0, 1, 0, 1, 60):
        limiter.record_failure(ArchiveRequestError(reason, retry_seconds=retry_seconds))
        backoffs.append(max(limiter.read_usage().paused_until - clock.now, 0))
        clock.now += 100
    assert backoffs == [0, 1, 2, 4, 60]


def test_uris_that_an_archive_refuses_cause_no_backoff(make_limiter):
    limiter = make_limiter()
    for _ in range(5):
        limiter.record_failure(ArchiveRequestError(FailureReason.REFUSED_URI))
    assert asyncio.run(try_acquire(limiter))


def simulate_day(limiter, clock, probabilities):
    async def run():
        sent = []
        for probability in probabilities:
            sent.append(await try_acquire(limiter, float(probability)))
            clock.now += DAY_SECONDS / len(probabilities)
        return np.array(sent)

    return asyncio.run(run())


def test_a_short_quota_goes_to_the_most_probable_hits(make_limiter, clock):
    limiter, probabilities = make_limiter(daily_quota=100), np.random.default_rng(0).random(400)
    first_day, second_day = (simulate_day(limiter, clock, probabilities) for _ in range(2))
    assert 90 <= first_day.sum() <= 100 and 90 <= second_day.sum() <= 100
    # First come, first served would give 0.5, and hindsight 0.87.
    assert probabilities[first_day].mean() > 0.6 and probabilities[second_day].mean() > 0.8


def test_an_ample_quota_throttles_nothing_once_a_day_is_known(make_limiter, clock):
    limiter, probabilities = make_limiter(daily_quota=450), np.random.default_rng(0).random(400)
    simulate_day(limiter, clock, probabilities)
    assert simulate_day(limiter, clock, probabilities).all()


def test_exploring_gets_only_the_quota_that_clients_will_not_need(make_limiter, clock):
    limiter = make_limiter(daily_quota=10)
    sent = simulate_day(limiter, clock, [MIN_PRIORITY, *[0.5] * 5, MIN_PRIORITY, 0.5])
    assert sent.tolist() == [True] * 6 + [False, True]


def test_a_429_causes_a_minute_of_backoff_then_half_the_rate_which_recovers_slowly(make_limiter, clock, caplog):
    limiter = make_limiter(rate=1)
    for _ in range(3):  # These were all under way when the first was refused.
        limiter.record_failure(ArchiveRequestError(FailureReason.TOO_MANY_REQUESTS))
    usage = limiter.read_usage()
    assert usage.paused_until == clock.now + 60 and len(caplog.messages) == 1
    fractions = [usage.get_rate_fraction(clock.now + 60 + seconds) for seconds in (0, 450, 900, 9000)]
    assert fractions == pytest.approx([0.5, 0.71, 1, 1], abs=0.01)


def test_the_log_says_when_an_archive_starts_and_stops_failing(make_limiter, clock, caplog):
    caplog.set_level("INFO")
    limiter = make_limiter()
    for _ in range(4):
        limiter.record_failure(ArchiveRequestError(FailureReason.TIMEOUT))
        clock.now += 100
    limiter.record_success()
    assert [(record.levelname, record.args) for record in caplog.records] == [
        ("WARNING", ("a", FailureReason.TIMEOUT)),
        ("INFO", ("a", 4)),
    ]


def test_a_permit_past_the_deadline_is_refused_at_once_though_another_server_holds_the_queue(make_limiter):
    async def run():
        one, other = make_limiter(rate=0.025), make_limiter(rate=0.025)
        assert await try_acquire(one)
        waiting = asyncio.create_task(try_acquire(one))  # Its turn is in 40 s, and the next is in 80 s.
        refused = asyncio.create_task(try_acquire(other))
        for _ in range(5 + MAX_DELAY_ITERATIONS):  # Event loop iterations that commit the two requests.
            await asyncio.sleep(0)
        assert refused.done() and not refused.result() and not waiting.done()

    asyncio.run(run())


@pytest.mark.parametrize(
    ("rate", "expected_sent_count", "expected_reserved_seconds"), [(2_500, 3, 9 / 2_500), (10, 1, 1 / 10)]
)
def test_a_batch_reserves_ahead_only_at_a_high_rate_and_skips_only_a_millisecond_of_waiting(
    make_limiter, clock, rate, expected_sent_count, expected_reserved_seconds
):
    async def send_request():
        async with limiter.acquire_permit(priority=1.0, max_wait_seconds=None):
            pass

    async def read_usage_of_waiting_batch():
        tasks = [asyncio.create_task(send_request()) for _ in range(10)]  # The clock stands still.
        for _ in range(10 * MAX_DELAY_ITERATIONS):
            await asyncio.sleep(0)
        assert sum(task.done() for task in tasks) == expected_sent_count
        return limiter.read_usage()

    limiter = make_limiter(rate=rate)
    usage = asyncio.run(read_usage_of_waiting_batch())
    assert usage.sent_count == expected_sent_count
    assert usage.last_permit_at - clock.now == pytest.approx(expected_reserved_seconds, abs=1e-6)


def test_a_waiting_request_is_not_sent_once_its_archive_has_left_the_list(make_limiter):
    async def run():
        limiter = make_limiter(rate=100)
        assert await try_acquire(limiter)
        waiting = asyncio.create_task(try_acquire(limiter))
        await asyncio.sleep(0)
        limiter.is_listed = False
        assert not await waiting

    asyncio.run(run())


@pytest.mark.parametrize(("replay_rate", "expected"), [(None, [True, False, False]), (0.001, [True, True, False])])
def test_replay_shares_the_rate_unless_it_has_its_own(make_limiter, replay_rate, expected):
    kinds = [EndpointKind.INDEX, EndpointKind.REPLAY, EndpointKind.REPLAY]
    limiters = [make_limiter(rate=0.001, replay_rate=replay_rate) for _ in kinds]  # As in three processes.
    assert [asyncio.run(try_acquire(limiters[n], kind=kind)) for n, kind in enumerate(kinds)] == expected


def test_the_timegate_and_the_proxy_work_after_timemaps_exhaust_the_rate(serve, archives):
    archive = archives.add("a", dict.fromkeys(URIS, ONE), rate=0.001, replay_rate=1000)
    aggregator = serve(archive)
    assert [aggregator.get_timemap(uri).status for uri in URIS[:2]] == [200, 503]
    assert aggregator.get(f"/timegate/{URIS[2]}").status == 302
    assert aggregator.get(f"/memento/proxy/2020/{URIS[3]}").text == f"{URIS[3]} at {ONE[0]}"


def test_usage_stored_without_the_newer_tables_is_kept(clock):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.executescript(SCHEMA[: SCHEMA.index("create table if not exists replay_permits")])
        connection.execute("insert into standings values ('a', 1000, 7, 8, 9, 1.5, 2.5, 3, 'timeout')")
        connection.executescript(SCHEMA)
        usage = UsageStore(connection, clock=clock).read_usage("a")
    assert (usage.sent_count, usage.last_sent_at, usage.last_replay_sent_at, usage.held_back_count) == (7, 1.5, 0, 0)


def test_a_client_with_a_full_queue_alternates_with_a_later_client(make_limiter, clock):
    async def send_request(client_id):
        CLIENT_ID.set(client_id)
        async with limiter.acquire_permit(priority=1.0, max_wait_seconds=5):
            sent.append(client_id)

    async def run():
        requests = asyncio.gather(*map(send_request, ["bulk"] * 200 + ["reader"] * 2), return_exceptions=True)
        while len(sent) < 5 and not requests.done():
            await asyncio.sleep(0.01)

    limiter, sent = make_limiter(rate=20), []
    limiter._store.clock = time.time
    asyncio.run(run())
    assert sent[:5] == ["bulk", "bulk", "reader", "bulk", "reader"]
    assert limiter.read_usage().held_back_count > 50  # About 100 permits fit in 5 s.
