import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from archivesift.documents.models.papers.learners import LEARNERS, deserialize_scorer, fit_learners, serialize_scorer
from archivesift.store.registry import pack_state, unpack_files

rng = np.random.default_rng(0)
TRAINING, UNSEEN = rng.random((2, 90, 6)) * (rng.random((2, 90, 6)) < 0.7) * [1, 1, 5, 50, 1, 1]
LABELS = TRAINING[:, 0] + rng.normal(0, 0.2, 90) > 0.4


@pytest.fixture(scope="module")
def scorers():
    return fit_learners(csr_array(TRAINING), LABELS, LEARNERS, seed=3)


@pytest.mark.parametrize(
    ("learner", "original"),
    [
        ("forest:30", RandomForestClassifier(30, random_state=3)),
        ("forest:23", RandomForestClassifier(23, random_state=3)),
        ("tree", DecisionTreeClassifier(random_state=3)),
        ("multinomial-bayes", MultinomialNB()),
        ("gaussian-bayes", GaussianNB()),
    ],
)
def test_plain_scorers_give_the_probabilities_of_scikit_learn(scorers, learner, original):
    training = TRAINING if learner == "gaussian-bayes" else csr_array(TRAINING)
    expected = original.fit(training, LABELS).predict_proba(UNSEEN)[:, 1]
    assert scorers[learner].predict_scores(csr_array(UNSEEN)) == pytest.approx(expected)


def test_the_plain_svm_decides_as_scikit_learn_does(scorers):
    expected = make_pipeline(MaxAbsScaler(), SVC(C=0.1, kernel="linear")).fit(TRAINING, LABELS).predict(UNSEEN)
    assert 0 < expected.sum() < len(expected)
    assert np.array_equal(scorers["svm:0.1"].predict_scores(csr_array(UNSEEN)) >= 0.5, expected)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_round_trips_through_serialization(scorers, learner):
    restored = deserialize_scorer(unpack_files(pack_state(serialize_scorer(scorers[learner]))))
    assert np.array_equal(
        restored.predict_scores(csr_array(UNSEEN)), scorers[learner].predict_scores(csr_array(UNSEEN))
    )


@pytest.mark.parametrize("matrix", [np.zeros((4, 0)), np.ones((4, 2))])
@pytest.mark.filterwarnings("error")
def test_uninformative_features_predict_the_majority_class(matrix):
    labels = np.array([True, False, False, False])
    for scorer in fit_learners(csr_array(matrix), labels, LEARNERS, seed=0).values():
        assert (scorer.predict_scores(csr_array(matrix)) < 0.5).all()


def test_an_unknown_learner_lists_the_known_ones():
    with pytest.raises(ValueError, match="gaussian-bayes"):
        fit_learners(csr_array(TRAINING), LABELS, ["perceptron"], seed=0)
