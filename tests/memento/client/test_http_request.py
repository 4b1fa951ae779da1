from aiohttp import web

from tests.builders.archives import make_delay_handler, make_status_handler

URI = "http://example.test/"
HELD = {URI: ["20200101000000"]}


def test_an_exclusion_refuses_one_uri_and_any_other_403_is_a_failure(query_archive, archives):
    excluding = archives.add(
        "a", handler=make_status_handler(403, X_Archive_Wayback_Runtime_Error="Blocked Site Error")
    )
    assert [result.failure.reason for result in query_archive(excluding, *[URI] * 5)] == ["refused_uri"] * 5
    assert query_archive(archives.add("b", handler=make_status_handler(403)), URI)[0].failure.reason == "access_denied"


def test_a_redirect_to_a_known_mirror_is_followed_without_the_entrys_headers(query_archive, archives, tmp_path):
    keys = []

    async def record_key(request):
        keys.append(request.headers.get("X-Key"))

    async def redirect(request):
        await record_key(request)
        return web.Response(status=302, headers={"Location": mirror.origin + request.raw_path})

    mirror = archives.add("mirror", HELD, handler=record_key)
    archive = archives.add("a", handler=redirect, headers={"X-Key": "hush"})
    assert query_archive(archive, URI)[0].failure.reason == "other_host"
    (tmp_path / "archives.csv").write_text(f"archive_id,hosts\na,{mirror.origin.removeprefix('http://')}\n")
    assert query_archive(archive, URI)[0].outcome == "hit"
    assert keys == ["hush", "hush", None]


def test_an_entry_has_its_own_timeout_and_user_agent(query_archive, archives):
    slow = archives.add("slow", handler=make_delay_handler(100), timeout_seconds=0.05)
    assert query_archive(slow, URI)[0].failure.reason == "timeout"
    default, custom = archives.add("plain"), archives.add("own", user_agent="Library/1")
    query_archive(default, URI), query_archive(custom, URI)
    assert (default.user_agent, custom.user_agent) == ("ours", "Library/1")
