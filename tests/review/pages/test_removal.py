"""Removing a file, a corpus or a collection through the review page."""

from urllib.parse import urlencode

import polars as pl
import pytest

from archivesift.deposit.export.writers import PendingExport, _write_marker
from archivesift.documents.labels.hold_sheets import load_holds
from archivesift.documents.labels.holds import hold_corpus
from archivesift.documents.labels.load import load_labels
from archivesift.documents.labels.options import HoldOptions
from archivesift.documents.search.policy import CollectingPolicy, Topics
from archivesift.documents.search.policy_store import save_policy
from archivesift.reports.report import Report
from archivesift.runs.inbox import list_finished_files
from archivesift.store.registry import Registry
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, make_pdf, make_response
from tests.review.review_client import COMMAND, REPORTS, ParsedPage, extract_error, get_current_decision

pytestmark = pytest.mark.slow


def remove_target(client, *, name="", **target):
    """Confirm the removal of `target`, and return the text of the last page."""
    page = client.get_page("/remove", **target)
    assert not COMMAND.search(page.text)
    url, fields = page.parse_form(urlencode(target).replace("&", "&amp;").replace("+", r"\+"))
    return client.finish_job(url, data={"seen": fields["seen"], "name": name})


def count_rows(workspace, corpus):
    tables = ("sources", "captures", "documents", "texts", "pages", "anchors", "page_issuers", "pdf_addresses")
    query = "select count(*) from stored.{} where corpus = $corpus"
    return {table: workspace.query(query.format(table), corpus=corpus).item() for table in tables}


def test_a_removed_file_takes_only_its_own_pdfs_and_keeps_their_decisions(ann, service, loaded_workspace):
    shared, own = make_pdf("The harbour report. " * 20), make_pdf("A private letter. " * 20)
    (directory := loaded_workspace.inbox / "documents" / "site").mkdir()
    home = make_response(b"<a href='a.pdf'>Report</a>", "Content-Type: text/html", url="http://example.test/")
    (directory / "right.warc").write_bytes(home + make_response(shared))
    load_paths(loaded_workspace, [directory], corpus="site")
    expected = count_rows(loaded_workspace, "site")
    page = make_response(b"<a href='b.pdf'>Letter</a>", "Content-Type: text/html", url="http://example.test/b")
    wrong = page + make_response(shared) + make_response(own, url="http://example.test/b.pdf")
    (directory / "wrong.warc").write_bytes(wrong)
    load_paths(loaded_workspace, [directory], corpus="site")
    expected_with_both = count_rows(loaded_workspace, "site")
    service.set_corpora("reports", ["site"])
    ann.decide(compute_sha256(own), "out")
    service.synchronise()

    result = remove_target(ann, folder="site", file="wrong.warc")
    assert "Finished" in result and "site: 1 PDF" in result and "decisions on 1 PDF" in result
    assert count_rows(loaded_workspace, "site") == expected
    assert ann.browse() == [compute_sha256(shared)]
    assert ann.get(f"/pdfs/{compute_sha256(shared)}.pdf").content == shared
    assert list_finished_files(loaded_workspace, "documents", debounce_seconds=0)["site"] == [directory / "right.warc"]

    (loaded_workspace.quarantine / "inbox/documents/site/wrong.warc").rename(directory / "wrong.warc")
    load_paths(loaded_workspace, [directory], corpus="site")
    service.synchronise(is_urgent=True)
    assert ann.browse(decision="out") == [compute_sha256(own)]
    assert count_rows(loaded_workspace, "site") == expected_with_both


def test_a_corpus_goes_with_its_last_file(ann, service):
    for file_name in ("damaged.pdf", "markup.pdf"):
        assert "Finished" in remove_target(ann, folder="odd", file=file_name)
    assert service.list_collections()["edge-cases"] == []


def test_a_removed_corpus_leaves_the_inbox_and_keeps_its_decisions(ann, service, loaded_workspace):
    ann.get_page("/collections/edge-cases/review").decide("in")
    assert "Finished" in remove_target(ann, corpus="odd")
    assert list(service.count_statuses()) == ["crawl"]
    assert list_finished_files(loaded_workspace, "documents", debounce_seconds=0) == {}
    assert len(list((loaded_workspace.quarantine / "inbox/documents/odd").iterdir())) == 2
    assert loaded_workspace.query("from labels").height == 1
    assert "0 PDFs" in ann.get_page("/collections/edge-cases").text


def test_a_held_corpus_and_unlisted_files_are_refused(ann, loaded_workspace):
    hold_corpus(loaded_workspace, "reports", "odd")
    for target in ({"corpus": "odd"}, {"folder": "odd", "file": "markup.pdf"}):
        assert "is held" in extract_error(ann.get("/remove", params=target).text)
    for target in ({"corpus": ".."}, {"corpus": "absent"}, {"file": "../workspace.json"}, {"collection": "absent"}, {}):
        assert ann.post("/remove", params=target).status_code == 400


def test_a_collection_with_decisions_needs_its_name_and_leaves_a_copy(ann, service, loaded_workspace, crawl):
    first, second = (pdf.sha256 for pdf in crawl.documents[:2])
    ann.get_page("/collections/edge-cases")
    stale_page = ann.get_page("/remove", collection="reports")
    ann.decide(first, "in", note="ours")
    ann.get_document(second).hold()
    (directory := loaded_workspace.inbox / "labels" / "reports").mkdir()
    (directory / "sheet.csv").write_text(f"sha256,label\n{first},yes\n")
    empty = {"files": {}, "data": {}, "settings": {}, "scores": pl.DataFrame(), "card": Report("Card")}
    Registry(loaded_workspace).publish("reports", kind="classifier", method="bow", seed=0, **empty)
    assert "has changed" in stale_page.submit_form("reports", name="reports").error
    assert "To confirm" in extract_error(remove_target(ann, collection="reports"))

    assert "Finished" in remove_target(ann, collection="reports", name="reports")
    assert (list(service.list_collections()), Registry(loaded_workspace).list_names()) == (["edge-cases"], [])
    assert ann.get(REPORTS).status_code == 404 and not directory.exists()
    other_page = ann.get_page("/collections/edge-cases/review").decide("in")
    assert service.open_collection("edge-cases").count_decisions().accepted == 1, other_page.text

    service.create_collection("reports", ["crawl"])
    assert get_current_decision(service, first) is None and not service.open_collection("reports").holds.active
    (copy,) = loaded_workspace.quarantine.glob("collections/reports/*")
    load_holds(loaded_workspace, copy / "holds.csv", HoldOptions(file=copy / "holds.csv", collection="reports"))
    load_labels(loaded_workspace, copy / "labels.csv", collection="reports")
    service.synchronise()
    assert get_current_decision(service, first) == ("in", "Ann", "ours")
    assert list(service.open_collection("reports").holds.active) == [second]


def test_the_copy_of_a_collection_has_each_policy_revision_with_its_confirmed_lists(ann, loaded_workspace):
    confirmed = CollectingPolicy(Topics(["report"], ["wells", "water quality"]), Topics([], ["drafts"]))
    save_policy(loaded_workspace, "reports", "Reports about water")
    save_policy(loaded_workspace, "reports", "Reports about wells", confirmed=confirmed, saved_by="Ann")
    assert "Finished" in remove_target(ann, collection="reports", name="reports")
    (path,) = loaded_workspace.quarantine.glob("collections/reports/*/policy_revisions.csv")
    revisions = pl.read_csv(path).select("text", "included_kinds", "included_subjects", "excluded_subjects")
    assert revisions.rows() == [
        ("Reports about water", None, None, None),
        ("Reports about wells", "report", "wells; water quality", "drafts"),
    ]


def test_a_collection_with_a_deposit_is_refused(ann, loaded_workspace, crawl):
    row = pl.DataFrame({"sha256": [crawl.documents[0].sha256], "format": "bagit"})
    loaded_workspace.append_rows({"collection": "reports", "kind": "exports"}, "exports", row, collection="reports")
    assert "1 deposit" in ParsedPage(ann, ann.post("/remove?collection=reports")).error
    assert "Finished" in remove_target(ann, collection="edge-cases")


def test_a_deposit_that_was_killed_before_its_record_also_prevents_removal(ann, loaded_workspace, crawl, tmp_path):
    pending = PendingExport("reports", "bagit", str(tmp_path / "bag"), [crawl.documents[0].sha256], 1, is_built=True)
    pending.staging_path.parent.mkdir()
    _write_marker(loaded_workspace, pending)
    assert "1 deposit" in ParsedPage(ann, ann.post("/remove?collection=reports")).error
