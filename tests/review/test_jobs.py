import csv
import io
import re

import pytest

from tests.review.review_client import REPORTS, extract_error

pytestmark = pytest.mark.slow


def export_sha256s(client, **options):
    page = client.finish_job(f"{REPORTS}/export", data={"format": "csv", **options})
    download = client.get(re.search(r'href="([^"]+)">Download', page)[1])
    return {row["sha256"] for row in csv.DictReader(io.StringIO(download.content.decode("utf-8-sig")))}


def test_an_uploaded_spreadsheet_labels_pdfs_and_is_named_as_their_source(ann, loaded_workspace, crawl):
    upload = {"file": ("C:\\Users\\ann\\my labels.csv", crawl.labels.read_bytes())}
    assert "Kept: 45" in ann.finish_job(f"{REPORTS}/labels", files=upload)
    assert set(ann.browse(decision="in")) == {pdf.sha256 for pdf in crawl.documents if pdf.in_scope}
    assert loaded_workspace.query("select distinct source from labels").item() == "my labels.csv"


def test_a_spreadsheet_without_the_column_says_so(ann, crawl):
    upload = {"file": ("labels.csv", crawl.labels.read_bytes())}
    error = extract_error(ann.finish_job(f"{REPORTS}/labels", files=upload, data={"column": "verdict"}))
    assert ann.last_job.state == "failed" and "labels.csv" in error and "verdict" in error


def test_an_export_has_what_the_model_accepts_unless_a_person_rejects_it(ann, crawl):
    accepted = {pdf.sha256 for pdf in crawl.documents[:32] if pdf.in_scope}
    ann.decide(sorted(accepted), "in")
    ann.decide([pdf.sha256 for pdf in crawl.documents[:32] if not pdf.in_scope], "out")
    assert "Finished" in ann.finish_job(f"{REPORTS}/model")
    overruled, *by_model = ann.browse(decision="model")
    ann.decide(overruled, "out")
    assert export_sha256s(ann, decided_only="true") == accepted
    assert export_sha256s(ann) == accepted | set(by_model) > accepted


def test_files_in_no_directory_load_under_a_name_of_choice(ann, loaded_workspace, crawl):
    (loaded_workspace.inbox / "documents" / "one.pdf").write_bytes(crawl.documents[0].data)
    (loaded_workspace.inbox / "documents" / "two.pdf.part").write_bytes(crawl.documents[1].data)
    assert "still being copied: documents/two.pdf.part" in ann.finish_job("/corpora", data={"corpus": "loose"})
    assert (
        loaded_workspace.query("select sha256 from documents where corpus = 'loose'").item()
        == crawl.documents[0].sha256
    )


def test_a_name_with_odd_characters_works_in_every_url(ann):
    page = ann.post("/collections", data={"name": "Thèses? 100% #1", "corpora": "odd"})
    assert "<h1>Thèses? 100% #1</h1>" in page.text
    assert len(ann.browse(str(page.url))) == 2


@pytest.mark.parametrize(
    ("path", "form", "status", "parameter"),
    [
        ("/collections", {"name": "reports", "corpora": "crawl"}, 400, "'reports'"),
        ("/collections", {"name": "a/b", "corpora": "crawl"}, 400, "a/b"),
        ("/collections", {"name": "new"}, 400, "corpora"),
        ("/corpora", {"folder": ".."}, 400, "'..'"),
        ("/collections/nope/undo", {}, 404, "'nope'"),
        ("/collections/edge-cases/decisions", {"verdict": "in"}, 400, "PDF"),
        ("/collections/edge-cases/decisions", {"verdict": "in", "sha256": "abc"}, 400, "abc"),
        ("/collections/edge-cases/export", {"format": "docx"}, 400, "format"),
    ],
)
def test_an_invalid_form_gets_an_error_that_names_the_parameter(read_only_client, path, form, status, parameter):
    response = read_only_client.post(path, data=form)
    assert response.status_code == status and parameter in extract_error(response.text)
