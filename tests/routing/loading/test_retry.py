"""Files without valid rows, retries, size limits and system errors."""

import bz2
import errno
import gzip
import shutil

import pytest

from archivesift.errors import InputError
from archivesift.files import containers
from archivesift.files.text import MAX_LINE_CHARACTERS
from archivesift.routing.loading import timemaps
from archivesift.routing.loading.latencies import load_latencies
from tests.builders.packing import make_tar, make_zip

HEADER = b"url,archive\n"


@pytest.fixture
def nested(save):
    inner = make_zip({"b.csv": HEADER + b"http://b.test/,ia\nhttp://c.test/,ia\n"})
    outer = make_tar({"a.csv": HEADER + b"http://a.test/,ia\n", "inner.tar": make_tar({"inner.zip": inner})})
    return save("outer.tar.gz", gzip.compress(outer))


def make_failing_function(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EMFILE, errno.ENOMEM, errno.ESTALE, errno.EIO])
def test_a_system_error_stops_the_run_and_marks_nothing_as_read(number, nested, load, outcomes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", make_failing_function(OSError(number, "Trouble")))
        with pytest.raises(OSError, match="Trouble"):
            load(nested, strict=False)
    assert outcomes() == {}
    assert (load(nested).counts.rejected.total(), set(outcomes())) == (0, {"a", "b", "c"})


def test_retry_reloads_rejects_and_overrides_no_later_poll(nested, save, load, outcomes, workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", make_failing_function(containers.LayerError("it ends early", "")))
        assert load(nested).counts.rejected.total() == 1
    later = save("later.csv", "url,archive,outcome\nhttp://a.test/,ia,miss\nhttp://b.test/,ia,miss\n")
    load(later)
    assert load(nested).files_read == 0
    assert load(nested, later, retry=True).files_read == 1
    assert outcomes() == {"a": "-ia", "b": "-ia", "c": "+ia"}
    assert workspace.query("from rejects").is_empty()
    assert load(nested, retry=True).files_read == 0


def test_a_row_that_is_still_bad_is_in_rejects_once(save, load, workspace):
    path = save("a.csv", HEADER + b"http://a.test/,ia\nnonsense here,ia\n")
    for _ in range(3):
        assert load(path, retry=True).counts.rejected.total() == 1
    assert workspace.query("from rejects").height == 1


@pytest.mark.parametrize(("rows", "cause"), [(b"not a uri,ia\n", "URI is invalid"), (b"", "no rows")])
def test_a_file_of_which_no_row_is_kept_is_an_error_each_time(rows, cause, save, load, workspace):
    path = save("a.csv", HEADER + rows)
    for _ in range(2):
        with pytest.raises(InputError, match=cause):
            load(path)
    for _ in range(2):
        result = load(path, strict=False)
        assert (cause in result.unusable[path], result.files_skipped) == (True, 0)
    assert workspace.query("from rejects").height == 1


def test_response_times_of_which_none_is_kept_are_an_error(save, workspace):
    with pytest.raises(InputError, match="not a number of seconds"):
        load_latencies(workspace, [save("times.csv", "archive,seconds\nia,slow\n")])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lambda data: make_zip({"a.csv": data})])
@pytest.mark.parametrize("rows", [b"\n" * 20_000, b"\r" * 20_000, (b"x" * 20_000 + b",ia\n") * 200], ids=len)
def test_compressed_text_over_the_expansion_limit_raises(pack, rows, save, load, outcomes, monkeypatch):
    monkeypatch.setattr(containers, "BASE_TEXT_BYTES", 100_000)
    with pytest.raises(InputError) as raised:
        load(save("packed", pack(HEADER + b"http://a.test/,ia\n" + rows)))
    assert (type(raised.value.__cause__), outcomes()) == (containers.ExpansionError, {})


LINES = {
    "table": ("url,archive\n", "http://{}.test/,ia"),
    "index": ("", "key 20200101000000 http://{}.test/ text/html 200 X 1"),
    "json lines": ("", '{{"url": "http://{}.test/", "archive": "ia"}}'),
}


@pytest.mark.parametrize("length", [MAX_LINE_CHARACTERS + 1, 3 * MAX_LINE_CHARACTERS])
@pytest.mark.parametrize(("header", "line"), LINES.values(), ids=LINES)
def test_a_line_over_its_limit_is_rejected(header, line, length, save, load, outcomes):
    lines = [line.format("a"), line.format("b").ljust(length - 1) + "x", line.format("c")]
    result = load(save("dump", header + "\n".join(lines)), archive="ia")
    assert (set(outcomes()), result.counts.rejected.total()) == ({"a", "c"}, 1)


@pytest.mark.parametrize(
    "pack",
    [bytes, gzip.compress, lambda data: make_zip({"a": data}), lambda data: gzip.compress(make_tar({"a": data}))],
    ids=["plain", "gzip", "zip", "tar.gz"],
)
@pytest.mark.parametrize(("excess_bytes", "expected_counts"), [(0, [4000]), (1, [])])
def test_a_timemap_over_the_size_limit_is_unknown(
    pack, excess_bytes, expected_counts, save, load, workspace, monkeypatch
):
    link = ',<https://archive.ph/{}>; rel="memento"; datetime="Wed, 01 Jan 2020 00:00:00 GMT"'
    data = ('<http://a.test/>; rel="original"' + "".join(map(link.format, range(4000)))).encode()
    monkeypatch.setattr("archivesift.files.text._CHUNK_BYTES", 2048)
    monkeypatch.setattr(timemaps, "MAX_TIMEMAP_BYTES", len(data) - excess_bytes)
    load(save("long", pack(data)), asked=save("asked", "http://a.test/"))
    assert workspace.query("from holdings")["memento_count"].to_list() == expected_counts
    assert workspace.query("from rejects")["content"].to_list() == ["http://a.test/"] * excess_bytes
    assert workspace.query("from outcomes where not is_held").is_empty()


def test_bytes_of_an_index_that_are_not_utf8_are_percent_encoded(save, load, workspace):
    load(save("index", b"key 20200101000000 http://a.test/r\xe9sum\xe9 text/html 200 X 1\n"), archive="ia")
    assert workspace.query("select uri_r from holdings").item() == "http://a.test/r%E9sum%E9"


def test_rows_from_an_incomplete_line_are_replaced_when_the_file_has_grown(save, load, outcomes):
    content = "uri_r,archive_id\nhttp://a.test/,ia\nhttp://b.test/,loc\n"
    load(save("x.csv", content[:-2]))
    assert outcomes() == {"a": "+ia -lo", "b": "-ia +lo"}
    load(save("x.csv", content))
    assert outcomes() == {"a": "+ia -loc", "b": "-ia +loc"}


def test_other_content_under_the_same_name_removes_nothing(save, load, outcomes):
    load(save("x.csv", "uri_r,archive_id\nhttp://a.test/,ia"))
    load(save("x.csv", "uri_r,archive_id\nhttp://bb.test/,ia"))
    assert outcomes() == {"a": "+ia", "bb": "+ia"}
