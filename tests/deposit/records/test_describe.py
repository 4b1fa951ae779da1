import pytest

from archivesift.deposit.export.plan import ExclusionReason, plan_export
from archivesift.deposit.records import extract_metadata
from archivesift.deposit.records.extract_metadata import describe_collection, describe_pdfs
from archivesift.documents.labels.hold_sheets import load_holds
from archivesift.documents.labels.options import HoldOptions
from archivesift.messages import Operation, RunOperation
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import make_endless_pdf, make_response
from tests.builders.title_pages import HASHES, PDFS, REPORT, accept_pdfs, make_html_response
from tests.builders.workspaces import create_workspace
from tests.messages import assert_message, get_error, get_logged_message, get_report_message

pytestmark = pytest.mark.slow


def test_each_value_has_its_origin_and_an_unknown_one_is_null(workspace, record):
    query = "select field, origin, confidence from record_values where sha256 = $sha256"
    origins = {field: rest for field, *rest in workspace.query(query, sha256=HASHES["report"]).iter_rows()}
    assert origins["title"][0] == "page 1, line 2"
    assert all(0 < confidence < 1 for _, confidence in origins.values())
    assert (record("report")["language"], record("report")["rights"]) == ("en", None)
    assert (record("untitled")["title"], record("untitled")["confidence"]) == (None, 0)


def test_issues_share_a_serial_and_keep_their_printed_date(record):
    first, second = record("first issue"), record("second issue")
    assert first["serial"] == second["serial"] == "Valley Forestry Newsletter"
    assert (first["title"], first["date"]) == ("Valley Forestry Newsletter: Vol. 3, No. 1", "1996-03")
    assert record("old plan")["serial"] is None


def test_a_later_pdf_at_the_same_address_replaces_the_earlier(record):
    assert (record("new plan")["replaces"], record("old plan")["replaces"]) == (HASHES["old plan"], None)


def test_only_accepted_pdfs_are_read_and_only_when_something_changed(tmp_path, workers):
    workspace = create_workspace(tmp_path / "new-workspace")
    (crawl := tmp_path / "crawl").mkdir()
    captures = (make_response(PDFS[name], url=f"http://a.test/{name}.pdf") for name in ("untitled", "report"))
    (crawl / "1.warc").write_bytes(b"".join(captures))
    load_paths(workspace, [crawl], corpus="crawl", workers=workers)
    accept_pdfs(workspace, [HASHES["untitled"]])
    assert [describe_collection(workspace, "c").extracted_count for _ in range(2)] == [1, 0]

    (crawl / "2.warc").write_bytes(make_html_response("http://a.test/", '<a href="untitled.pdf">Map of the fords</a>'))
    load_paths(workspace, [crawl], corpus="crawl", workers=workers)
    assert describe_collection(workspace, "c").extracted_count == 1
    assert workspace.query("select title from records").rows() == [("Map of the fords",)]


def test_a_pdf_with_a_missing_source_is_extracted_from_stored_text_until_it_is_restored(tmp_path, workers, caplog):
    workspace = create_workspace(tmp_path / "new-workspace")
    (file := tmp_path / "report.pdf").write_bytes(REPORT)
    load_paths(workspace, [file], corpus="loose", workers=workers)
    file.rename(away := tmp_path / "away")
    assert [describe_pdfs(workspace, [HASHES["report"]]) for _ in range(2)] == [1, 0]
    assert_message(get_logged_message(caplog), remedy=RunOperation(Operation.RELOCATE, ("OLD", "NEW")))
    assert workspace.query("select doi from records").item() == "10.1234/trout.12"
    away.rename(file)
    assert describe_pdfs(workspace, [HASHES["report"]]) == 1


def test_a_pdf_that_times_out_is_extracted_without_its_layout(workspace, record, monkeypatch):
    monkeypatch.setattr(extract_metadata, "READER_VERSION", 0)
    monkeypatch.setattr(extract_metadata, "TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(
        extract_metadata, "read_pdfs", lambda _, sha256s: [(each, make_endless_pdf()) for each in sha256s]
    )
    assert describe_pdfs(workspace, [HASHES["report"]]) == 1
    assert record("report")["date"] == "2004-05-17"


def test_the_command_reports_and_names_invalid_arguments(cli, workspace):
    assert cli("documents", "describe", "--collection", "c").exit_code == 0
    report = describe_collection(workspace, "c").build_report()
    assert_message(get_report_message(report), record_count=6, extracted_count=0)
    assert_message(get_error(cli("documents", "describe", "--collection", "x")).message, collection="x")
    refused = cli("documents", "describe", "--collection", "c", "--constant", "doi=1")
    assert_message(get_error(refused).message, field="doi")
    assert cli("documents", "describe").exit_code == 2


def test_a_plan_holds_a_pdf_that_only_its_unextracted_record_matches(tmp_path, workers):
    workspace = create_workspace(tmp_path / "new-workspace")
    page = make_html_response("http://a.test/", '<a href="untitled.pdf">Map of the fords</a>')
    (crawl := tmp_path / "crawl.warc").write_bytes(
        make_response(PDFS["untitled"], url="http://a.test/untitled.pdf") + page
    )
    load_paths(workspace, [crawl], corpus="crawl", workers=workers)
    accept_pdfs(workspace, [HASHES["untitled"]])
    (sheet := tmp_path / "holds.csv").write_text("title\nMap of the fords\n")
    assert load_holds(workspace, sheet, HoldOptions(collection="c")).pdf_count == 0
    assert plan_export(workspace, "c").exclusion_counts == {ExclusionReason.HELD: 1}
