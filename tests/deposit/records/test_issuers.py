import pytest

from archivesift.crawls.workers import start_local_workers
from archivesift.deposit.records.extract_metadata import describe_pdfs
from archivesift.deposit.records.extraction_input import GROUP_ORIGIN, MIN_ISSUER_CONFIDENCE, FieldCandidate
from archivesift.deposit.records.siblings import suggest_sibling_values
from archivesift.deposit.records.sites import SampledPdf, SiteProfile
from archivesift.store.definitions import load_query
from archivesift.store.reader import build_hash_frame
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, make_response
from tests.builders.title_pages import make_prose, make_title_page
from tests.builders.workspaces import create_workspace
from tests.deposit.records.test_reading import TITLE, extract_from_page

SUBJECTS = ("trout", "weirs", "floods", "reeds")
BOARD = "Valley Water Board"
ISSUER = FieldCandidate(BOARD, GROUP_ORIGIN, 0.8)


def make_sample(head, directory="a.test", subjects=SUBJECTS):
    body = "\n".join(["and the count of the fish went on for another day"] * 30)
    return [SampledPdf(directory + subject, directory, None, [f"{head}\nOn {subject}\n{body}"]) for subject in subjects]


def make_web_page(**columns):
    return (
        dict.fromkeys(("title", "site_name", "publisher", "copyright", "footer", "logo_text")) | {"path": "/"} | columns
    )


def find_confident_issuer(sample, web_pages=(), directory="a.test"):
    key, issuer = SiteProfile.from_sample("a.test", sample, web_pages).find_group(directory)
    return (key, issuer.name) if issuer and issuer.confidence >= MIN_ISSUER_CONFIDENCE else None


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("VALLEY WATER BOARD", BOARD),
        ("Office of\nRivers and Lakes", "Office of Rivers and Lakes"),
        ("© 2019 The Valley Water Board. All rights reserved.", BOARD),
        ("Valley Customs\n55 Mill Road", "Valley Customs"),
    ],
)
def test_a_repeated_letterhead_or_imprint_names_the_issuer(head, name):
    assert find_confident_issuer(make_sample(head)) == ("a.test", name)


@pytest.mark.parametrize(
    "columns", [{"site_name": "Trout Watch"}, {"title": "Home | Trout Watch"}, {"copyright": "© 2020 Trout Watch"}]
)
def test_the_sites_pages_name_an_issuer_that_its_pdfs_only_mention(columns):
    sample = make_sample("this count was made for Trout Watch")
    assert find_confident_issuer(sample) is None
    assert find_confident_issuer(sample, [make_web_page(**columns)]) == ("a.test", "Trout Watch")


def test_a_site_of_several_bodies_is_grouped_by_path():
    sample = [*make_sample(BOARD, "a.test/water/2020"), *make_sample("Office of Roads", "a.test/roads")]
    pages = [make_web_page(site_name="Valley Document Library")]
    assert find_confident_issuer(sample, pages) is None
    assert find_confident_issuer(sample, pages, "a.test/water/2020") == ("a.test/water", BOARD)
    assert find_confident_issuer(sample, pages, "a.test/roads") == ("a.test/roads", "Office of Roads")


def test_several_bodies_in_one_directory_give_no_confident_issuer():
    assert find_confident_issuer([*make_sample(BOARD), *make_sample("Office of Roads")]) is None


@pytest.mark.parametrize(
    ("head", "pages"),
    [
        ("Ada Lovelace\nValley University", []),
        ("Valley University\nAda Lovelace", []),
        ("Valley University", [make_web_page(site_name="Ada Lovelace")]),
    ],
)
def test_a_personal_site_has_no_confident_issuer(head, pages):
    assert find_confident_issuer(make_sample(head), pages) is None


def test_the_issuer_is_the_author_only_where_no_person_is_named():
    assert extract_from_page(TITLE, issuer=ISSUER)["authors"] == BOARD
    record = extract_from_page(TITLE, "by Ada Lovelace", issuer=ISSUER)
    assert (record["authors"], record["publisher"]) == ("Ada Lovelace", BOARD)


def test_a_pdf_of_another_body_keeps_its_own_publisher():
    record = extract_from_page(TITLE, "Published by the Office of Roads", issuer=ISSUER)
    assert (record["publisher"], record.get("authors")) == ("Office of Roads", None)


@pytest.fixture(scope="module")
def described_site(tmp_path_factory):
    """Return a workspace with a site of four reports of one template, and their hashes."""
    directory = tmp_path_factory.mktemp("site")
    pdfs = [
        make_title_page(
            BOARD,
            (f"Field Survey: The State of {subject.title()}", 18),
            f"Sheet code {index}7",
            make_prose(subject),
            subject=subject,
        )
        for index, subject in enumerate(SUBJECTS, 1)
    ]
    responses = (make_response(pdf, url=f"http://www.a.test/pdfs/{index}.pdf") for index, pdf in enumerate(pdfs))
    (crawl := directory / "crawl.warc").write_bytes(b"".join(responses))
    load_paths(workspace := create_workspace(directory / "workspace"), [crawl], corpus="crawl")
    hashes = list(map(compute_sha256, pdfs))
    with start_local_workers(2) as workers:
        describe_pdfs(workspace, hashes, workers=workers)
        yield workspace, hashes, workers


@pytest.mark.slow
def test_a_groups_proposal_is_stored_and_marks_the_values_that_it_gives(described_site):
    workspace, hashes, _ = described_site
    groups = workspace.query(load_query("documents/confirmed_groups"), requested=build_hash_frame(set(hashes)))
    assert groups.select("group_key", "proposal", "pdf_count").rows() == [("a.test", BOARD, 4)]
    values = workspace.query("select distinct value, origin from record_values where field in ('authors', 'publisher')")
    assert values.rows() == [(BOARD, GROUP_ORIGIN)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("title", "The State of Trout", ["The State of Weirs", "The State of Floods"]),
        ("number", "17", ["27", "37"]),
        ("series", "Field Survey", ["Field Survey"] * 2),
        ("rights", "Public domain", ["Public domain"] * 2),
        ("title", "Words that no page prints", []),
    ],
)
def test_siblings_are_read_as_the_corrected_pdf_was(described_site, field, value, expected):
    workspace, hashes, workers = described_site
    suggestions = suggest_sibling_values(workspace, hashes[0], {field: value}, among=hashes[:3], workers=workers).get(
        field, {}
    )
    assert suggestions == dict(zip(hashes[1:3], expected, strict=False))


@pytest.mark.parametrize("common", ["School of Fish", "Valley University"])
def test_a_unit_keeps_its_parent_where_the_site_repeats_either(common):
    lines = ["SCHOOL OF FISH", TITLE, "1 School of Fish, Valley University, Lakeside"]
    assert extract_from_page(*lines, site_organizations=[common])["publisher"] == "School of Fish, Valley University"
