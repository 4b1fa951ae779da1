import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from archivesift.aggregator.lookup.poller import LookupRequest, open_poller
from archivesift.aggregator.options import AggregatorSettings
from archivesift.aggregator.refresh import refresh_aggregator
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.memento.client.usage import HELD_BACK_WINDOW_SECONDS, ArchiveUsage
from tests.aggregator.servers import wait_until
from tests.builders.archives import write_archive_list

URIS = [f"http://example.test/{number}" for number in range(40)]
HOLDINGS = {uri: ["20200101000000"] for uri in URIS}


def test_throttling_shows_in_headers_health_metrics_log_sql_and_an_alert(serve, archives, workspace, caplog):
    aggregator = serve(archives.add("a", HOLDINGS, rate=0.001), archives.add("b", HOLDINGS))
    assert aggregator.get_timemap(URIS[0]).get_archive_ids("Throttled") == []
    assert aggregator.get_health()["status"] == "ok"
    for response in map(aggregator.get_timemap, URIS[1:4]):
        assert [response.get_archive_ids(kind) for kind in ("Asked", "Throttled", "Failed")] == [["b"], ["a"], ["a"]]
    health = aggregator.get_health()
    assert (health["status"], health["archives"]) == ("degraded", {"a": "throttled", "b": "ok"})
    assert 'archivesift_archive_throttled{archive_id="a"} 3.0' in aggregator.get("/metrics").text
    assert [record.args for record in caplog.records if record.name.endswith("rate_limiter")] == [
        ("a", "rate_limit", 1)
    ]
    aggregator.stop()
    rows = workspace.query("select uri_r, archive_id, reason from throttled_lookups order by uri_r").rows()
    assert rows == [(uri, "a", "rate_limit") for uri in URIS[1:4]]
    assert [(alert.kind, alert.subject) for alert in refresh_aggregator(workspace).alerts] == [
        ("archive-throttled", "a")
    ]


def test_throttling_ends_after_a_window_without_refusals():
    usage = ArchiveUsage("a", day=0, held_back_count=3, last_held_back_at=100)
    assert [usage.count_recently_held_back(now) for now in (101, 100 + HELD_BACK_WINDOW_SECONDS)] == [3, 0]


def test_a_request_that_awaits_a_permit_at_the_deadline_is_throttled_and_not_a_timeout(workspace, archives, tmp_path):
    async def run():
        async with open_poller(workspace, config) as poller:
            await poller.poll(LookupRequest(URIS[0], "a", "routed"))
            task = asyncio.create_task(poller.poll(LookupRequest(URIS[1], "a", "routed")))
            await asyncio.sleep(0.05)
            results = [poller.report_missed_deadline("a", task) for _ in range(2)]
            task.cancel()
            return results[0].failure.reason, poller.client.limiters["a"].read_usage().held_back_count

    list_path = write_archive_list(tmp_path / "archives.json", [archives.add("a", rate=0.01)])
    config = AggregatorConfig.load(workspace, list_path, AggregatorSettings(deadline_seconds=200))
    assert asyncio.run(run()) == ("rate_limit", 1)


@pytest.mark.slow
def test_a_burst_from_one_client_does_not_exclude_another(serve, archives):
    archive = archives.add("a", HOLDINGS, rate=2)
    aggregator = serve(archive, deadline_seconds=5)
    with ThreadPoolExecutor(len(URIS)) as pool:
        burst = [pool.submit(aggregator.get_timemap, uri, X_Forwarded_For="192.0.2.1") for uri in URIS[1:]]
        wait_until(lambda: any(future.done() and future.result().status == 503 for future in burst))
        assert aggregator.get_timemap(URIS[0], X_Forwarded_For="192.0.2.2").status == 200
    assert archive.timemap_requests[-1] != URIS[0]
