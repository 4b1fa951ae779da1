import json
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.memento import timemap_readers, timemaps
from archivesift.memento.datetimes import parse_datetime, parse_timestamp
from archivesift.memento.timemap_readers import TimeMapError
from archivesift.memento.timemap_writers import FORMATS, Listing
from archivesift.memento.timemaps import Memento, TimeMapReader, parse_timemap

CASES = Path(__file__).parents[1] / "cases/timemaps"
NEW_YEAR = datetime(2020, 1, 1, tzinfo=UTC)
ORIGINAL = '<http://q.test/>; rel="original"'
MEMENTO = '<http://archive.test/1>; rel="memento"; datetime="Wed, 01 Jan 2020 00:00:00 GMT"'


def read_case(name):
    return parse_timemap((CASES / f"{name}.link").read_bytes())


def parse_links(*parts, **options):
    return parse_timemap(",\n".join(parts).encode(), **options)


@pytest.mark.parametrize(
    ("name", "endings"),
    [
        ("comma", ["comma?a=0,1"]),
        ("semicolon", ["semicolon;jsessionid=1"]),
        ("backslash", ["backslash\\dir"]),
        ("firstlast", ["firstlast"]),
        ("dup", ["dup"]),
        ("baddate", ["baddate"]),
        ("future", ["future", "futuref"]),
        ("paged", ["paged"]),
    ],
)
def test_irregular_timemaps(name, endings):
    prefix = "http://archive.test/m/20200101000000/http://q.test/"
    assert read_case(name).mementos == [Memento(NEW_YEAR, prefix + ending) for ending in endings]


def test_a_quote_in_a_uri_does_not_swallow_the_next_links():
    assert [memento.datetime.day for memento in read_case("quote").mementos] == [1, 2, 3]


def test_pages_are_other_timemaps_and_not_other_formats_of_this_one():
    assert read_case("paged").pages == read_case("index").pages == ["http://archive.test/q/tm/http://q.test/page2"]
    self_links = '<https://archive.test/tm>; rel="timemap"', '<//archive.test/tm>; rel="self"'
    as_json = '<http://archive.test/json>; rel="timemap"; type="application/json"'
    assert parse_links(ORIGINAL, *self_links, as_json, MEMENTO).pages == []


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"<html><body>Temporarily offline</body></html>", b"Too many requests", b'{"error": "busy"}'),
        b'{"original_uri": "http://q.test/", "mementos": {"list": [',
        b'{"original_uri": "http://q.test/", "timegate_uri": "http://archive.test/", "error": "busy"}',
        f"{ORIGINAL},\n<http://archi".encode(),
        f"{ORIGINAL},\n".encode(),
        f'{ORIGINAL}, <http://archive.test/1>; rel="memento"; datetime="never"'.encode(),
    ],
)
def test_what_tells_nothing_is_not_an_empty_timemap(body):
    with pytest.raises(TimeMapError):
        parse_timemap(body)


@pytest.mark.parametrize("text", [ORIGINAL, '{"original_uri": "http://q.test/", "mementos": {"list": []}}'])
def test_an_empty_timemap_is_a_miss(text):
    assert parse_links(text) == timemaps.TimeMap("http://q.test/", [], [], 0)


@pytest.mark.parametrize(
    "link",
    [
        '<http://archive.test/1> ; DateTime = "Wed, 01 Jan 2020 00:00:00 GMT" ;REL=Memento',
        '<http://archive.test/1>\n  ; rel="first memento"\n  ; datetime="Wed, 1 Jan 2020 01:00:00 +0100"',
        '<http://archive.test/1>; title="a, <b>; \\"c\\""; rel="memento"; rel="self"; datetime="20200101"',
        '</1>; rel="memento"; datetime="2020-01-01T00:00:00Z"; license="http://a.test/;x"',
    ],
)
def test_what_the_link_grammar_allows(link):
    timemap = parse_links(ORIGINAL, link, base="http://archive.test/timemap/http://q.test/")
    assert (timemap.mementos, timemap.damaged_link_count) == ([(NEW_YEAR, "http://archive.test/1")], 0)


def test_a_damaged_link_costs_only_itself():
    timemap = parse_links(ORIGINAL, '<http://archive.test/0>; rel="mem', "<http://arch", MEMENTO)
    assert (len(timemap.mementos), timemap.damaged_link_count) == (1, 2)


def test_pywbs_rows_become_mementos_through_the_timegate():
    rows = ['test,q)/ 20200101000000 {"url": "q.test"}', '{"urlkey": "", "timestamp": "2020", "url": "q.test"}']
    for row in rows:
        (memento,) = parse_links(row, timegate="http://archive.test/").mementos
        assert memento.datetime == NEW_YEAR
        assert memento.uri_m.startswith("http://archive.test/2020")


def to_link_format(mementos):
    entries = (
        f'<{uri}>; rel="memento"; datetime="{format_datetime(captured_at, usegmt=True)}"'
        for captured_at, uri in mementos
    )
    return ",\n".join([ORIGINAL, *entries])


def to_json(mementos):
    entries = [{"datetime": captured_at.isoformat(), "uri": uri} for captured_at, uri in mementos]
    return json.dumps({"mementos": {"list": entries, "first": entries[0]}, "original_uri": "http://q.test/"})


def to_cdxj(mementos):
    rows = (f"{captured_at:%Y%m%d%H%M%S} {json.dumps({'uri': uri})}" for captured_at, uri in mementos)
    return "\n".join(['!meta {"original_uri": "http://q.test/"}', *rows])


WRITERS = st.sampled_from([to_link_format, to_json, to_cdxj])
DATETIMES = st.integers(10**9, 16 * 10**8).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))
URI_MS = st.text('aé,;"\\={%/?', max_size=12).map("http://archive.test/".__add__)
MEMENTOS = st.lists(st.tuples(DATETIMES, URI_MS), min_size=1, max_size=6, unique=True)


@given(MEMENTOS, WRITERS)
def test_each_syntax_gives_back_what_was_written(mementos, write):
    assert parse_links(write(mementos)) == timemaps.TimeMap("http://q.test/", mementos, [], 0)


@pytest.mark.parametrize("write", [to_link_format, to_json, to_cdxj])
def test_a_long_timemap_reads_the_same_in_chunks_of_any_size(write):
    mementos = [(NEW_YEAR, f"http://archive.test/{number},") for number in range(2000)]
    text = write(mementos)
    reader = TimeMapReader(text[start : start + 997] for start in range(0, len(text), 997))
    assert (list(reader), reader.damaged_link_count) == (mementos, 0)


@given(MEMENTOS, WRITERS, st.data())
def test_a_cut_timemap_never_invents_a_memento(mementos, write, data):
    text = write(mementos)
    with suppress(TimeMapError):
        assert set(parse_links(text[: data.draw(st.integers(0, len(text)))]).mementos) <= set(mementos)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (ORIGINAL + ",<" * 5000, "MAX_DAMAGED_LINKS"),
        ('{"mementos": ' + "[" * 100, "MAX_JSON_DEPTH"),
        ('{"mementos": {"list": "' + "x" * 2**20, "MAX_LINK_CHARACTERS"),
        ('!meta {"a": "' + "x" * 2**21, "MAX_LINE_CHARACTERS"),
    ],
    ids=["damage", "depth", "value", "line"],
)
def test_limits(text, limit):
    with pytest.raises(TimeMapError) as raised:
        parse_links(text)
    assert list(raised.value.message.parameters) == [limit]


def test_an_overlong_link_is_damage():
    long = MEMENTO.replace("/1", "/" + "x" * timemap_readers.MAX_LINK_CHARACTERS)
    timemap = parse_links(ORIGINAL, long, MEMENTO)
    assert len(timemap.mementos) == 1
    assert timemap.damaged_link_count


def test_timestamps_are_padded_to_the_start_of_their_period():
    assert parse_timestamp("2020") == parse_timestamp("2020010100") == NEW_YEAR
    assert [parse_timestamp(text) for text in ("20000800241623", "202", "٢٠٢٠")] == [None] * 3


@given(st.text("0123456789 :,-+TZGMJanWed", max_size=32))
def test_no_datetime_raises(text):
    parsed = parse_datetime(text)
    assert parsed is None or parsed.tzinfo is UTC


@pytest.mark.parametrize("write", [to_json, to_cdxj])
def test_half_a_surrogate_pair_does_not_reach_a_uri_m(write):
    with suppress(TimeMapError):
        (memento,) = parse_links(write([(NEW_YEAR, "http://archive.test/\ude00")])).mementos
        assert "\ude00" not in memento.uri_m


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_timemap_is_read_in_chunks(monkeypatch, format_name):
    mementos = [Memento(NEW_YEAR, f"http://archive.test/{number:03}/é") for number in range(100)]
    text = FORMATS[format_name][1](Listing.from_mementos("http://example.test/", "http://aggregator.test", mementos))
    chunks = [text[start : start + 47] for start in range(0, len(text), 47)]
    monkeypatch.setattr(timemaps, "_PREFIX_CHARACTERS", 400)
    assert list(TimeMapReader(chunks)) == mementos


@pytest.mark.parametrize(("charset", "path"), [(None, "caf%E9"), ("unknown", "caf%E9"), ("latin1", "café")])
def test_a_byte_that_the_charset_lacks_is_percent_encoded(charset, path):
    body = f"{ORIGINAL},{MEMENTO}".replace("/1", "/café").encode("latin-1")
    assert parse_timemap(body, charset=charset).mementos[0].uri_m == f"http://archive.test/{path}"
