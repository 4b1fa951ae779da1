"""Cold start of a collection: ranking by a policy, and filtering by kind."""

import pytest

from archivesift.documents.features.document_types import KINDS
from archivesift.documents.search.policy import CollectingPolicy, Topics
from archivesift.documents.search.policy_store import read_policy, save_policy
from tests.review.review_client import MARKUP, REPORTS

pytestmark = pytest.mark.slow


def get_next_kinds(client, crawl, count):
    """Skip the next `count` PDFs of the queue, and return their true kinds."""
    kinds, items = {pdf.sha256: pdf.kind for pdf in crawl.documents}, []
    for _ in range(count):
        items.append(client.get_next_item())
        client.decide(**items[-1], verdict="skip")
    return [kinds[item["sha256"]] for item in items]


def test_a_policy_orders_the_queue_before_any_label(ann, crawl, restart):
    assert "IncludedAgendaorminutes" in ann.get_page(REPORTS).submit_form("/policy", policy="Minutes.").text.replace(
        " ", ""
    )
    (ann,) = restart("Ann")
    assert get_next_kinds(ann, crawl, 3) == ["minutes"] * 3
    assert "policy orders the queue" in ann.get_page().text


def test_a_policy_without_a_topic_is_rejected_and_redisplayed(ann, service):
    form = {"name": "new", "corpora": "crawl", "policy": "All of them."}
    response = ann.post("/collections", data=form)
    assert response.status_code == 400 and "All of them.</textarea>" in response.text and 'value="new"' in response.text
    assert "new" not in service.list_collections()
    assert "Start reviewing" in ann.post("/collections", data=form | {"policy": "Reports."}).text


def test_confirmed_lists_order_the_queue_whatever_the_text(ann, crawl, service):
    lists = {"included_kinds": "minutes", "excluded_kinds": "report", "excluded_subjects": "Eau Potable; c++,"}
    page = ann.get_page(REPORTS).submit_form("/policy", policy=f"Procès-verbaux {MARKUP}", save="lists", **lists)
    assert "Confirmed by Ann" in page.text and MARKUP not in page.html
    expected = CollectingPolicy(Topics(["minutes"], []), Topics(["report"], ["eau potable", "c++"]))
    assert read_policy(service.workspace, "reports") == expected
    assert get_next_kinds(ann, crawl, 3) == ["minutes"] * 3


def test_an_exception_is_shown_and_edited_beside_its_kind(ann, service):
    page = ann.get_page(REPORTS).submit_form("/policy", policy="No minutes except the Senate's.")
    assert "except with “senate”" in page.text and 'name="exceptions" value="senate"' in page.html
    exceptions = [{"minutes": "Senate, Board of Trustees", "form": "not ticked"}.get(kind, "") for kind in KINDS]
    page.submit_form("/policy", save="lists", excluded_kinds="minutes", exceptions=exceptions)
    assert read_policy(service.workspace, "reports").exceptions == {"minutes": ["senate", "board of trustees"]}


@pytest.mark.parametrize(
    "lists",
    [
        {"included_kinds": "form", "excluded_kinds": "form"},
        {"included_subjects": "Wells", "excluded_subjects": "wells"},
        {"included_kinds": "novel"},
    ],
)
def test_invalid_lists_are_rejected_and_redisplayed(ann, service, lists):
    page = ann.get_page(REPORTS).submit_form("/policy", policy="My text", save="lists", **lists)
    assert page.status == 400 and page.error and "My text</textarea>" in page.html
    assert read_policy(service.workspace, "reports") is None


def test_a_concurrent_edit_shows_both_texts_and_loses_neither(ann, bo, service):
    stale_page = bo.get_page(REPORTS)
    ann.get_page(REPORTS).submit_form("/policy", policy="Reports on wells.")
    conflict = stale_page.submit_form("/policy", policy="Theses.")
    assert conflict.status == 409 and "by Ann" in conflict.text
    assert "Reports on wells." in conflict.text and "Theses.</textarea>" in conflict.html
    assert read_policy(service.workspace, "reports").included.kinds == ["report"]
    saved = conflict.submit_form("/policy", policy="Theses.")
    assert read_policy(service.workspace, "reports").included.kinds == ["paper"]
    assert "Reports on wells." in saved.text.partition("Earlier versions")[2]


def test_a_running_page_applies_a_policy_from_another_process(service):
    state = service.open_collection("reports")
    save_policy(service.workspace, "reports", "Minutes.")
    service.synchronise()
    assert state.trainer.policy.included.kinds == ["minutes"]


def test_filter_by_kind(ann, crawl):
    minutes = {pdf.sha256 for pdf in crawl.documents if pdf.kind == "minutes"}
    matches = set(ann.browse(kind="minutes"))
    assert len(matches & minutes) > len(matches | minutes) / 2
