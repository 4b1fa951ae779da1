"""A file lookup's workbook, SQL view, chart and log."""

import logging
import threading
from datetime import datetime

import openpyxl
import polars as pl
import pytest

from archivesift.aggregator.lookup import outbox
from archivesift.errors import InputError
from archivesift.files.workbooks import MAX_CELL_CHARACTERS, write_workbook
from archivesift.reports.blocks import Chart
from archivesift.store.locks import Lock
from tests.links.captures import ARTICLE, ERROR, add_replay_archive
from tests.messages import raises_error

GOOD, BAD, MISSING = "http://good.test/", "http://bad.test/", "http://missing.test/"
SHEET = f"url,date,note\n{GOOD}#page=12,2020-01-03,=1+1\n{BAD},2020-05-01,007\n{MISSING},,#N/A"


@pytest.fixture
def archive(archives):
    return add_replay_archive(archives, "a", {GOOD: {2020: ARTICLE}, BAD: {2020: ERROR}})


def test_a_workbook_keeps_text_as_text_and_the_cited_fragment(run_lookup, archive, tmp_path):
    (tmp_path / "in.csv").write_text(SHEET)
    run_lookup([archive], "--input", tmp_path / "in.csv", "--output", tmp_path / "o.XLSX", "--datetime-column", "date")
    with (tmp_path / "o.XLSX").open("rb") as file:
        columns = {header.value: cells for header, *cells in openpyxl.load_workbook(file).active.columns}
    assert [(cell.value, cell.data_type) for cell in columns["note"]] == [("=1+1", "s"), ("007", "s"), ("#N/A", "s")]
    assert columns["memento_datetime"][0].value == datetime(2020, 1, 1) and columns["days_away"][0].value == 2
    assert columns["uri_m"][0].value == archive.get_uri_m("20200101000000", f"{GOOD}#page=12")


def test_a_workbook_escapes_control_characters_and_never_truncates(tmp_path):
    write_workbook(pl.DataFrame({"=name": ["a\x0bb"]}), path := tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(path).active.values) == [("=name",), ("a_x000B_b",)]
    with raises_error(InputError, path=path):
        write_workbook(pl.DataFrame({"note": ["x" * (MAX_CELL_CHARACTERS + 1)]}), path)


def test_the_view_has_the_latest_run_and_respects_no_record_and_forget(run_batch, archive, workspace, cli):
    query = "select row_number, uri_r, archived, verification from link_results order by row_number"
    run_batch([archive], SHEET, "--no-record")
    assert workspace.query(query).is_empty()
    run_batch([archive], BAD)
    run_batch([archive], SHEET)
    expected = [(1, GOOD, "yes", "verified"), (2, BAD, "no", "error_status"), (3, MISSING, "no", None)]
    assert workspace.query(query).rows() == expected
    assert cli("forget", "bad.test").exit_code == 0
    assert workspace.query(query).rows() == expected[::2]
    assert BAD not in workspace.query("select uri_r from stored.link_results")["uri_r"]


def test_the_report_has_a_chart_of_copies_by_year(run_batch, archive, monkeypatch):
    monkeypatch.setattr("archivesift_flows.cli.aggregator.show_report", (shown := []).append)
    run_batch([archive], SHEET, "--datetime-column", "date")
    [chart] = [block for block in shown[0].blocks if isinstance(block, Chart)]
    [axes] = chart.drawing().axes
    heights = {bars.get_label(): [bar.get_height() for bar in bars] for bars in axes.containers}
    assert heights == {"good": [1, 0], "bad": [1, 0], "missing": [0, 1], "unknown": [0, 0]}


@pytest.mark.parametrize("lock", [Lock.AGGREGATOR_OUTBOX, Lock.AGGREGATOR_STATE])
def test_a_wait_for_a_servers_flush_is_not_logged(workspace, caplog, lock):
    caplog.set_level(logging.INFO)
    with workspace.lock(lock):
        (thread := threading.Thread(target=outbox.flush_attempts, args=[workspace])).start()
        thread.join(0.1)
        assert thread.is_alive()
    thread.join()
    assert not caplog.records
