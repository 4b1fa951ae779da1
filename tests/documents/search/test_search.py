import numpy as np
import polars as pl
import pytest

from archivesift.documents.features.build import load_or_predict_kinds
from archivesift.documents.features.document_types import KINDS
from archivesift.documents.options import SearchOptions
from archivesift.documents.search.policy import EXAMPLE, MAX_CHARACTERS, CollectingPolicy
from archivesift.documents.search.policy_scores import count_subjects, score_corpus, score_documents
from archivesift.documents.search.search import rank_by_policy, search_corpus
from archivesift.documents.search.word_index import SearchIndex
from archivesift.documents.training.plan import hash_labels
from archivesift.store.definitions import load_query
from tests.builders import pdf_rows
from tests.messages import assert_message, get_error, get_report_message

PAPER = """A model of {subject}
Department of Geology, University of Somewhere, {{a,b}}@example.org
Abstract. In this paper we show that {subject} varies with depth [1, 2], as Smith et al. (1999) found.
1 Introduction
We propose a method for {subject}. Figure 1 and Table 2 give our results [3], and we present an analysis.
References
[1] A. Smith. Journal of Things, vol. 3, pp. 1-9.
"""
MINUTES = """Minutes of the regular meeting of the Town Council, Tuesday, March 3, 7:00 pm
The chair called the meeting to order. Roll call showed a quorum. The agenda was approved.
A motion on {subject} was made and seconded. The motion on {subject} carried. The board adjourned at 8:15 pm.
"""


@pytest.fixture
def corpus(workspace):
    rows = pdf_rows.make_frame(
        pdf_rows.make_document(f"{kind} on {subject}", True, text=text.format(subject=subject))
        for kind, text in {"paper": PAPER, "minutes": MINUTES}.items()
        for subject in ("groundwater", "glaciers", "volcanoes")
    )
    pdf_rows.load(workspace, rows)
    pdf_rows.load(workspace, pdf_rows.make_frame([pdf_rows.make_document("secret", True, status="locked")]))
    return rows


def rank_names(workspace, corpus, text):
    ranking = rank_by_policy(
        workspace, CollectingPolicy.parse(text), load_or_predict_kinds(workspace, corpus["sha256"])
    )
    return ranking.join(corpus, on="sha256", maintain_order="left")["name"].to_list()


def test_a_kind_comes_first_and_a_subject_narrows_it(workspace, corpus):
    assert all(name.startswith("paper") for name in rank_names(workspace, corpus, "Papers")[:3])
    assert all(name.startswith("paper") for name in rank_names(workspace, corpus, "Anything but not minutes")[:3])
    assert rank_names(workspace, corpus, "Papers on glaciers")[0] == "paper on glaciers"
    assert rank_names(workspace, corpus, "Minutes about a volcano")[0] == "minutes on volcanoes"
    assert rank_names(workspace, corpus, "Papers, except on glaciers")[2] == "paper on glaciers"
    assert all(name.endswith("groundwater") for name in rank_names(workspace, corpus, "groundwater")[:2])


def test_an_exception_includes_only_its_kind_and_only_with_all_its_words():
    policy = CollectingPolicy.parse("Reports. No minutes, except those of the City Council.")
    texts = pl.Series(["", "The council of the city. " * 9, "The council. " * 9, "The city council. " * 9])
    probabilities = np.array([np.isin(list(KINDS), kind) for kind in ("report", "minutes", "minutes", "form")], float)
    expected = pytest.approx([1, 0.9, 0, 0], abs=0.01)
    assert score_documents(policy, texts, probabilities) == expected
    assert score_corpus(policy, count_subjects(texts, policy.list_subjects()), probabilities) == expected


def test_kinds_are_cached_and_predicted_again_after_ocr(workspace, corpus):
    first = load_or_predict_kinds(workspace, corpus["sha256"])
    assert load_or_predict_kinds(workspace, corpus["sha256"]).equals(first)
    assert workspace.query("select count(*) from stored.kinds").item() == 6
    pdf_rows.load(
        workspace, pdf_rows.make_frame([pdf_rows.make_document("paper on glaciers", True, text=MINUTES, is_ocr=True)])
    )
    load_or_predict_kinds(workspace, corpus["sha256"])
    assert first["kind"].eq("minutes").sum() == 3
    assert workspace.query("select count(*), count_if(kind = 'minutes') from kinds").row(0) == (6, 4)


def test_a_second_ocr_run_invalidates_the_kind_the_search_index_and_the_label_hash(workspace):
    label_hashes = set()
    for page_count, text in (None, PAPER), (3, MINUTES), (9, PAPER):
        word = f"word{page_count}"
        scan = pdf_rows.make_document("scan", True, text=f"{text} {word}", is_ocr=True, ocr_page_count=page_count)
        rows = pdf_rows.load_labelled(workspace, pdf_rows.make_frame([scan]))
        for _ in range(2):
            assert (load_or_predict_kinds(workspace, rows["sha256"])["kind"].item() == "minutes") == (text == MINUTES)
        with workspace.open_reader() as reader:
            label_hashes.add(hash_labels(reader, "reports"))
            pdfs = reader.query(load_query("review/pdf_list"), corpora=["crawl"])
        index = SearchIndex(workspace, pdfs.with_columns(is_readable=True))
        index.start()
        assert index.search(word)["sha256"].to_list() == [scan["sha256"]]
        index.stop()
    assert len(label_hashes) == workspace.query("select count(*) from stored.kinds").item() == 3


def test_the_command_writes_every_readable_pdf_by_descending_score(cli, workspace, corpus, tmp_path):
    options = SearchOptions(text="Papers on glaciers", corpus="crawl")
    result = cli("documents", "search", "Papers on glaciers", "--corpus", "crawl", "--output", tmp_path / "r.csv")
    assert result.exit_code == 0
    rows = pl.read_csv(tmp_path / "r.csv")
    assert (rows.columns[:2], len(rows)) == (["sha256", "score"], 6)
    assert rows["score"].is_sorted(descending=True)
    assert_message(
        get_report_message(search_corpus(workspace, options).build_report()), kinds="paper", subjects="glaciers"
    )


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("the", "crawl", {"EXAMPLE": EXAMPLE}),
        ("x" * 10_001, "crawl", {"len(text)": 10_001, "MAX_CHARACTERS": MAX_CHARACTERS}),
        ("Papers", "c", {"corpus": "c"}),
    ],
    ids=["empty", "long", "corpus"],
)
def test_bad_input_gets_one_message(cli, corpus, text, name, expected):
    assert_message(get_error(cli("documents", "search", text, "--corpus", name)).message, **expected)


@pytest.mark.parametrize("command", [("search", "Papers", "--corpus", "crawl"), ("changes", "--corpus", "crawl")])
def test_an_output_never_replaces_a_label_sheet(workspace, cli, corpus, tmp_path, command):
    (sheet := tmp_path / "labels.csv").write_text("kept")
    pdf_rows.write_labels(workspace, corpus, source=str(sheet))
    assert sheet in get_error(cli("documents", *command, "--output", sheet)).message.parameters.values()
    assert sheet.read_text() == "kept"
