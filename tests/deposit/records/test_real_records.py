"""Records of real PDFs. The expected values are model-labelled."""

import csv
import shutil

import pytest

from archivesift.deposit.records.extract_metadata import describe_pdfs
from archivesift.deposit.records.extraction_input import MIN_ISSUER_CONFIDENCE
from archivesift.files.atomic_io import hash_file
from tests.builders.crawl_fixtures import load_paths
from tests.builders.workspaces import create_workspace

pytestmark = [pytest.mark.realdata, pytest.mark.slow]

RELEASE_TITLE = "NEA WILL STEP UP EFFORTS ACROSS FIVE KEY AREAS IN DESIGNATION OF 2024 AS THE YEAR OF PUBLIC HYGIENE"


def describe_paths(directory, paths, **options):
    load_paths(workspace := create_workspace(directory / "workspace"), paths, corpus="real", **options)
    describe_pdfs(workspace, workspace.query("select sha256 from documents")["sha256"])
    return workspace


@pytest.fixture(scope="module")
def government_records(shared, tmp_path_factory):
    directory = shared / "data/government"
    workspace = describe_paths(tmp_path_factory.mktemp("government"), [directory], ocr=bool(shutil.which("tesseract")))
    records = {record["sha256"]: record for record in workspace.query("from records").to_dicts()}
    return {path.stem: records[hash_file(path)] for path in directory.glob("*.pdf")}


@pytest.mark.parametrize(
    ("name", "title", "date"),
    [
        ("date_in_title", "NO FORMALDEHYDE IN INTERIOR PAINTS FROM 1 JANUARY 2026", "2024-03-04"),
        ("dateline", "SINGAPORE PUBLISHES ELIGIBILITY LIST FOR INTERNATIONAL CARBON CREDITS", "2023-12-19"),
        (
            "hidden_text",
            "Faire de la donnée un actif stratégique de l’économie, des finances et de la relance",
            "2021-07",
        ),
        ("letter", "Avis conforme sur le projet de production d’un référentiel", "2022-12-09"),
        ("newsletter_may", "CLIMATE ACTION IN SG: May 2021", "2021"),
        ("press_contacts", "Intelligence artificielle : 15 nouveaux projets vont être expérimentés", "2019-07-17"),
        ("release_draft", RELEASE_TITLE, "2024-03"),
        ("release_final", RELEASE_TITLE, "2024-03-04"),
        pytest.param(
            "scanned_letter",
            "Avis sur le projet CROCUS",
            "2016-09-16",
            marks=pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract"),
        ),
    ],
)
def test_a_government_pdf_has_its_title_and_date_and_no_personal_author(government_records, name, title, date):
    record = government_records[name]
    assert (record["title"][: len(title)], record["date"][: len(date)], record["authors"]) == (title, date, None)


@pytest.mark.parametrize("year", ["2023", "2024"])
def test_a_volume_with_a_picture_cover_takes_nothing_from_its_first_paragraph(government_records, year):
    record = government_records[f"annual_{year}"]
    assert (record["title"], record["authors"], record["date"][:4]) == (None, None, year)
    assert record["publisher"] == "Ministry of Sustainability and the Environment"


def test_papers_behind_one_cover_sheet_have_their_own_titles(shared, tmp_path):
    with (shared / "data/pdfs/webmix-labels.csv").open(encoding="utf-8-sig") as file:
        names = [row["file"] for row in csv.DictReader(file) if row["site"] == "usenix-als-2000"][:4]
    workspace = describe_paths(tmp_path, [shared / "data/pdfs/webmix" / name for name in names])
    records = workspace.query("select title, series from records")
    assert records["title"].n_unique() == 4
    assert records["series"].str.starts_with("Proceedings of the 4th Annual Linux Showcase").to_list() == [True] * 4


def test_a_crawled_site_has_its_issuing_body(shared, tmp_path):
    workspace = describe_paths(tmp_path, [shared / "data/crawls/usgin.warc.gz"])
    query = "select distinct group_key, issuer from stored.record_readings where issuer_confidence >= $minimum"
    assert workspace.query(query, minimum=MIN_ISSUER_CONFIDENCE).rows() == [
        ("usgin.test", "U.S. Geoscience Information Network")
    ]
