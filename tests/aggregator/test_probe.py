import pytest
from aiohttp import web

from archivesift.errors import InputError
from archivesift.memento.client import rate_limiter
from archivesift.messages import QueryView, Rerun
from tests.builders.archives import make_status_handler, write_archive_list
from tests.messages import assert_message, get_error

ONE = ["20200101000000"]
URIS = [f"http://example.test/{number}" for number in range(6)]


@pytest.fixture
def run_probe(cli, tmp_path):
    def run(fake_archives, *options, lines=URIS):
        (tmp_path / "uris.txt").write_text("\n".join(lines))
        list_path = write_archive_list(tmp_path / "archives.json", fake_archives)
        return cli(
            "routing",
            "probe",
            tmp_path / "uris.txt",
            "--archives",
            list_path,
            "--dataset",
            "first",
            "--rate",
            1000,
            *options,
        )

    return run


def test_a_probe_polls_every_archive_once_and_rejects_invalid_lines(run_probe, archives, workspace, reports):
    fake_archives = [archives.add("a", {URIS[0]: ONE}), archives.add("b")]
    lines = [*URIS, URIS[0], "not a uri"]
    for lookup_count in (12, 0):
        run_probe(fake_archives, lines=lines)
        assert_message(reports[-1], lookup_count=lookup_count, remedy=QueryView("rejects"))
    assert all(sorted(archive.timemap_requests) == URIS for archive in fake_archives)
    assert workspace.query("select count(*), count_if(is_held) from outcomes where dataset = 'first'").row(0) == (12, 1)
    assert workspace.query("select position, content from rejects").rows() == [(8, "not a uri")]
    assert isinstance(get_error(run_probe(fake_archives, lines=["not a uri"])), InputError)


def test_a_probe_stops_at_the_quota_and_resumes_later(run_probe, archives, reports):
    archive = archives.add("a")
    assert run_probe([archive], "--daily-quota", 4).exit_code == 1
    assert_message(reports[0], unknown_count=2, remedy=Rerun())
    assert run_probe([archive]).exit_code == 0 and not reports[1].remedies
    assert sorted(archive.timemap_requests) == URIS


def test_a_probe_keeps_the_servers_limits_and_always_records(run_probe, serve, archives, workspace):
    serve(archive := archives.add("a"), daily_quota=4, no_record=True).stop()
    assert run_probe([archive]).exit_code == 1
    assert len(archive.timemap_requests) == workspace.query("select count(*) from outcomes").item() == 4


def test_a_probe_waits_out_a_429_and_aborts_a_dead_archive(run_probe, archives, workspace, monkeypatch):
    monkeypatch.setattr(rate_limiter, "FAILURES_BEFORE_ABORT", 3)
    busy, dead = archives.add("busy"), archives.add("dead", handler=make_status_handler(500))

    async def throttle_once(request):
        busy.handler = None
        return web.Response(status=429, headers={"Retry-After": "1"})

    busy.handler = throttle_once
    assert "error_status" in run_probe([busy, dead], "--concurrency", 1).stdout
    assert busy.arrivals[1] - busy.arrivals[0] >= 1
    assert workspace.query("select archive_id, count(*) from outcomes group by all").rows() == [("busy", 6)]


def test_a_probe_gets_past_excluded_sites_and_does_not_ask_for_them_again(run_probe, archives, workspace):
    excluded = make_status_handler(403, X_Archive_Wayback_Runtime_Error="AdministrativeAccessControlException")

    async def handle(request):
        return None if request.raw_path.endswith("/5") else await excluded(request)

    archive = archives.add("a", {URIS[5]: ONE}, handler=handle)
    assert [run_probe([archive]).exit_code for _ in range(2)] == [0, 0]
    assert sorted(archive.timemap_requests) == URIS
    assert workspace.query("select uri_r from outcomes").rows() == [(URIS[5],)]
