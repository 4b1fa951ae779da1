import io
import re

import openpyxl
import polars as pl
import pytest

from tests.review.review_client import REPORTS, extract_error, get_current_decision

pytestmark = pytest.mark.slow


def count_rows_to_correct(client):
    return sum(map(int, re.findall(r"To correct: (\d+)", client.get_page(f"{REPORTS}/uploads").text)))


def make_workbook(urls):
    """Return an XLSX file whose cells have `urls` only as hyperlinks."""
    book = openpyxl.Workbook()
    book.active.title = "Spring"
    book.active.append(["PDF URL", "Label"])
    for row, url in enumerate(urls, start=2):
        book.active.append(["Open it", "yes"])
        book.active.cell(row, 1).hyperlink = url
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_every_unmatched_row_is_listed_and_comes_back_as_a_sheet_to_correct(ann, crawl):
    urls = [pdf.url for pdf in crawl.documents[:13]]
    page = ann.upload("spring.xlsx", make_workbook([urls[0], *(f"{url}.typo" for url in urls[1:])]))
    assert "12 rows could not be applied" in page and len(ann.browse(decision="in")) == 1
    rows = ann.get_page(f"{REPORTS}/uploads").follow_link("spring.xlsx")
    assert re.findall(r"Row (\d+) of Spring", rows.text) == [str(row) for row in range(3, 15)]

    sheet = ann.get(f"{REPORTS}/uploads/rows.csv", params={"sheet": "spring.xlsx"}).content
    assert pl.read_csv(sheet)["from_row"].to_list() == list(range(3, 15))
    assert "not read" not in ann.upload("partly.csv", sheet.replace(b".typo", b"", 10))
    assert count_rows_to_correct(ann) == 2
    assert "Finished" in ann.upload("corrected.csv", sheet.replace(b".typo", b""))
    assert (len(ann.browse(decision="in")), count_rows_to_correct(ann)) == (13, 0)


def test_dismissed_rows_stay_dismissed_when_their_sheet_is_loaded_again(ann):
    sheet = "url,label\nhttps://other.test/a.pdf,yes\n"
    ann.upload("other.csv", sheet)
    rows = ann.get_page(f"{REPORTS}/uploads/rows", sheet="other.csv")
    assert "were not applied" not in rows.submit_form("/dismiss", sheet="other.csv").text
    assert "dismissed before: 1" in ann.upload("other.csv", sheet)
    assert count_rows_to_correct(ann) == 0


def test_a_revision_under_another_name_settles_the_rows_of_its_sheet_until_it_is_undone(ann, crawl):
    first, second, third = (pdf.url for pdf in crawl.documents[:3])
    ann.upload("labels.csv", f"url,label\n{first},yes\n{second}.typo,no\n")
    ann.upload("unrelated.csv", f"url,label\n{third},yes\n")
    assert count_rows_to_correct(ann) == 1
    ann.upload("labels (1).csv", f"url,label\n{first},yes\n{second},no\n")
    assert count_rows_to_correct(ann) == 0
    ann.finish_job(f"{REPORTS}/uploads/undo", data={"number": 3})
    assert count_rows_to_correct(ann) == 1


def test_a_row_with_an_invalid_label_is_settled_by_a_decision_on_its_pdf(ann, crawl):
    ann.upload("unsure.csv", "url,label\n" + "".join(f"{pdf.url},maybe\n" for pdf in crawl.documents[:2]))
    ann.decide(crawl.documents[0].sha256, "in")
    assert count_rows_to_correct(ann) == 1


def test_a_sheet_of_which_no_row_matches_lists_them_too(ann):
    assert "See those rows" in ann.upload("other.csv", "url,label\nhttps://other.test/a.pdf,yes\n")
    assert "blank.csv" in extract_error(ann.upload("blank.csv", "url,label\nhttps://other.test/a.pdf,\n"))


@pytest.fixture
def conflicts(ann, bo, crawl):
    pdfs = [pdf.sha256 for pdf in crawl.documents[:2]]
    bo.decide(pdfs, "out", note="personal data")
    ann.upload("old.csv", "sha256,label\n" + "".join(f"{pdf},yes\n" for pdf in pdfs))
    return pdfs, ann.get_page(f"{REPORTS}/uploads/rows", sheet="old.csv")


def test_rows_against_the_page_wait_until_someone_chooses(ann, service, conflicts):
    pdfs, rows = conflicts
    assert "Out of scope by Bo" in rows.text and "personal data" in rows.text
    assert ann.browse(decision="in") == []
    assert "were not applied" not in rows.submit_form("/conflicts", apply="ticked", pdf=pdfs[0]).text
    assert [get_current_decision(service, pdf)[:2] for pdf in pdfs] == [("in", "Ann"), ("out", "Bo")]


def test_a_settled_conflict_stays_settled_when_its_sheet_is_uploaded_again(ann, conflicts):
    pdfs, rows = conflicts
    rows.submit_form("/conflicts", apply="none")
    for name in ("old.csv", "old (1).csv"):
        assert "Finished" in ann.upload(name, "sha256,label\n" + "".join(f"{pdf},yes\n" for pdf in pdfs))
        assert "were not applied" not in ann.get_page(f"{REPORTS}/uploads").text
    assert ann.browse(decision="in") == []


def test_a_conflict_ends_when_the_page_comes_to_agree(ann, bo, conflicts):
    bo.decide(conflicts[0][0], "in")
    assert "Against a decision here: 1" in ann.get_page(f"{REPORTS}/uploads").text


def test_rows_do_not_overrule_a_decision_made_since_they_were_listed(ann, bo, conflicts):
    pdfs, rows = conflicts
    bo.decide(pdfs[0], "out", note="the lawyer says never")
    assert rows.submit_form("/conflicts", apply="all").status == 400
    assert ann.browse(decision="in") == []


def test_undoing_an_upload_restores_skips_and_leaves_later_decisions(ann, bo, service, crawl):
    skipped, later, plain = (pdf.sha256 for pdf in crawl.documents[:3])
    bo.decide(skipped, "skip", note="ask the clerk")
    ann.upload("wrong.csv", f"sha256,label\n{skipped},yes\n{later},yes\n{plain},yes\n")
    bo.decide(later, "out")
    assert "keep a later decision: 1" in ann.finish_job(f"{REPORTS}/uploads/undo", data={"number": 1})
    assert [get_current_decision(service, pdf) for pdf in (skipped, later, plain)] == [
        ("skip", "Bo", "ask the clerk"),
        ("out", "Bo", ""),
        None,
    ]
    bo.undo()
    assert get_current_decision(service, later) is None


def test_every_rejected_row_of_a_correction_sheet_is_listed(ann, crawl):
    rows = "".join(f"https://other.test/{number}.pdf,Title\n" for number in range(25))
    sheet = f"url,title\n{crawl.documents[0].url},A new title\n{rows}"
    page = ann.finish_job(f"{REPORTS}/records/sheet", files={"file": ("records.csv", sheet)})
    assert len(set(re.findall(r"other\.test/(\d+)", page))) == 25
    assert "25 rows could not be applied" in page
