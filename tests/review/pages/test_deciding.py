import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from archivesift.clock import utc_now
from archivesift.documents.labels import journal
from archivesift.documents.labels.journal import flush_decisions
from archivesift.documents.labels.load import load_labels
from archivesift.review.service import ReviewService
from tests.review.review_client import REPORTS, ReviewClient, wait_for_training

pytestmark = pytest.mark.slow


def read_labels(workspace):
    flush_decisions(workspace)
    return {row["sha256"]: row for row in workspace.query("select * from labels").iter_rows(named=True)}


def test_a_decision_is_stored_with_reviewer_time_and_note(ann, loaded_workspace):
    before, item = utc_now(), ann.get_next_item("random")
    ann.decide(**item, verdict="in", note="Série annuelle")
    label = read_labels(loaded_workspace)[item["sha256"]]
    assert (label["in_scope"], label["decided_by"], label["note"]) == (True, "Ann", "Série annuelle")
    assert label["is_random"] and before < label["decided_at"] < utc_now()
    assert "1 PDF drawn at random, of which 1 belonged" in ann.get(REPORTS).text


def test_undo_goes_back_step_by_step_and_shows_each_pdf_again(ann, loaded_workspace):
    served = []
    for verdict in ("in", "skip", "out"):
        served.append(ann.get_next_item())
        ann.decide(**served[-1], verdict=verdict)
    assert len(read_labels(loaded_workspace)) == 2
    for item in reversed(served):
        ann.get_next_item()
        ann.undo()
        assert ann.get_next_item() == item
    ann.undo()
    assert read_labels(loaded_workspace) == {}
    assert loaded_workspace.query("select * from label_history").height > 2


def test_undo_restores_a_label_from_a_spreadsheet(ann, service, loaded_workspace, crawl):
    ann.get_next_item()
    load_labels(loaded_workspace, crawl.labels, collection="reports")
    service.synchronise()
    pdf = next(pdf for pdf in crawl.documents if pdf.in_scope)
    ann.decide(pdf.sha256, "out")
    assert not read_labels(loaded_workspace)[pdf.sha256]["in_scope"]
    ann.undo()
    label = read_labels(loaded_workspace)[pdf.sha256]
    assert label["in_scope"] and label["source"].endswith("labels.csv")


def test_undo_leaves_what_someone_else_has_decided_since(ann, bo, loaded_workspace, crawl):
    first, second = (pdf.sha256 for pdf in crawl.documents[:2])
    ann.decide([first, second], "in")
    bo.decide(first, "out")
    ann.undo()
    assert {key: label["decided_by"] for key, label in read_labels(loaded_workspace).items()} == {first: "Bo"}
    history = ann.get(f"{REPORTS}/documents/{first}").text
    assert history.index("by Bo") < history.index("by Ann")


def test_two_people_at_once_read_every_pdf_once(ann, bo, loaded_workspace, crawl):
    def read(client):
        while item := client.get_next_item("random"):
            client.decide(**item, verdict="out")

    with ThreadPoolExecutor() as executor:
        list(executor.map(read, [ann, bo]))
    assert {label["decided_by"] for label in read_labels(loaded_workspace).values()} == {"Ann", "Bo"}
    history = loaded_workspace.query("select sha256 from label_history")["sha256"]
    assert sorted(history) == sorted(pdf.sha256 for pdf in crawl.documents)


def test_versions_are_decided_together_except_one_that_has_a_label(ann, loaded_workspace, crawl):
    original, reprint, other_original, other_reprint = (crawl.documents[index].sha256 for index in (7, 14, 22, 29))
    assert "2 versions in" in ann.get(f"{REPORTS}/documents/{original}").text
    ann.decide(original, together="in")
    ann.decide(other_reprint, "out")
    ann.decide(other_original, together="in")
    verdicts = {key: label["in_scope"] for key, label in read_labels(loaded_workspace).items()}
    assert verdicts == {original: True, reprint: True, other_original: True, other_reprint: False}


def test_the_model_learns_from_one_example_and_gives_reasons(ann, crawl):
    truth = {pdf.sha256: pdf.in_scope for pdf in crawl.documents}
    ann.decide(next(key for key, is_in_scope in truth.items() if is_in_scope), "in")
    positive_count = 0
    for _ in range(8):
        item = ann.get_next_item()
        ann.decide(**item, verdict="in" if truth[item["sha256"]] else "out")
        positive_count += truth[item["sha256"]]
    assert positive_count >= 5  # Random order finds about two.
    assert '<li class="tag in">“' in ann.get(f"{REPORTS}/documents/{item['sha256']}").text


def test_a_wrong_label_is_served_in_the_doubtful_order(ann, service, crawl):
    mistake = next(pdf.sha256 for pdf in crawl.documents if pdf.in_scope)
    accepted = [pdf.sha256 for pdf in crawl.documents if pdf.in_scope and pdf.sha256 != mistake]
    ann.decide(accepted, "in")
    ann.decide([pdf.sha256 for pdf in crawl.documents if pdf.sha256 not in accepted], "out")
    wait_for_training(service)
    assert ann.get_next_item("doubtful") == {"sha256": mistake, "route": "doubtful"}
    assert "without this label" in ann.get(f"{REPORTS}/review?order=doubtful").text


def test_an_interrupted_flush_loses_and_duplicates_nothing(ann, loaded_workspace, crawl, monkeypatch):
    def record_and_die(*args, record=journal.record_decisions, **options):
        record(*args, **options)
        raise KeyboardInterrupt

    ann.decide(crawl.documents[0].sha256, "in")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal, "record_decisions", record_and_die)
        flush_decisions(loaded_workspace)
    ann.decide(crawl.documents[1].sha256, "out")
    assert (flush_decisions(loaded_workspace), flush_decisions(loaded_workspace)) == (2, 0)
    assert loaded_workspace.query("select * from label_history").height == 2


def test_a_decision_that_cannot_be_saved_is_not_confirmed(ann, service, crawl):
    ann.get_next_item()
    with closing(sqlite3.connect(service.journal.path)) as database:
        database.execute("create trigger full before insert on decisions begin select raise(fail, 'disk full'); end")
    page = ann.get_document(crawl.documents[0].sha256).decide("in", note="a long note")
    assert (page.status, page.note) == (503, "a long note") and str(service.journal.path) in page.error
    assert ann.browse(decision="in") == []


def test_skips_draws_and_undo_survive_a_restart(ann, loaded_workspace):
    for verdict in ("skip", "out", "in"):
        ann.decide(**ann.get_next_item("random"), verdict=verdict)
    with closing(ReviewService(loaded_workspace)) as restarted:
        client = ReviewClient.from_service(restarted, "Ann")
        assert (
            restarted.open_collection("reports").estimate_remainder().sample_size,
            len(client.browse(decision="skip")),
        ) == (2, 1)
        client.undo()
        assert client.browse(decision="in") == []
