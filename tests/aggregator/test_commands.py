import resource
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from archivesift.aggregator.lookup.state import get_state_path
from archivesift.aggregator.options import AggregatorSettings, ServeOptions
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.messages import SetOption
from archivesift_flows.cli.renderer import CommandRenderer
from tests.aggregator.servers import ServerProcess, wait_until
from tests.builders.archives import write_archive_list
from tests.messages import assert_message, get_error

pytestmark = pytest.mark.slow

ONE = ["20200101000000"]
URIS = [f"http://example.test/{number}" for number in range(6)]


def test_serve_needs_only_a_list_and_keeps_no_client_address(workspace, archives, tmp_path):
    list_path = write_archive_list(tmp_path / "archives.json", [archives.add("a", {URIS[0]: ONE})])
    with ServerProcess(workspace, list_path) as aggregator:
        assert aggregator.get_timemap(URIS[0], X_Forwarded_For="203.0.113.77").status == 200
        wait_until(lambda: workspace.query("select outcome from lookups").rows() == [("hit",)])
        aggregator.get_timemap(URIS[1])
        assert aggregator.get_health()["router_version"] is None
    assert aggregator.process.returncode == 0
    assert CommandRenderer().render_remedy(SetOption("contact")) in aggregator.log
    assert workspace.query("select count(*) from uris where dataset = 'traffic'").item() == 2
    stored = str(workspace.query("from stored.attempts").rows()).encode() + get_state_path(workspace).read_bytes()
    assert b"203.0.113.77" not in stored + aggregator.log.encode()


def test_serve_takes_more_connections_than_the_shells_limit_on_open_files(workspace, archives, tmp_path):
    list_path = write_archive_list(tmp_path / "archives.json", [archives.add("a", {URIS[0]: ONE})])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
        aggregator = stack.enter_context(ServerProcess(workspace, list_path))
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", aggregator.port)))
        assert aggregator.get_timemap(URIS[0]).status == 200


def test_the_pages_for_people_and_monitors(serve, archives):
    aggregator = serve(archives.add("a", {URIS[0]: ONE}))
    aggregator.get_timemap(URIS[0])
    families = text_string_to_metric_families(aggregator.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["archivesift_lookups_total", "a", "hit", "everyone"] == 1
    assert samples["archivesift_response_seconds_count", "timemap", "200"] == 1
    assert samples["archivesift_archive_quota_left", "a"] == 99_999
    assert aggregator.get_health()["status"] == "ok" and "/timegate/{uri_r}" in aggregator.get("/about").text
    for path in aggregator.get("/openapi.json").json()["paths"]:
        response = aggregator.get(path.format(format="json", datetime="2020", uri_r=URIS[0]))
        assert response.status == 200 if "proxy" in path else response.status in (200, 302), path


def test_the_api_is_described_as_openapi_and_as_a_page(serve, archives):
    aggregator = serve(archives.add("a"), base_url="https://library.test/memento-service")
    schema, page = aggregator.get("/openapi.json").json(), aggregator.get("/docs").text
    operation = schema["paths"]["/timegate/{uri_r}"]["get"]
    names = {parameter["name"] for parameter in operation["parameters"]}
    assert names == {"uri_r", "Accept-Datetime", "Prefer", "Cache-Control"}
    assert set(operation["responses"]) == {"302", "404", "4XX", "502", "503", "504"}
    assert schema["servers"] == [{"url": "https://library.test/memento-service"}]
    assert all(name in page for name in [*names, *schema["paths"]])


def test_the_stored_settings_keep_their_json_keys():
    settings = AggregatorSettings(rate=2, keep_days=30)
    state = AggregatorConfig(ServeOptions(archives="public", **vars(settings)), ()).to_state()
    assert state["settings"].pop("limits") == {"rate": 2, "concurrency": 10, "daily_quota": 100_000}
    assert " ".join(sorted(state["settings"])) == (
        "access_log ask_everyone base_url cache_mb check_minutes contact dataset deadline_seconds explore "
        "fixed_levels hit_hours keep_days max_response_mb miss_hours name no_record rounds seed user_agent"
    )
    assert AggregatorConfig.from_state(AggregatorConfig(settings, ()).to_state()).settings == settings


@pytest.mark.parametrize(
    ("entry", "options", "expected"),
    [
        ({"rate": "fast"}, [], {"key": "rate"}),
        ({"concurrency": 0}, [], {"key": "concurrency"}),
        ({"known_uri": "no uri"}, [], {"key": "known_uri"}),
        ({"ignore": True}, [], {"len(endpoints)": 0}),
        ({}, ["--explore", 5], {"option": "explore"}),
        ({}, ["--keep-days", 0], {"remedy": SetOption("no_record", True)}),
        ({}, ["--contact", "a\r\nb"], {"option": "contact"}),
        ({}, ["--base-url", "library.test"], {"option": "base_url"}),
        ({}, [], {"option": "port"}),
    ],
)
def test_a_wrong_setting_stops_the_server_with_one_message(cli, tmp_path, archives, entry, options, expected):
    list_path = write_archive_list(tmp_path / "archives.json", [archives.add("a", **entry)])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("serve", "--archives", list_path, "--port", listener.getsockname()[1], *options)
    assert_message(get_error(result).message, **expected)


def test_importing_the_server_does_not_load_duckdb():
    program = "import sys, archivesift.aggregator.server.serve; print('duckdb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
