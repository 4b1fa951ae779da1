import numpy as np
import pytest

from archivesift.documents.models.papers.cnn import (
    LEARNING_RATE,
    MAX_EPOCHS,
    SEARCHES,
    Adam,
    Cnn,
    MiniBatch,
    Network,
    stop_early,
)
from archivesift.documents.models.papers.tuning import Split, Trial, compute_f1
from tests.builders.paper_documents import make_frame, make_labelled_frame, write_vectors


def make_problem(regions):
    rng = np.random.default_rng(1)
    shapes = Network.initialize(regions, 3, 4, rng).parameters
    network = Network(regions, {name: rng.normal(0, 0.4, values.shape) for name, values in shapes.items()})
    documents = [rng.integers(30, size=length) for length in (7, 12, 9)]
    return network, documents, rng.normal(size=(30, 4))


@pytest.mark.parametrize("regions", [(1,), (3, 4, 5), (1, 5, 7)])
def test_gradients_match_finite_differences(regions):
    network, documents, vectors = make_problem(regions)
    mask = 2.0 * (np.random.default_rng(2).random((3, 3 * len(regions))) < 0.7)
    arguments = MiniBatch.from_documents(documents, vectors), np.array([True, False, True]), mask
    _, gradients = network.compute_gradients(*arguments)
    for name, values in network.parameters.items():
        numerical = np.zeros_like(values)
        for index in np.ndindex(values.shape):
            for sign in (1, -1):
                values[index] += sign * 1e-6
                numerical[index] += sign * network.compute_gradients(*arguments)[0] / 2e-6
                values[index] -= sign * 1e-6
        assert numerical.any()
        assert gradients[name] == pytest.approx(numerical, abs=1e-6)


def test_the_forward_pass_is_a_plain_convolution_with_max_pooling():
    network, documents, vectors = make_problem((1, 3))
    weights, expected = network.parameters, []
    for words in documents:
        peaks = [
            max(
                (vectors[words[offset : offset + size]] * weights[f"filters-{size}"][..., n]).sum()
                for offset in range(len(words) - size + 1)
            )
            for size in (1, 3)
            for n in range(3)
        ]
        logit = np.maximum(peaks + weights["biases"], 0) @ weights["output"] + weights["bias"][0]
        expected.append(1 / (1 + np.exp(-logit)))
    assert network.predict_scores(MiniBatch.from_documents(documents, vectors)) == pytest.approx(expected)


def test_adam_moves_by_the_learning_rate_under_a_constant_gradient():
    parameters = {"w": np.zeros(2)}
    optimiser = Adam(parameters)
    for _ in range(3):
        optimiser.apply_gradients({"w": np.array([5.0, -0.1])})
    assert parameters["w"] == pytest.approx([-3 * LEARNING_RATE, 3 * LEARNING_RATE], rel=1e-4)


def test_early_stopping_returns_the_best_epoch_and_ignores_the_test_scores():
    epochs = iter(np.array([[0.6, 0.9], [0.8, 0.1], [0.7, 0.9], [0.8, 0.9], [0.99, 0.9]]))
    epoch, scores = stop_early(epochs, np.array([True]))
    assert (epoch, list(scores)) == (2, [0.8, 0.1])
    assert list(next(epochs)) == [0.99, 0.9]


@pytest.mark.parametrize(("search", "size"), [("quick", 4), ("coarse", 11), ("full", 450)])
def test_each_search_runs_its_declared_number_of_trials(search, size):
    split = Split.from_documents(*make_labelled_frame(), "2:1", seed=0)
    trials = Cnn(search=search).run_trials(split, lambda step, run: [Trial(step, np.zeros(len(split.held_out)))])
    assert len({str(trial.settings) for trial in trials}) == SEARCHES[search].size == size


def test_the_network_learns_word_order(tmp_path):
    texts = [f"{'river ' * n}{pair} stone" for n in range(24) for pair in ("proof lunch", "lunch proof")]
    documents, labels = make_frame(texts), np.array([True, False] * 24)
    cnn = Cnn(portion="first-100", regions=[3], filters=32, vectors=write_vectors(tmp_path / "v"), ratio="1:1")
    cnn.fit(documents[:36], labels[:36])
    assert compute_f1(cnn.predict_scores(documents[36:]), labels[36:]) == 1
    assert cnn.settings_["epochs"] <= MAX_EPOCHS
