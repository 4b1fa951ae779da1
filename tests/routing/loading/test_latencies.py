import json

import pytest

from archivesift.errors import InputError
from archivesift.routing.loading.latencies import load_latencies


def read_samples(workspace):
    return workspace.query("select archive_id, seconds from latencies order by all").rows()


def make_log_line(origin, info, start, role="timemapfetch"):
    event = {"origin": origin, "role": role, "info": info, "start": start * 10**9, "end": start * 10**9 + 25 * 10**7}
    return f"BENCHMARK: 2020/01/01 00:00:00.000000 1 {json.dumps(event)}\n"


@pytest.mark.parametrize(
    "text",
    [
        "archive_id,seconds\nia,0.25\nia,0.25\npt,1.5\n",
        "Timings\nArchive;Response time (s)\nIA;0,25\nia;0,25\n\narquivo.pt;1,500\n",
        "archive\tlatency_ms\nia\t250\nia\t250\npt\t1500\n",
    ],
)
def test_samples_load_once_in_any_format(text, save, workspace):
    assert load_latencies(workspace, [save("times", text)]).is_changed
    assert not load_latencies(workspace, [save("copy", text)]).is_changed
    assert read_samples(workspace) == [("ia", 0.25), ("ia", 0.25), ("pt", 1.5)]


def test_invalid_times_are_rejected(save, workspace, cli):
    path = save("times", "archive_id,seconds\nia,1\nia,-1\nia,inf\nia,slow\n,1\nia,\nia,4000\nTotal,9\n")
    assert "1 kept, 7 set aside" in cli("routing", "load-latencies", path).stdout
    assert read_samples(workspace) == [("ia", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("archive,time\nia,250", "no column 'seconds' or 'milliseconds'"), ("archive;ms\nia;1,500", "'1,500'")],
)
def test_an_unknown_unit_is_not_guessed(text, message, save, workspace):
    with pytest.raises(InputError, match=message):
        load_latencies(workspace, [save("times", text)])


def test_a_log_gives_the_times_of_answers_and_may_grow(save, workspace):
    log = (
        make_log_line("AGGREGATOR", "Session created", 1, role="createsess")
        + make_log_line("web.archive.org", "TimeMap fetched from web.archive.org", 2)
        + make_log_line("pt", "Response error in pt, Status: 503", 3)
    )
    load_latencies(workspace, [save("log", log)])
    load_latencies(workspace, [save("log", log + make_log_line("pt", "Response error in pt, Status: 404", 4))])
    assert read_samples(workspace) == [("ia", 0.25), ("pt", 0.25)]


@pytest.mark.realdata
def test_memgators_log(shared, workspace):
    result = load_latencies(workspace, [shared / "formats/memgator/benchmark.log"])
    assert result.by_archive.select("archive", "samples").rows() == [("pywb", 22), ("q", 20)]
