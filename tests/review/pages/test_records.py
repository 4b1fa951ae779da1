import re
import zipfile
from contextlib import closing

import pytest

from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.deposit.records import catalogue
from archivesift.deposit.records.corrections import correct_record
from archivesift.documents.labels.journal import Journal
from archivesift.review.pages import record_selection
from archivesift.review.service import ReviewService
from archivesift.store.reader import build_hash_frame
from tests.builders.title_pages import HASHES, make_accepted_workspace, read_csv
from tests.builders.workspaces import copy_workspace
from tests.review.review_client import COMMAND, MARKUP, ReviewClient, run_server

pytestmark = pytest.mark.slow

TABLE = "/collections/c/records"
REPORT = f"{TABLE}/{HASHES['report']}"


@pytest.fixture(scope="module")
def accepted_template(tmp_path_factory):
    workspace = make_accepted_workspace(tmp_path_factory.mktemp("accepted"))
    Journal(workspace).set_corpora("c", ["crawl"])
    return workspace


@pytest.fixture
def workspace(accepted_template, tmp_path):
    return copy_workspace(accepted_template.root, tmp_path / "workspace")


@pytest.fixture
def ann(workspace):
    with closing(ReviewService(workspace)) as service:
        yield ReviewClient.from_service(service, "Ann")


def list_names(page):
    names = {digest: name for name, digest in HASHES.items()}
    return [names[digest] for digest in re.findall(r"/records/(\w{64})", page.html)]


def read_corrections(workspace):
    return dict(workspace.query("select field, value from record_corrections where is_standing").rows())


def test_the_least_certain_come_first_until_someone_checks_them(ann):
    table = ann.get_page(TABLE)
    assert list_names(table)[0] == "untitled"
    assert not COMMAND.search(table.text)
    assert list_names(ann.get_page(f"{TABLE}/serials", serial="Valley Forestry Newsletter")) == [
        "first issue",
        "second issue",
    ]
    assert list_names(ann.get_page(TABLE, words="LOVELACE trout")) == ["report"]

    editor = table.follow_link("No title was found")
    assert editor.submit_form(HASHES["untitled"], confirm="true").status == 400
    following = editor.submit_form(HASHES["untitled"], title=MARKUP, confirm="true")
    assert HASHES[list_names(table)[1]] in following.html
    table = ann.get_page(TABLE)
    assert list_names(table)[-1] == "untitled"
    assert MARKUP in table.text and MARKUP not in table.html


def test_two_people_correct_one_record_and_a_rejected_form_retains_its_values(ann, workspace):
    first, second = ann.get_page(REPORT), ann.get_page(REPORT)
    assert "From page 1, line 2" in first.text
    first.submit_form(HASHES["report"], title="Trout", number="12")
    title = "Trout in the Northern Valley: Four Summers of Counts"
    error_page = second.submit_form(HASHES["report"], title=title, number="13", date="soon")
    assert error_page.status == 400 and 'value="13"' in error_page.html
    saved = error_page.submit_form(HASHES["report"], title=title, number="13", authors="")
    assert read_corrections(workspace) == {"title": "Trout", "number": "13", "authors": ""}
    saved.submit_form(HASHES["report"], restore="authors")
    assert "Ada Lovelace" in ann.get_page(REPORT).html
    assert ann.get(f"{TABLE}/{'0' * 64}").status_code == 404


def test_many_records_are_read_by_a_job_and_corrected_in_a_sheet(ann, workspace, monkeypatch):
    monkeypatch.setattr(record_selection, "MAX_INLINE_RECORDS", 5)
    assert "Still to be read: 6 records" in ann.get_page(TABLE).text
    assert "Records read: 6" in ann.finish_job(f"{TABLE}/read")
    ann.post(f"{TABLE}/constants", data={"rights": "Open", "type": ""})
    sheet = ann.get(f"{TABLE}/sheet").content
    assert {row["rights"] for row in read_csv(sheet)} == {"Open"}
    edited = sheet.replace(b"Valley Water Board", b"Water Board")
    assert "Records changed: 1" in ann.finish_job(f"{TABLE}/sheet", files={"file": ("edited.csv", edited)})
    assert read_corrections(workspace) == {"publisher": "Water Board"}
    assert workspace.query("from exports").is_empty()


def test_a_title_that_is_corrected_in_a_browser_is_in_the_deposit_after_a_restart(browser_page, workspace):
    page, errors = browser_page, []
    page.on("pageerror", lambda error: errors.append(error))
    with run_server(workspace, page=page) as (_, url):
        page.goto(f"{url}/collections/c/documents/{HASHES['report']}")
        page.get_by_label("Your name").fill("Ann")
        page.keyboard.press("Enter")
        page.get_by_text("Ada Lovelace; Ludwig van Beethoven").wait_for()
        page.keyboard.press("e")
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("Trout is hoped for in Østdal")  # These letters are also shortcuts.
        page.keyboard.press("Enter")
        page.get_by_text("The record is saved.").wait_for()

    with run_server(workspace, page=page) as (_, url):
        page.goto(f"{url}/collections/c/export?include_unchecked=true")
        page.locator("[name=format][value=saf]").check()
        page.get_by_role("button", name="Export 6 PDFs").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        with zipfile.ZipFile(download.value.path()) as deposit:
            record = deposit.read(f"item_{HASHES['report'][:16]}/dublin_core.xml").decode()
    assert ">Trout is hoped for in Østdal<" in record
    assert errors == []


def test_the_editor_shows_and_sets_the_exported_form_of_each_name(ann):
    authors = "John Deere; Martin Luther King, Jr."
    assert "Exported as Deere, John" in ann.get_page(f"{REPORT}/names", authors=authors).text
    saved = ann.get_page(REPORT).submit_form(HASHES["report"], authors=authors, **{"kind:John Deere": "body"})
    assert "Exported as John Deere" in saved.text and "Exported as King, Martin Luther, Jr." in saved.text


def test_the_checking_path_visits_each_waiting_record(ann, workspace, monkeypatch):
    monkeypatch.setattr(catalogue, "MIN_UNCHECKED_TITLE_CONFIDENCE", 1)
    ann.get_page(TABLE)
    first, second, third, *others = sorted(HASHES.values())
    for sha256 in others:
        correct_record(workspace, sha256, {"title": "Given"})
    page = ann.get_page(TABLE).follow_link("Check them one by one")
    assert "Waiting for a check: 3 records" in page.text
    page = page.follow_link("Skip it")
    for sha256 in (second, third, first):
        page = page.submit_form(sha256, confirm="true", **({"title": "[Form]"} if sha256 == HASHES["untitled"] else {}))
    assert "No record waits for a check" in page.text


def test_every_page_and_search_has_the_corrected_title(ann, workspace):
    title, document = "Salmonids of Østdal", f"/collections/c/documents/{HASHES['report']}"
    assert title not in ann.get_page(document).text
    correct_record(workspace, HASHES["report"], {"title": title})
    for path in (document, "/collections/c/browse", "/collections/c/export"):
        assert title in ann.get_page(path).text
    assert ann.browse("/collections/c", words="salmonid") == [HASHES["report"]]
    assert add_titles_and_sources(workspace, build_hash_frame([HASHES["report"]]))["title"].item() == title


def test_an_issuing_body_is_confirmed_and_matched_on_its_page(ann, workspace):
    url = "/collections/c/issuing-bodies"
    assert "Set by Ann" in ann.get_page(url).submit_form("issuing-bodies", issuer=MARKUP).text
    assert workspace.query("select distinct publisher from records").item() == MARKUP
    names = b"preferred,variants,identifier\nValley Board,VB,n1\n"
    assert "Preferred names: 1" in ann.finish_job(f"{url}/authorities", files={"file": ("names.csv", names)})
    sheet = ann.get(f"{url}/sheet").content.replace(MARKUP.replace('"', '""').encode(), b"V.B.")
    assert "corrected: 1" in ann.finish_job(f"{url}/sheet", files={"file": ("groups.csv", sheet)})
    page = ann.get_page(url)
    assert 'value="Valley Board"' in page.html and "In the authority list: n1" in page.text
    assert not COMMAND.search(page.text)


def test_a_serial_shows_its_gaps(ann, workspace):
    correct_record(workspace, HASHES["second issue"], {"number": "Vol. 3, No. 4"})
    issues = ann.get_page(f"{TABLE}/serials").follow_link("Valley Forestry Newsletter")
    assert "Missing Vol. 3, No. 2 to Vol. 3, No. 3 (2 issues)" in issues.text
