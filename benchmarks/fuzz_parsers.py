"""Fuzz our parsers with atheris (`pip install atheris`).

    python benchmarks/fuzz_parsers.py timemaps|indexes|uris|datetimes [-max_total_time=120]

Each target checks a promise beyond "nothing crashes". A failing input is saved in the current folder.
"""

import io
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path

import atheris
import polars as pl

with atheris.instrument_imports(include=["archivesift", "dateutil", "idna"]):
    from archivesift.errors import InputError
    from archivesift.files.containers import Member
    from archivesift.files.dates import parse_date
    from archivesift.memento import uris
    from archivesift.memento.archives import ArchiveList
    from archivesift.memento.datetimes import MIN_DATETIME, parse_datetime
    from archivesift.memento.timemap_readers import TimeMapError
    from archivesift.memento.timemaps import parse_timemap
    from archivesift.routing.loading.indexes import is_index, read_captures
    from archivesift.routing.loading.timemaps import read_response

ARCHIVES = ArchiveList.load()
CASES = Path(__file__).parents[1] / "tests/cases/timemaps"


def fuzz_timemaps(data: bytes) -> None:
    response = read_response(iter([data.decode(errors="replace")]))
    _ = response.date, response.get_link("original")
    with suppress(TimeMapError):
        timemap = parse_timemap(data, base="http://archive.test/tm/x", timegate="http://archive.test/")
        assert len(set(timemap.mementos)) == len(timemap.mementos)
        for timestamp, uri_m in timemap.mementos:
            assert timestamp >= MIN_DATETIME
            uri_m.encode()  # It can be stored and sent.
            ARCHIVES.identify_archive(uri_m)


def fuzz_indexes(data: bytes) -> None:
    if is_index(data.decode(errors="replace")):
        with suppress(InputError):
            for captures, _ in read_captures(Member("index", data, io.BytesIO(data)), datetime(2030, 1, 1)):
                assert all(map(uris.is_valid_uri, captures["uri_r"]))
                assert captures["captured_at"].null_count() == 0


def fuzz_uris(data: bytes) -> None:
    texts = [uris.unwrap_uri(text) for text in data.decode(errors="replace").split("\n")]
    expected = [(uris.get_uri_key(text), uris.get_host(text), uris.get_domain(text)) for text in texts]
    assert uris.describe_uris(pl.Series(texts)).rows() == expected
    for text, (key, host, _) in zip(texts, expected, strict=True):
        ARCHIVES.resolve_name(text)
        assert key is None or uris.get_uri_key(uris.add_default_scheme(text)) == key
        assert host is None or uris.get_host(f"http://{host}/") == host


def fuzz_datetimes(data: bytes) -> None:
    text = data.decode(errors="replace")
    for order in (None, "dmy", "mdy"):
        assert (timestamp := parse_date(text, order=order)) is None or timestamp.tzinfo is None
    if (timestamp := parse_datetime(text)) and timestamp >= MIN_DATETIME:
        assert timestamp.tzinfo is UTC
        assert parse_datetime(format_datetime(timestamp, usegmt=True)) == timestamp.replace(microsecond=0)


TARGETS = {
    "timemaps": (
        fuzz_timemaps,
        [
            *(path.read_text() for path in CASES.iterdir()),
            '{"original_uri": "http://q.test/", "mementos": {"list": [{"datetime": "2020-01-01T00:00:00Z", '
            '"uri": "//a.test/\\u00e9\\ud83d\\ude00"}]}, "pages": {"next": {"uri": "../2"}}, "n": 1e5}',
            '!meta {"original_uri": "http://q.test/"}\n20200101000000 {"uri": "/1\\ud83d\\ude00"}\n',
            'test,q)/ 20200101000000 {"url": "http://q.test/"}\n',
            '# GET /timemap/http://q.test/\nHTTP/1.1 200 OK\nLink: <q.test>; rel="original"\nDate: 2020\n\n',
        ],
    ),
    "indexes": (
        fuzz_indexes,
        [
            " CDX N b a m s\ntest,q)/ 20200101000000 http://q.test/ text/html 200\n",
            'test,q)/ 20200101000000 {"url": "http://q.test/\\u00e9"}\n',
            '{"urlkey": "test,q)/", "timestamp": "20200101000060", "url": "http://q.test/"}\n',
        ],
    ),
    "uris": (
        fuzz_uris,
        ["https://u@www.Bücher.test:443/a?b#c\nhttp://[::1]:80/\n1.2.3.4", "http%3A%2F%2Fb%C3%BC.test.%2F"],
    ),
    "datetimes": (
        fuzz_datetimes,
        ["Wed, 01 Jan 2020 00:00:00 +0100", "2020-01-01T00:00:00.5Z", "20200101000000", "13/2/20 1:30 PM", "45323.5"],
    ),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        atheris.Setup([sys.argv[0], corpus, "-seed=1", "-timeout=10", "-max_total_time=120", *sys.argv[2:]], target)
        atheris.Fuzz()
