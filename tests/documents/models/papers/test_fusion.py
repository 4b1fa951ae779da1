import numpy as np
import pytest

from archivesift.documents.features.word_vectors import WordVectors
from archivesift.documents.models.papers.baselines import compute_meta_features
from archivesift.documents.models.papers.fusion import DynamicFusion
from archivesift.documents.models.papers.fusion_rules import (
    BASES,
    NO_NEIGHBOUR,
    RECIPES,
    Neighbourhoods,
    Profiles,
    compute_competence,
    find_neighbours,
)
from archivesift.documents.models.papers.tuning import Split, select_best_trial
from tests.builders.paper_documents import make_fixed_members, make_frame, make_labelled_frame, write_vectors

# The four documents of the LREC paper's Figure 1.
FIGURE_1 = {
    "bow": np.array([0.15, 0.55, 0.40, 0.45]),
    "structure": np.array([0.74, 0.40, 0.85, 0.11]),
    "cnn": np.array([0.16, 0.87, 0.63, 0.97]),
}
VECTORS = WordVectors(["bee", "wasp", "tax"], np.float16([[1, 0], [0.9, 0.1], [0, 1]]))


def combine(recipe, competence):
    return RECIPES[recipe].combine(FIGURE_1, np.tile(competence, (4, 1)))


def test_sem_gives_the_papers_worked_example():
    assert RECIPES["sem"].combine(FIGURE_1).round(2).tolist() == [0.35, 0.61, 0.63, 0.51]


def test_a_late_fusion_averages_its_own_members():
    assert RECIPES["bow+structure"].combine(FIGURE_1) == pytest.approx([0.445, 0.475, 0.625, 0.28])


def test_votes_of_three_and_of_seven_differ_on_the_publication_list():
    assert (RECIPES["vote3"].combine(FIGURE_1) >= 0.5).tolist() == [False, True, True, False]
    assert (RECIPES["vote7"].combine(FIGURE_1) >= 0.5).tolist() == [False, True, True, True]


def test_the_most_competent_classifier_decides_alone():
    assert combine("dcsdc3", [0.8, 0.9, 0.8]) == pytest.approx(FIGURE_1["structure"])


def test_only_the_tied_classifiers_vote_and_an_even_vote_takes_their_mean():
    assert combine("dcsdc3", [1, 1, 0.9]) == pytest.approx([0.445, 0.475, 0.625, 0.28])
    assert combine("dcsdc3", [1, 1, 1]) == pytest.approx([0.155, 0.71, 0.74, 0.28])


def test_dem_weighs_by_competence():
    assert combine("dem", [1, 0.5, 0])[0] == pytest.approx((0.15 + 0.37) / 1.5)
    assert combine("dem", [0, 0, 0])[0] == pytest.approx(0.35)


def test_competence_counts_real_neighbours_only():
    is_correct = np.array([[True, False], [True, True], [False, False]])
    assert compute_competence(is_correct, np.array([[0, 1, NO_NEIGHBOUR]])).tolist() == [[1, 0.5]]


def find_neighbour_names(text, pages, references, *, similarity="tf-idf", top_words=25):
    profiles = Profiles.from_documents(make_frame(list(references), list(references.values())))
    [indices] = find_neighbours(
        Profiles.from_documents(make_frame([text], [pages])),
        profiles,
        VECTORS,
        similarity=similarity,
        top_words=top_words,
    )
    return [profiles.sha256[index] for index in indices if index != NO_NEIGHBOUR]


def test_neighbours_lie_within_three_pages_most_similar_first():
    references = {"tax": 10, "bee tax": 13, "bee bee": 14, "bee bee tax": 7}
    assert find_neighbour_names("bee", 10, references) == ["bee bee tax", "bee tax", "tax"]


def test_with_none_within_three_pages_the_five_closest_in_length_are_used():
    references = {f"bee {pages}": pages for pages in range(1, 9)}
    assert find_neighbour_names("", 400, references) == ["bee 8", "bee 7", "bee 6", "bee 5", "bee 4"]


def test_a_document_is_not_its_own_neighbour():
    assert find_neighbour_names("bee", 1, {"bee": 1, "tax": 30}) == ["tax"]


def test_centroid_similarity_needs_no_shared_words():
    assert find_neighbour_names("bee", 1, {"tax": 1, "wasp": 2}) == ["tax", "wasp"]
    assert find_neighbour_names("bee", 1, {"tax": 1, "wasp": 2}, similarity="centroid") == ["wasp", "tax"]


def test_only_the_most_frequent_words_are_compared():
    references = {"tax tax bee": 1, "wasp": 2}
    assert find_neighbour_names("wasp wasp tax", 1, references, top_words=1) == ["wasp", "tax tax bee"]


def test_dcsdc_is_correct_everywhere_when_each_member_is_locally_competent():
    documents = make_frame([f"bee {n}" for n in range(36)], [10 * (1 + n // 12) for n in range(36)])
    labels, expert = np.arange(36) % 2 == 0, np.arange(36) // 12
    bases = {name: np.where(labels == (expert == index), 0.9, 0.1) for index, name in enumerate(BASES)}
    trials = Neighbourhoods(Split(None, documents, labels), VECTORS).run_trials(RECIPES["dcsdc3"], bases)
    assert len(trials) == 2 * 3 * 5
    assert np.array_equal(select_best_trial(trials, labels).scores >= 0.5, labels)
    assert np.array_equal(RECIPES["vote3"].combine(bases) >= 0.5, ~labels)


def test_dcsdc_records_neighbours_from_the_development_set_and_its_selection(tmp_path):
    documents, labels = make_labelled_frame()
    dcsdc = DynamicFusion(**make_fixed_members(write_vectors(tmp_path / "v")), neighbours=5).fit(documents, labels)
    development = set(Split.from_documents(documents, labels, "2:1", seed=0).development["sha256"])
    for row in dcsdc.get_selections(make_labelled_frame(8, seed=1)[0]).iter_rows(named=True):
        assert 1 <= len(row["neighbours"]) <= 5 and set(row["neighbours"]) <= development
        assert row["chosen"] and set(row["chosen"]) <= set(RECIPES["dcsdc"].candidates)


def test_the_five_kinds_of_meta_feature():
    reference_scores, reference_labels = np.array([[0.9], [0.8], [0.3]]), np.array([True, False, False])
    features = compute_meta_features(
        np.array([[0.2]]), reference_scores, reference_labels, np.array([[1, 0]]), np.array([[2]])
    )
    assert features[0, 0] == pytest.approx([0, 1, 0.2, 0.9, 0.5, 1, 0.6])
