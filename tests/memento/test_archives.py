import json

import pytest

from archivesift.errors import InputError
from archivesift.memento.archives import ArchiveList
from archivesift.memento.endpoints import read_endpoints
from tests.messages import raises_error

ARCHIVES = ArchiveList.load()


@pytest.mark.parametrize(
    ("uri_m", "archive_id"),
    [
        ("https://archive.ph/2020/http://a.test/", "archive.is"),
        ("//wayback.archive-it.org/all/2020/http://a.test/", "archiveit"),
        ("http://WWW.webarchive.org.uk:80/wayback/", "blarchive"),
        ("https://web.archive.org.au/awa/2020/http://web.archive.org/", "nla"),
        ("http://pandora.nla.gov.au/pan/1", "nla"),
        ("http://perma-archives.org/warc/2020/http://a.test/", "perma"),
        ("http://nukrobi2.nuk.uni-lj.si:8080/wayback/", "si"),
        ("http://eresources.nlb.gov.sg/webarchives/wayback/2020/http://a.test/", "sg"),
        ("http://eresources.nlb.gov.sg/newspapers/1", "eresources.nlb.gov.sg"),
        ("http://notarchive.org/1", "notarchive.org"),
        ("/web/2020/http://a.test/", None),
    ],
)
def test_the_archive_comes_from_host_and_path(uri_m, archive_id):
    assert ARCHIVES.identify_archive(uri_m) == archive_id


def test_ids_names_and_hosts_resolve_to_one_id():
    assert {ARCHIVES.resolve_name(name) for name in ("IA", "Internet Archive", "web.archive.org")} == {"ia"}
    assert ARCHIVES.resolve_name("Our Own") == "our own"


def test_the_papers_proxied_archives_are_not_native():
    assert not any(map(ARCHIVES.is_native, ["es", "gcwa", "hr", "nara", "pt", "sg", "si", "webcite"]))
    assert all(map(ARCHIVES.is_native, ["ia", "loc", "archive.is", "unlisted"]))


def test_a_workspace_adds_archives_and_hosts(tmp_path):
    (tmp_path / "archives.csv").write_text(
        "Our archives\nID;Hosts;Native\nstate;wayback.archive-it.org/1234;No\nia;ia.test:8080\npt;;yes\n"
    )
    archives = ArchiveList.load(tmp_path)
    addresses = ["wayback.archive-it.org/1234/x", "wayback.archive-it.org/12345/x", "ia.test:8080/", "archive.org/"]
    assert [archives.identify_archive(f"http://{address}") for address in addresses] == [
        "state",
        "archiveit",
        "ia",
        "ia",
    ]
    assert (archives.is_native("state"), archives.is_native("pt")) == (False, True)


def test_a_bad_row_of_the_users_list_is_named(tmp_path):
    (tmp_path / "archives.csv").write_text("archive_id,hosts\nmine,a..test\n")
    with raises_error(InputError, host="a..test", **{"row['line']": 2}):
        ArchiveList.load(tmp_path)


def make_entry(listed_id, host, **overrides):
    return {"id": listed_id, "timemap": f"http://{host}/timemap/", "timegate": f"http://{host}/", **overrides}


def load_endpoints(tmp_path, entries):
    (tmp_path / "archives.json").write_text(entries if isinstance(entries, str) else json.dumps(entries))
    return read_endpoints(tmp_path / "archives.json", ARCHIVES)


def test_entries_match_by_id_or_host_and_never_share_an_id(tmp_path):
    entries = [
        make_entry("old", "wayback.archive-it.org", ignore=True),
        make_entry("web.archive.org", "mirror.test"),
        make_entry("ait", "wayback.archive-it.org"),
        make_entry("Mine", "127.0.0.1:8080"),
    ]
    assert [e.archive_id for e in load_endpoints(tmp_path, entries)] == ["old", "ia", "archiveit", "mine"]


@pytest.mark.parametrize(
    ("entries", "parameter"),
    [
        ("[{", "error"),
        ({}, "path"),
        ([{"id": "a"}], "location"),
        ([make_entry("a", "a.test"), make_entry("A", "b.test")], "repeated"),
        ([make_entry("a", "a.test", ignore="false")], "expected"),
        (" " * 2**22 + "[]", "MAX_LIST_CHARACTERS"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_list_of_endpoints_names_the_cause(tmp_path, entries, parameter):
    with pytest.raises(InputError) as raised:
        load_endpoints(tmp_path, entries)
    assert list(raised.value.message.parameters)[-1] == parameter


@pytest.mark.parametrize(
    "overrides",
    [
        {"headers": {"X-Key": "secret\r\nHost: b"}},
        {"headers": ["secret"]},
        {"timeout_seconds": "secret"},
        {"cdx": "ftp://me:secret@a.test/"},
        {"user_agent": 5},
    ],
)
def test_a_bad_value_is_named_and_not_repeated(tmp_path, overrides):
    with raises_error(InputError, key=next(iter(overrides))) as raised:
        load_endpoints(tmp_path, [make_entry("a", "a.test", **overrides)])
    assert "secret" not in str(raised.value)


def test_an_address_gets_its_final_slash_unless_it_has_a_query(tmp_path):
    entry = {"id": "a", "timemap": "http://a.test/timemap/link", "timegate": "http://a.test/gate?url="}
    (endpoint,) = load_endpoints(tmp_path, [entry])
    assert (endpoint.timemap, endpoint.timegate) == ("http://a.test/timemap/link/", "http://a.test/gate?url=")


@pytest.mark.parametrize(
    ("overrides", "replay"),
    [
        ({"cdx": "http://a.test/cdx/search/cdx?output=json"}, "http://a.test/web/"),
        ({"cdx": "http://a.test/all/cdx"}, "http://a.test/all/"),
        ({"cdx": "http://a.test/all-cdx"}, "http://a.test/all/"),
        ({"cdx": "http://a.test/cdx", "timegate": "http://a.test/awa/mp_/"}, "http://a.test/awa/"),
        ({"cdx": "http://a.test/cdx", "replay": "http://b.test/play"}, "http://b.test/play/"),
    ],
)
def test_the_captures_of_a_cdx_api_are_replayed_at_the_default_url(tmp_path, overrides, replay):
    assert load_endpoints(tmp_path, [{"id": "a", **overrides}])[0].replay == replay


def test_an_unknown_key_logs_a_warning_with_the_likely_one(tmp_path, caplog):
    load_endpoints(tmp_path, [make_entry("a", "a.test", rtae=1, rate_limit=1, probability=0.5)])
    assert [record.msg.parameters["suggestions[0]"] for record in caplog.records] == ["rate", "rate"]


def test_only_hosts_that_are_named_in_full_are_mirrors(tmp_path):
    today, ia = load_endpoints(tmp_path, [make_entry("today", "archive.today"), make_entry("ia", "web.archive.org")])
    assert "archive.ph" in today.mirrors and ia.mirrors == ()


@pytest.mark.realdata
def test_memgators_lists_are_covered(shared):
    for path in (shared / "formats/archive-lists").iterdir():
        for endpoint in read_endpoints(path, ARCHIVES):
            assert ARCHIVES.identify_archive(endpoint.timegate) == endpoint.archive_id in ARCHIVES
