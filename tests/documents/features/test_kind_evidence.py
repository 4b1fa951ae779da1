import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.documents.features.document_types import get_top_kinds, load_bundled_kind_model
from archivesift.documents.features.kind_evidence import KindWording, compute_kind_evidence
from benchmarks import kind_wording
from tests.builders import pdf_rows

WORDINGS = [
    KindWording(["report", "white paper"], ["key findings", "per cent"]),
    KindWording(["guide", "mode d'emploi"], ["make sure", "per cent"]),
]
IN_TITLE, IN_OPENING, FIRST_IN_OPENING, SELF_REFERENCES, NAME_RATE, PHRASES = range(6)


def compute_evidence(*texts, title=None, status="ok"):
    documents = pl.DataFrame({"text": texts}, schema={"text": pl.String})
    return compute_kind_evidence(documents.with_columns(title=pl.lit(title), status=pl.lit(status)), WORDINGS)


@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        ("Annual Report 2024", [1, 0]),
        ("A WHITE  PAPER", [1, 0]),
        ("Report on Water\r\nThe council", [1, 0]),
        ("Report Writing Guide", [0, 1]),
        ("Mode d’emploi", [0, 1]),
        ("Reporter", [0, 0]),
        ("Please send us your report.", [0, 0]),
    ],
)
def test_a_name_counts_in_the_opening_if_it_is_capitalized_and_ends_a_noun_phrase(opening, expected):
    assert compute_evidence(opening)[0, IN_OPENING].tolist() == expected


def test_only_the_first_name_in_each_opening_counts_as_first():
    evidence = compute_evidence("Guide to the Annual Report", "Report: User Guide")
    assert evidence[:, IN_OPENING].tolist() == [[1, 1], [1, 1]]
    assert evidence[:, FIRST_IN_OPENING].tolist() == [[0, 1], [1, 0]]


def test_a_title_may_be_a_file_name():
    assert compute_evidence("", title="Microsoft Word - annual_report_2019.doc")[0, IN_TITLE].tolist() == [1, 0]


def test_the_body_is_matched_across_line_breaks_and_punctuation():
    [evidence] = compute_evidence("This\r\nreport, and this report. The guides agree.")
    assert np.expm1(evidence[SELF_REFERENCES]) == pytest.approx([2, 0])
    assert (evidence[NAME_RATE] > 0).tolist() == [True, False]


def test_a_phrase_counts_once_for_each_kind_that_has_it():
    repeated, single = compute_evidence("per cent per cent", "per cent of a sum")[:, PHRASES]
    assert repeated[0] == repeated[1] == single[0] > 0


def test_unreadable_text_gives_no_evidence():
    assert not compute_evidence("Annual Report: key findings", status="no_text").any()


@given(st.lists(st.text(max_size=30) | st.sampled_from(["Report", "this guide", "make sure"]), max_size=4))
def test_a_document_has_the_same_evidence_in_any_batch(texts):
    evidence = compute_evidence(*texts)
    assert evidence.shape == (len(texts), 6, len(WORDINGS))
    assert all(np.array_equal(row, compute_evidence(text)[0]) for row, text in zip(evidence, texts, strict=True))


def test_the_bundled_model_was_fitted_with_the_current_wording():
    model = load_bundled_kind_model()
    assert (model.cues, model.wordings) == (kind_wording.CUES, kind_wording.WORDINGS)
    assert model.publication_trees is not None


def test_the_bundled_model_tells_documents_of_one_layout_apart_by_their_wording():
    openings = {
        "report": "Water Quality Report\nThis report gives our key findings and recommendations.",
        "minutes": "Minutes\nThe meeting was called to order. The motion was seconded, and carried.",
        "newsletter": "Press Release\nThe council today announced a new bridge, a spokesperson said.",
        "legal": "Ordinance 12\nBe it ordained that this ordinance shall be in force, pursuant to the act.",
    }
    body = pdf_rows.make_document("body", True, signal=0)["text"]
    documents = pdf_rows.make_frame(
        pdf_rows.make_document("body", True, text=f"{opening}\n{body}") for opening in openings.values()
    )
    assert get_top_kinds(load_bundled_kind_model().predict_probabilities(documents)) == list(openings)
