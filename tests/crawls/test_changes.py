from datetime import date

import polars as pl
import pytest

from archivesift.clock import utc_now
from archivesift.crawls.changes import compare_crawls
from archivesift.crawls.options import ChangesOptions
from archivesift.documents.labels.load import load_labels
from archivesift.errors import InputError
from archivesift.messages import Operation, RunOperation, UnsetOption
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, format_sha1_field, make_pdf, make_response, make_revisit
from tests.builders.workspaces import create_workspace
from tests.messages import raises_error

pytestmark = pytest.mark.slow

NAMES = ("same", "old", "revised", "lost", "fresh", "moved", "cut", "idle", "ancient")
PDFS = {name: make_pdf(f"The {name} report") for name in NAMES}
EXPECTED = [("new", "fresh"), ("changed", "report"), ("gone", "lost")]


def make_crawl(day, **names):
    return b"".join(
        make_response(PDFS[name], url=f"http://a.test/{path}", WARC_Date=day) for path, name in names.items()
    )


@pytest.fixture(scope="module")
def loaded(tmp_path_factory, workers):
    """Three crawls as the corpus `all`, of which the last two are also corpora of their own."""
    directory = tmp_path_factory.mktemp("changes")
    crawls = {
        "y2022": make_crawl("2022-01-01", ancient="ancient"),
        "y2023": make_crawl("2023-01-01", same="same", report="old", lost="lost", here="moved", cut="cut")
        + make_response(PDFS["idle"], url="http://b.test/idle", WARC_Date="2023-01-02"),
        "y2024": make_crawl("2024-01-01", report="revised", fresh="fresh", there="moved")
        + make_revisit(
            "https://www.a.test/same", WARC_Date="2024-01-02", WARC_Payload_Digest=format_sha1_field(PDFS["same"])
        )
        + make_response(PDFS["cut"][:500], url="http://a.test/cut", WARC_Date="2024-01-02", WARC_Truncated="length"),
    }
    workspace = create_workspace(directory / "workspace")
    for name, data in crawls.items():
        (path := directory / f"{name}.warc").write_bytes(data)
        last_load = utc_now()
        for corpus in ["all"] if name == "y2022" else ["all", name]:
            load_paths(workspace, [path], corpus=corpus, workers=workers)
    return workspace, last_load


@pytest.fixture
def workspace(loaded):
    return loaded[0]


def list_changes(workspace, corpus="all", loaded_after=None, **options):
    rows = compare_crawls(workspace, ChangesOptions(corpus=corpus, **options), loaded_after=loaded_after).rows
    return [(change, url.rpartition("/")[2]) for change, url in rows.select("change", "url").rows()]


def test_the_latest_crawl_is_compared_with_the_one_before(loaded):
    workspace, last_load = loaded
    assert list_changes(workspace) == list_changes(workspace, loaded_after=last_load) == EXPECTED


def test_since_a_date_all_that_was_seen_before_it_may_be_gone(workspace):
    assert list_changes(workspace, since=date(2023, 6, 1)) == [*EXPECTED[:2], ("gone", "ancient"), EXPECTED[2]]
    assert list_changes(workspace, since=date(2030, 1, 1)) == []


def test_against_another_corpus_a_whole_site_may_be_gone(workspace):
    assert list_changes(workspace, "y2024", against="y2023") == [*EXPECTED, ("gone", "idle")]


def test_a_collection_excludes_out_of_scope_pdfs(workspace, tmp_path):
    labels = {"lost": 0, "old": 1, "revised": 0}
    (sheet := tmp_path / "labels.csv").write_text(
        "sha256,label\n" + "".join(f"{compute_sha256(PDFS[name])},{label}\n" for name, label in labels.items())
    )
    load_labels(workspace, sheet, collection="reports")
    assert list_changes(workspace, collection="reports") == EXPECTED[:2]


def test_the_command_counts_by_site_and_writes_every_row(cli, tmp_path):
    result = cli("documents", "changes", "--corpus", "all", "--since", "2024-01-01", "--output", tmp_path / "c.csv")
    assert "a.test 1 1 2" in " ".join(result.stdout.split())
    changed = pl.read_csv(tmp_path / "c.csv").row(1, named=True)
    assert (changed["title"], changed["previous_sha256"]) == ("The revised report", compute_sha256(PDFS["old"]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"corpus": "absent"}, {"name": "absent", "remedy": RunOperation(Operation.LOAD_DOCUMENTS)}),
        ({"against": "absent"}, {"name": "absent", "loaded": " Loaded: all, y2023, y2024."}),
        ({"against": "all"}, {"remedy": UnsetOption("against")}),
        ({"against": "y2023", "since": date(2024, 1, 1)}, {"option": "since"}),
        ({"collection": "absent"}, {"collection": "absent"}),
    ],
)
def test_an_invalid_option_is_named(workspace, options, expected):
    with raises_error(InputError, **expected):
        list_changes(workspace, **options)
