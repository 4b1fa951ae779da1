"""Two real pywb archives behind the aggregator, and the `memento_client` package in front of it."""

import io
import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from tests.aggregator.servers import wait_until
from tests.builders.archives import FakeArchivePool, make_status_handler
from tests.docs_helpers import read_code_blocks

TOOLS = Path(__file__).parents[3] / ".tools/pywb/bin"
WAYBACK = shutil.which("wayback", path=TOOLS) or shutil.which("wayback")
EDGE_CASE_PATHS = ["a,b?x=1,2", "p;v=2", "a%2Fb?x=1%262", "100%25.pdf"]
QUERY_PAGE = "http://example.test/view.cfm"
OFTEN_CAPTURED = "http://example.test/often"

CLIENT = """
import datetime, json, sys
from memento_client import MementoClient
client = MementoClient(timegate_uri=sys.argv[1], check_native_timegate=False)
print(json.dumps(client.get_memento_info(sys.argv[2], datetime.datetime(2018, 6, 1)), default=str))
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not WAYBACK, reason="needs pywb: install .ci/pywb.txt in .tools/pywb"),
]


def write_collection(root, captures):
    collection = root / "collections/web"
    for directory in ("archive", "indexes"):
        (collection / directory).mkdir(parents=True)
    with (collection / "archive/captures.warc.gz").open("wb") as file:
        writer = WARCWriter(file)
        for uri, year, status in captures:
            record = writer.create_warc_record(
                uri,
                "response",
                payload=io.BytesIO(f"{year} at {root.name}".encode()),
                http_headers=StatusAndHeaders(status, [("Content-Type", "text/plain")], protocol="HTTP/1.1"),
                warc_headers_dict={"WARC-Date": f"{year}-01-01T00:00:00Z"},
            )
            writer.write_record(record)
    subprocess.run([Path(WAYBACK).with_name("wb-manager"), "reindex", "web"], cwd=root, check=True, capture_output=True)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_pywb(directory):
    """Yield the address of a pywb that serves this directory."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [WAYBACK, "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, "pywb did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    # memento_client visits the original URI first, so the original site is a fake archive too.
    sites, root = FakeArchivePool(), tmp_path_factory.mktemp("pywb")
    home = f"{sites.add('live', handler=make_status_handler(200)).origin}/"
    holdings = {
        "north": [(home, 2015, "200 OK"), (home, 2021, "200 OK"), (f"{home}gone", 2017, "404 Not Found")],
        "south": [
            (home, 2018, "200 OK"),
            (f"{QUERY_PAGE}?id=1&lang=en", 2019, "200 OK"),
            *((OFTEN_CAPTURED, year, "200 OK") for year in range(2010, 2017)),
            *((f"http://example.test/{path}", 2019, "200 OK") for path in EDGE_CASE_PATHS),
        ],
    }
    with closing(sites), ExitStack() as stack:
        entries = []
        for name, captures in holdings.items():
            write_collection(root / name, captures)
            base = f"{stack.enter_context(run_pywb(root / name))}/web/"
            entries.append({"id": name, "timemap": f"{base}timemap/link/", "timegate": base})
        yield SimpleNamespace(home=home, entries=entries)


def test_two_pywb_archives_are_merged_proxied_and_read_by_memento_client(serve, web):
    aggregator = serve(*web.entries)
    memento_list = aggregator.get_timemap(web.home).json()["mementos"]["list"]
    assert [memento["datetime"][:4] for memento in memento_list] == ["2015", "2018", "2021"]
    assert aggregator.get_timemap(f"{web.home}absent").status == 404
    for path in EDGE_CASE_PATHS:
        assert aggregator.get_timemap(f"http://example.test/{path}").json()["mementos"]["first"]["uri"].endswith(path)

    assert aggregator.get(f"/memento/proxy/2018/{web.home}").text == "2018 at south"
    gone = aggregator.get(f"/memento/proxy/2018/{web.home}gone")
    assert (gone.status, gone.text, gone.get_archive_ids("Failed")) == (404, "2017 at north", [])
    assert gone.headers["Memento-Datetime"] == "Sun, 01 Jan 2017 00:00:00 GMT"

    python = Path(WAYBACK).with_name("python")
    output = subprocess.check_output([python, "-c", CLIENT, f"{aggregator.base_url}/timegate/", web.home])
    mementos = json.loads(output)["mementos"]
    years = {name: memento["datetime"][:4] for name, memento in mementos.items()}
    assert years.items() >= {"first": "2015", "closest": "2018", "last": "2021"}.items()

    # This replaces the list of archives, which the first server follows, so it comes last.
    north = web.entries[0]
    mistyped = north | {"id": "mistyped", "timemap": north["timemap"].replace("/web/", "/wbe/")}
    assert serve(mistyped).get_timemap(web.home).text.endswith("mistyped: wrong_collection\n")


@pytest.mark.parametrize(("key", "path"), [("cdx", "cdx"), ("cdx", "cdx?output=json"), ("timegate", "")])
def test_pywb_can_be_listed_by_its_cdx_api_or_its_timegate_alone(serve, web, key, path):
    base = web.entries[0]["timegate"]
    aggregator = serve({"id": "north", key: base + path})
    closest = aggregator.get(f"/memento/2016/{web.home}")
    assert closest.headers["Location"].replace("mp_/", "/") == f"{base}20150101000000/{web.home}"
    memento_list = aggregator.get_timemap(web.home).json()["mementos"]["list"]
    assert [memento["datetime"][:4] for memento in memento_list] == ["2015", "2021"]
    assert aggregator.get_timemap(f"{web.home}absent").status == 404


@pytest.mark.parametrize(
    ("key", "path"),
    [
        ("cdx", "cdx"),
        ("timemap", "timemap/link/"),
        ("timemap", "timemap/cdxj/"),
        ("timegate", ""),
        ("timegate", "mp_/"),
    ],
)
def test_a_fuzzy_match_is_not_a_holding(serve, web, key, path):
    base = web.entries[1]["timegate"]
    with urlopen(f"{base}cdx?url={QUERY_PAGE}?id=2") as response:
        assert b"is_fuzzy" in response.read()
    aggregator = serve({"id": "south", key: base + path, "replay": base})
    for route in ("memento/2019", "timemap/link"):
        queries = ("id=2", "id=1&lang=en", "LANG=en&id=%31")
        assert [aggregator.get(f"/{route}/{QUERY_PAGE}?{query}").status < 400 for query in queries] == [
            False,
            True,
            True,
        ]
    assert aggregator.get_timemap(f"{QUERY_PAGE}?id=2").status == 404


def test_a_cdx_response_that_pywb_truncates_at_the_limit_is_continued(serve, web):
    response = serve({"id": "south", "cdx": f"{web.entries[1]['timegate']}cdx?limit=3"}).get_timemap(OFTEN_CAPTURED)
    assert (response.headers["X-Memento-Count"], response.get_archive_ids("Failed")) == ("7", [])


def test_pywb_replays_through_the_aggregator_with_the_documented_configuration(serve, web, tmp_path):
    (config,) = read_code_blocks("docs/archives.md", "yaml")
    (tmp_path / "config.yaml").write_text(config.replace("http://127.0.0.1:1208", serve(*web.entries).base_url))
    with run_pywb(tmp_path) as front:
        for year, expected in ((2014, b"2015 at north"), (2018, b"2018 at south")):
            with urlopen(f"{front}/all/{year}mp_/{web.home}") as replayed:
                assert replayed.read() == expected
        with urlopen(f"{front}/all/timemap/link/{web.home}") as timemap:
            assert timemap.read().count(b'rel="memento"') == 3
