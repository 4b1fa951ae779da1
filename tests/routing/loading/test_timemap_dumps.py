import gzip
import hashlib
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from archivesift.errors import InputError
from archivesift.files.containers import UnpackingError
from tests.builders.packing import make_tar, make_zip
from tests.messages import assert_message, get_logged_message, raises_error

CASES = Path(__file__).parents[2] / "cases/timemaps"
HOSTS = {"ia": "web.archive.org/web", "pt": "arquivo.pt/wayback", "own": "own.test"}


def make_timemap(name, *archives, more=""):
    mementos = "".join(
        f',\n<http://{HOSTS[archive]}/20200101000000/http://{name}.test/>; rel="memento"' for archive in archives
    )
    return f'<http://{name}.test/>; rel="original"{mementos}{more}'


def make_response(status, body="", *, name=None, headers=""):
    request = f"# GET /timemap/link/http://{name}.test/\n" if name else ""
    return f"{request}HTTP/1.1 {status} Text\r\nDate: Fri, 01 Jan 2021 00:00:00 GMT\r\n{headers}\r\n{body}"


def make_uri_list(*names):
    return "\n".join(f"http://{name}.test/" for name in names)


FILES = {"1": make_timemap("a", "ia", "pt").encode(), "2": gzip.compress(make_timemap("b", "ia").encode())}


@pytest.mark.parametrize("packing", ["directory", "files", "tar", "zip"])
def test_the_timemaps_of_a_dump_imply_each_others_misses(packing, save, load, outcomes):
    if packing in ("tar", "zip"):
        load(save("dump", {"tar": make_tar, "zip": make_zip}[packing](FILES)))
    else:
        paths = [save(f"dump/{name}/timemap", data) for name, data in FILES.items()]
        load(*paths if packing == "files" else [paths[0].parents[1]])
    assert outcomes() == {"a": "+ia +pt", "b": "+ia -pt"}


def test_a_directory_that_grows_stays_one_dump(save, load, outcomes):
    load(save("dump/2", make_timemap("b", "ia")).parent)
    assert load(save("dump/1", make_timemap("a", "pt")).parent).files_skipped == 1
    load(save("other/1", make_timemap("c", "own")).parent)
    assert outcomes() == {"a": "-ia +pt", "b": "+ia -pt", "c": "+own.test"}


def test_a_timemap_saved_again_supersedes_the_old_one(save, load, outcomes):
    load(save("dump/1", make_timemap("a", "ia", "pt")))
    load(save("dump/1", make_timemap("a", "ia")))
    assert outcomes() == {"a": "+ia -pt"}


@pytest.mark.parametrize(
    "more",
    [
        ',<http://aggregator.test/2>; rel="timemap"',
        ",\n<http://arqui",
        ',<http://web.archive.org/web/timemap/link/http://b.test/>; rel="self"',
    ],
    ids=["paged", "cut", "from one archive"],
)
def test_part_of_an_answer_gives_hits_and_no_misses(more, save, load, outcomes):
    load(save("1", make_timemap("a", "pt")), save("2", make_timemap("b", "ia", more=more)))
    assert outcomes() == {"a": "-ia +pt", "b": "+ia"}


def test_timemaps_joined_into_one_file_are_not_taken_for_one(save, load, outcomes):
    result = load(save("joined", make_timemap("a", "ia") + "\n" + make_timemap("b", "pt")))
    assert outcomes() == {}
    assert "several URIs" in result.build_report().to_markdown()


def test_saved_headers_give_the_date_and_a_404_is_a_miss(save, load, outcomes, workspace):
    load(
        save("1", make_response(302) + make_response(200, make_timemap("a", "ia"))),
        save("2", make_response(404, "404 page not found", name="b")),
        save("http%3A%2F%2Fc.test%2F.link", make_response(404)),
        save("http%3A%2F%2Fd.test%2F.link", make_response(404)),
    )
    assert outcomes() == {"a": "+ia", "b": "-ia", "c": "-ia", "d": "-ia"}
    assert workspace.query("select distinct polled_at from outcomes").item() == datetime(2021, 1, 1)


def test_archives_that_our_aggregator_skipped_or_that_failed_it_are_not_misses(save, load, outcomes):
    answers = [
        make_response(200, make_timemap("a", "ia", "pt")),
        make_response(200, make_timemap("b", "ia"), headers="X-Archives-Failed: \r\nX-Archives-Skipped: \r\n"),
        make_response(200, make_timemap("c", "ia"), headers="X-Archives-Failed: pt\r\n"),
        make_response(404, name="d", headers="X-Archives-Skipped: pt\r\n"),
    ]
    paths = [save(f"dump/{number}", answer) for number, answer in enumerate(answers)]
    load(*paths, asked=save("asked", make_uri_list(*"abcd")))
    assert outcomes() == {"a": "+ia +pt", "b": "+ia -pt", "c": "+ia"}


def test_asked_uris_with_no_timemap_are_misses_and_failures_are_not(save, load, outcomes, workspace):
    directory = save("dump/1", make_timemap("a", "ia").replace("<http://a.", "<https://www.a.", 1)).parent
    save("dump/2", make_timemap("b", more=',<http://aggregator.test/2>; rel="timemap"'))
    save("dump/3", make_response(503, name="c"))
    save("dump/4", make_response(404, "<html>No such collection</html>", name="d"))
    save("dump/http%3A%2F%2Fe.test%2F", "")
    save(f"dump/{hashlib.md5(b'http://f.test/').hexdigest()}.json", "<html>Offline</html>")
    save(f"dump/{hashlib.sha1(b'http://g.test/').hexdigest()}.txt", "Bad gateway")
    save("dump/5", make_response(404))
    uri_list = save("dump/asked.txt", make_uri_list(*"abcdefgh"))
    assert load(directory, asked=uri_list).counts.requested_miss_count == 1
    assert outcomes() == {"https://www.a": "+ia", "h": "-ia"}
    assert workspace.query("select count(*) from uris").item() == 2
    assert not load(directory, asked=uri_list).is_changed


def test_failures_that_name_no_uri_do_not_become_misses(save, load, outcomes):
    with raises_error(InputError, failure_count=1, miss_count=1):
        load(save("1", make_timemap("a", "ia")), save("2", ""), asked=save("asked", make_uri_list("a", "b")))
    assert outcomes() == {"a": "+ia"}


def test_one_unidentified_failure_among_many_misses_is_counted(save, load, caplog):
    names = (f"n{number}" for number in range(100))
    load(save("1", make_timemap("a", "ia")), save("2", ""), asked=save("asked", make_uri_list("a", *names)))
    assert_message(get_logged_message(caplog), failure_count=1, miss_count=100)


def test_a_later_timemap_replaces_the_miss(save, load, outcomes):
    uri_list = save("asked", make_uri_list("a", "b"))
    load(save("dump/1", make_timemap("a", "ia")).parent)
    load(uri_list.parent / "dump", asked=uri_list)
    assert outcomes() == {"a": "+ia", "b": "-ia"}
    load(save("dump/2", make_response(200, make_timemap("b", "ia"))).parent, asked=uri_list)
    assert outcomes() == {"a": "+ia", "b": "+ia"}


def test_a_truncated_archive_records_no_misses_for_requested_uris(save, load, outcomes):
    save("dump/part2", make_tar(FILES)[:700])
    with pytest.raises(InputError) as raised:
        load(save("dump/1", make_timemap("c", "ia")).parent, asked=save("asked", make_uri_list("a", "b", "c")))
    assert (type(raised.value.__cause__), outcomes()) == (UnpackingError, {"c": "+ia"})


def test_files_of_one_archive_answer_for_it_alone(save, load, outcomes, caplog):
    uri_list = save("asked", make_uri_list("a", "b"))
    load(save("ia/1", make_timemap("a", "ia", "pt")), archive="ia", asked=uri_list)
    load(save("own/1", make_timemap("b", "own")), archive="ours", asked=uri_list)
    assert outcomes() == {"a": "+ia -ours", "b": "-ia +ours"}
    assert "no listed archive" not in caplog.text


def test_edge_cases(load, workspace, caplog):
    result = load(CASES)
    counts = dict.fromkeys(["comma", "semicolon", "backslash", "firstlast", "dup", "baddate", "paged"], 1)
    held = workspace.query("select uri_r[15:], memento_count from holdings where archive_id = 'archive.test'")
    assert dict(held.rows()) == counts | {"quote": 3, "future": 2}
    assert workspace.query("select count(*) from outcomes where not is_held").item() == 0
    assert (result.counts.accepted_count, result.counts.rejected.total()) == (9, 2)
    assert_message(get_logged_message(caplog), host_names="archive.test")


@pytest.mark.realdata
@pytest.mark.parametrize("name", ["timemaps", "timemap-dump.tar.gz"])
def test_real_timemaps(name, shared, load, workspace):
    load(shared / "formats" / name)
    expected = pl.read_csv(shared / "formats" / f"{name.removesuffix('.tar.gz')}-expected.csv")
    holdings = workspace.query("select uri_r, archive_id, memento_count from holdings")
    assert set(holdings.rows()) == set(expected.drop("file").drop_nulls().rows())
    assert set(workspace.query("from uris")["uri_r"]) == set(holdings["uri_r"])


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("server", "suffix"), [(server, suffix) for server in ("pywb", "memgator") for suffix in ("link", "json", "cdxj")]
)
def test_recorded_answers(server, suffix, shared, load, outcomes, workspace):
    directory = shared / "formats" / server
    load(directory / f"timemap_{suffix}.http", *directory.glob("timemap*miss.http"), *directory.glob("*wrong*"))
    assert outcomes() == {"absent": "-127.0.0.1:9102", "example": "+127.0.0.1:9102"}
    assert workspace.query("select memento_count from holdings").item() == 3
