import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from archivesift.documents.features.stems import DocumentVocabulary, count_frequent_words, count_stems, extract_portion
from archivesift.documents.models.papers.bag_of_words import WordFeatures
from archivesift.documents.models.papers.tuning import Sample, compute_presence_gains, compute_threshold_gains
from tests.builders.paper_documents import make_frame

LABELS = np.array([True, True, False, False])


@pytest.mark.parametrize(
    ("portion", "words"), [("first-2", "ab"), ("ends-2", "abde"), ("ends-3", "abcde"), ("first-9", "abcde")]
)
def test_portions(portion, words):
    assert extract_portion(" a b\nc\fd e ", portion) == list(words)


@given(st.text("ab \n"), st.integers(1, 5))
def test_both_ends_never_repeat_a_word(text, length):
    words = text.split()
    assert extract_portion(text, f"ends-{length}") == words[:length] + words[length:][-length:]


def test_an_unknown_portion_is_refused():
    with pytest.raises(ValueError, match="first-X"):
        extract_portion("text", "middle-3")


def test_stems_drop_stop_words_digits_and_punctuation():
    assert count_stems("The studies, (2020) studied Texas!", "all") == {"studi": 2, "texa": 1}


def test_a_portion_is_extracted_before_stop_words_are_removed():
    assert count_stems("of the bees wasps", "first-3") == {"bee": 1}


def test_frequent_words_are_not_stemmed():
    assert count_frequent_words("the the the Bees, bees wasps ants", 2) == [("bees", 2), ("wasps", 1)]


@pytest.mark.parametrize("weighting", ["tf", "tf-idf"])
def test_weights_equal_those_of_scikit_learn(weighting):
    counts = [{"a": 2, "b": 1}, {"a": 1}, {}]
    vocabulary = DocumentVocabulary.fit(counts, min_documents=1)
    matrix = vocabulary.build_count_matrix(counts)
    expected = TfidfTransformer(use_idf=weighting == "tf-idf").fit_transform(matrix)
    assert vocabulary.apply_weighting(matrix, weighting).toarray() == pytest.approx(expected.toarray())


def select_stems(texts, labels, top=0):
    sample = Sample.from_documents(make_frame(texts), np.array(labels), "1:1", seed=0)
    return WordFeatures.fit_transform(sample, {"portion": "all", "weighting": "tf", "top": top})[0].vocabulary.terms


def test_a_stem_needs_five_documents_and_resampled_copies_do_not_count():
    assert select_stems(["rare"] * 4 + ["common"] * 5 + [""] * 5, [True] * 4 + [False] * 10) == ["common"]


def test_selection_keeps_the_most_informative_stems():
    assert select_stems(["ant zebra"] * 5 + ["ant"] * 5, [True] * 5 + [False] * 5, top=1) == ["zebra"]


def test_gain_of_a_perfect_a_useless_and_a_partial_term():
    counts = csr_array([[3, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 0]])
    assert compute_presence_gains(counts, LABELS) == pytest.approx([1, 0, 0.3113], abs=1e-4)


def test_gain_of_a_number_never_splits_equal_values():
    values = np.array([[9, 5, 2], [7, 5, 1], [2, 5, 1], [1, 5, 1]], dtype=float)
    assert compute_threshold_gains(values, LABELS) == pytest.approx([1, 0, 0.3113], abs=1e-4)
