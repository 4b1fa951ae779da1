import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.crawls.extraction.structure import FEATURE_NAMES, compute_structural_features

# 7 lines that are not blank, 20 words, and 133 characters of which 13 are spaces.
PAPER = (
    "Bees\n"  # word 0
    "Abstract: This paper counts bees [1].\n"  # 1 to 6
    "\n"
    "1 Introduction\n"  # 7 and 8
    "* see references [2,3]\n"  # 9 to 12
    "CONCLUSIONS\n"  # 13
    "Acknowledgments to Al\n"  # 14 to 16
    "References [1] Ng"  # 17 to 19
)
PAPER_EXPECTED = {
    "fileSize": 3,
    "pgCount": 2,
    "strLength": 133,
    "numLines": 7,
    "numTok": 20,
    "avgNumWordsPerPage": 10,
    "avgNumLinesPerPage": 3.5,
    "avgNumWordsPerLine": 20 / 7,
    "refCount": 3,
    "refRatio": 3 / 20,
    "spcRatio": 13 / 133,
    "symbolRatio": 10 / 133,
    "ucaseRatio": 19 / 20,
    "lnratio": 4 / 37,
    "ucaseStart": 5 / 7,
    "symbolStart": 1 / 7,
    "tokBeforeRef": 17,
    "abstract": 1,
    "positionOfAbstract": 1 / 20,
    "intro": 1,
    "positionOfIntro": 8 / 20,
    "concl": 1,
    "positionOfConcl": 13 / 20,
    "ack": 1,
    "positionOfAck": 14 / 20,
    "references": 1,
    "positionOfReferences": 17 / 20,
    "thisPaper": 1,
    "positionOfThisPaper": 2 / 20,
    "AckAfterIntro": 1,
}
# 20 words, which have the features that PAPER lacks.
THESIS = (
    "Acknowledgements This thesis, this\nbook, this chapter, this document, THIS SECTION. "
    "Introduction Research interests Research experience Education Publications at last"
)
THESIS_EXPECTED = {
    "AckBeforeIntro": 1,
    "thisThesis": 1,
    "positionOfThisThesis": 1 / 20,
    "thisBook": 1,
    "positionOfThisBook": 3 / 20,
    "chapter": 1,
    "thisChapter": 1,
    "thisDocument": 1,
    "thisSection": 1,
    "researchInterests": 1,
    "researchExperience": 1,
    "education": 1,
    "publications": 1,
}


def compute_features(text):
    return compute_structural_features(text, size_bytes=3072, page_count=2)


def test_the_two_examples_cover_all_43_features():
    assert len(FEATURE_NAMES) == 43
    assert {*PAPER_EXPECTED, *THESIS_EXPECTED} == set(FEATURE_NAMES)


@pytest.mark.parametrize("name", FEATURE_NAMES)
def test_feature_of_a_small_paper(name):
    assert compute_features(PAPER)[name] == pytest.approx(PAPER_EXPECTED.get(name, 0))


@pytest.mark.parametrize("name", THESIS_EXPECTED)
def test_feature_of_a_small_thesis(name):
    assert compute_features(THESIS)[name] == pytest.approx(THESIS_EXPECTED[name])


def test_a_phrase_inside_a_longer_word_does_not_count():
    features = compute_features("preferences abstraction coeducation this paperback")
    assert [features[name] for name in ("references", "abstract", "education", "thisPaper")] == [0, 0, 0, 0]


def test_capitals_and_letters_beyond_ascii_are_not_symbols():
    features = compute_features("Élan für Ωmega §")
    assert (features["ucaseRatio"], features["symbolRatio"]) == (2 / 4, 1 / 16)


def test_a_scan_has_only_its_file_features():
    assert {name for name, value in compute_features("").items() if value} == {"fileSize", "pgCount"}


@given(st.text(), st.integers(0, 9))
def test_any_text_gives_finite_features(text, pages):
    features = compute_structural_features(text, size_bytes=1, page_count=pages)
    assert tuple(features) == FEATURE_NAMES
    assert all(math.isfinite(value) and value >= 0 for value in features.values())


def test_sql_sees_the_newest_features_of_each_pdf(workspace):
    for text in (THESIS, PAPER):
        with workspace.open_batch({"corpus": "c"}) as batch:
            batch.write("structural_features", pl.DataFrame([{"sha256": "a", **compute_features(text)}]))
    assert workspace.query("from structural_features").to_dicts() == [{"sha256": "a", **compute_features(PAPER)}]
