import json
from base64 import b64encode
from pathlib import Path

import pytest

from archivesift.aggregator.options import AggregatorSettings
from archivesift.aggregator.refresh import refresh_aggregator
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.errors import InputError
from archivesift.memento.archives import ArchiveList
from tests.builders.archives import write_archive_list
from tests.messages import raises_error

ONE = ["20200101000000"]
URIS = [f"http://example.test/{number}" for number in range(6)]


def test_a_list_of_too_many_archives_is_refused(workspace, tmp_path, archives):
    entry = archives.add("a").entry
    list_path = write_archive_list(tmp_path / "archives.json", [entry | {"id": f"a{number}"} for number in range(201)])
    with raises_error(InputError, MAX_ARCHIVES=200):
        AggregatorConfig.load(workspace, list_path, AggregatorSettings())


def test_every_public_archive_is_one_that_routers_know_by_its_host(workspace):
    config = AggregatorConfig.load(workspace, Path("public"), AggregatorSettings())  # Read only: none is contacted.
    assert {e.archive_id for e in config.ignored} == {"blarchive", "nrs", "perma", "ukparliament"}
    endpoints = [*config.endpoints, *config.ignored]
    archive_list = ArchiveList.load()
    assert len(endpoints) > 10 and all(archive_list.identify_archive(e.timemap) == e.archive_id for e in endpoints)


@pytest.mark.realdata
def test_memgators_lists_are_read_unchanged(workspace, shared):
    for path in (shared / "formats/archive-lists").iterdir():
        config = AggregatorConfig.load(workspace, path, AggregatorSettings())
        assert len(config.ignored) == sum(entry.get("ignore", False) for entry in json.loads(path.read_text()))
        assert "ia" in [endpoint.archive_id for endpoint in config.endpoints]


def test_a_known_archive_keeps_its_limit_unless_its_own_entry_raises_it(workspace, tmp_path):
    def read_rates(option, **entries):
        raw_entries = [
            {"id": name, "timemap": "http://127.0.0.1:9/"} | overrides for name, overrides in entries.items()
        ]
        settings = AggregatorSettings(rate=option)
        config = AggregatorConfig.load(
            workspace, write_archive_list(tmp_path / "archives.json", raw_entries), settings
        )  # Read only.
        return [config.get_limits(endpoint).rate for endpoint in config.endpoints]

    by_host = {"timemap": "https://web.archive.org/web/timemap/link/"}
    assert read_rates(50, ia={}, pt={}, perma={}, ours={}) == pytest.approx([0.4, 200 / 60, 1, 50])
    assert read_rates(0.1, ia={}, perma={"rate": 5}) == [0.1, 5]
    assert read_rates(50, wayback=by_host, again=by_host, old=by_host | {"ignore": True}) == [0.2, 0.2]


@pytest.mark.parametrize(
    ("option", "entry", "expected"),
    [(10, {}, 8), (2, {}, 1.6), (0.5, {}, None), (10, {"rate": 0.2}, None), (10, {"rate": 0.2, "replay_rate": 4}, 4)],
)
def test_the_internet_archives_replay_rate_respects_lower_limits(
    workspace, tmp_path, archives, option, entry, expected
):
    list_path = write_archive_list(tmp_path / "archives.json", [archives.add("ia", rate=None).entry | entry])
    config = AggregatorConfig.load(workspace, list_path, AggregatorSettings(rate=option))
    assert config.get_limits(config.endpoints[0]).replay_rate == expected


def test_secrets_reach_their_archive_and_no_route_log_or_file(serve, archives, workspace, caplog):
    caplog.set_level("DEBUG", "archivesift")
    received = []

    async def record_headers(request):
        received.append((request.headers.get("Authorization"), request.headers.get("X-Key")))

    archive = archives.add("a", {URIS[0]: ONE}, handler=record_headers, headers={"X-Key": "hush-key"})
    for key in ("timemap", "timegate"):
        archive.entry[key] = archive.entry[key].replace("//", "//me:hush%40word@")
    indexed = archives.add("b", timemap=None, timegate=None)
    indexed.entry["cdx"] = f"{indexed.origin}/cdx?key=hush-query"
    aggregator = serve(archive, indexed)
    routes = ["/", "/about", "/health", "/metrics", "/docs", "/openapi.json"]
    routes += [f"/{route}/{URIS[0]}" for route in ("timegate", "timemap/link", "prediction/json")]
    responses = [f"{response.headers}{response.text}" for response in map(aggregator.get, routes)]
    aggregator.stop()
    login = b64encode(b"me:hush@word").decode()
    assert set(received) == {(f"Basic {login}", "hush-key")} and "key=hush-query" in indexed.targets[0]
    stored = [path.read_bytes().decode("latin-1") for path in workspace.root.rglob("*") if path.is_file()]
    everything = "".join([*responses, *stored, caplog.text, str(workspace.query("from lookups").rows())])
    assert "hush" not in everything and login not in everything


def test_a_refresh_reads_the_list_again(serve, archives, workspace, tmp_path):
    retained, dropped = (archives.add(name, {URIS[0]: ONE}) for name in ("kept", "dropped"))
    aggregator = serve(retained, dropped, hit_hours=0)
    aggregator.get_timemap(URIS[0])
    aggregator.stop()
    (tmp_path / "archives.json").write_text("[")
    (alert,) = refresh_aggregator(workspace).alerts
    assert isinstance(alert.message.parameters["error"], json.JSONDecodeError) and len(retained.targets) == 1
    write_archive_list(tmp_path / "archives.json", [retained, dropped.entry | {"ignore": True}])
    assert refresh_aggregator(workspace).repoll_count == 1
    assert (len(retained.targets), len(dropped.targets)) == (2, 1)
