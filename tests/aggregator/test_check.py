import time

from archivesift.aggregator.check import check_archives
from archivesift.aggregator.lookup.state import connect_state_database
from archivesift.aggregator.options import CheckArchivesOptions
from archivesift.memento.client.usage import UsageStore
from tests.builders.archives import make_status_handler, write_archive_list

URI = "http://example.test/"
HOLDINGS = {URI: ["20200101000000"]}


def test_each_entry_gets_a_verdict_from_at_most_one_request(workspace, archives, tmp_path):
    entries = [
        archives.add("working", HOLDINGS, known_uri=URI),
        archives.add("ia", {"https://www.stanford.edu/": ["20200101000000"]}),  # The built-in `known_uri`.
        archives.add("empty", known_uri=URI),
        archives.add("forbidden", handler=make_status_handler(403), known_uri=URI),
        archives.add("challenge", handler=make_status_handler(200, b"<html>Are you human?"), known_uri=URI),
        archives.add("busy", handler=make_status_handler(429), known_uri=URI),
        archives.add("unspecified"),
        archives.add("disabled", known_uri=URI, ignore=True),
    ]
    list_path = write_archive_list(tmp_path / "archives.json", entries)
    result = check_archives(workspace, CheckArchivesOptions(archives=str(list_path)))
    assert [check.verdict for check in result.checks] == [
        "ok",
        "ok",
        *["disable"] * 3,
        "retry",
        "no_known_uri",
        "ignored",
    ]
    assert [len(archive.targets) for archive in entries] == [1] * 6 + [0] * 2
    assert "HTTP 403" in result.build_report().to_markdown() and not result.is_passed


def test_the_command_fails_until_the_broken_entry_is_ignored(cli, archives, tmp_path):
    working, broken = archives.add("a", HOLDINGS, known_uri=URI), archives.add("b", known_uri=URI)
    for is_ignored, exit_code in ((False, 1), (True, 0)):
        list_path = write_archive_list(tmp_path / "archives.json", [working, broken.entry | {"ignore": is_ignored}])
        assert cli("archives", "check", "--archives", list_path).exit_code == exit_code


def test_an_archive_in_backoff_is_judged_by_its_last_failure(workspace, archives, tmp_path):
    entries = [archives.add(reason, HOLDINGS, known_uri=URI) for reason in ("timeout", "too_many_requests")]
    with connect_state_database(workspace) as connection:
        for archive in entries:
            with UsageStore(connection).edit_usage(archive.archive_id) as usage:
                usage.failure_count, usage.last_failure, usage.paused_until = 5, archive.archive_id, time.time() + 900
    options = CheckArchivesOptions(archives=str(write_archive_list(tmp_path / "archives.json", entries)))
    assert [check.verdict for check in check_archives(workspace, options).checks] == ["disable", "retry"]
    assert not any(archive.targets for archive in entries)
