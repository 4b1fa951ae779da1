"""The LREC paper's baselines that read only the bag of words: KNN, Bagging and META-DES."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from archivesift.arrays import Mask, Rows, Scores, State
from archivesift.documents.models.papers.bag_of_words import BagOfWords, WordFeatures
from archivesift.documents.models.papers.fusion_rules import find_self_matches, vote_by_competence
from archivesift.documents.models.papers.learners import (
    Linear,
    Scorer,
    deserialize_scorer,
    fit_learners,
    serialize_scorer,
)
from archivesift.documents.models.papers.tuning import (
    Hyperparameters,
    Sample,
    Split,
    Trial,
    TunedClassifier,
    select_best_trial,
)
from archivesift.serialization import deserialize, serialize

KNN_COUNTS = (1, 5, 9, 15)
POOL_SIZE = 10
"""The paper gives no value. This is the default of Weka and of DESlib."""

NEAREST_BY_WORDS = 7
NEAREST_BY_OUTPUTS = 5


@dataclass(eq=False, repr=False, kw_only=True)
class WordBaseline(TunedClassifier):
    """Uses the portion, weighting and stems that are selected for the bag of words, or fixed by `bow`."""

    features_: WordFeatures = field(init=False)

    bow: BagOfWords | None = None

    @abstractmethod
    def fit_split(self, split: Split, bow_settings: Hyperparameters, sample: Sample) -> Self:
        """Select any further settings on `split`, and fit on `sample`."""

    def fit(self, documents: pl.DataFrame, is_in_scope: Mask) -> Self:
        split = Split.from_documents(documents, is_in_scope, self.ratio, seed=self.seed)
        settings = clone(self.bow or BagOfWords()).set_params(seed=self.seed).select_settings(split)
        sample = Sample.from_documents(documents, is_in_scope, self.ratio, seed=self.seed)
        return self.fit_split(split, settings, sample)

    def to_state(self) -> State:
        return {"settings": self.settings_, "features": serialize(self.features_)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        baseline = cls()
        baseline.settings_, baseline.features_ = state["settings"], deserialize(WordFeatures, state["features"])
        return baseline


class Knn(WordBaseline):
    """The majority label of the K training documents with the highest cosine similarity."""

    def fit_split(self, split: Split, bow_settings: Hyperparameters, sample: Sample) -> Self:
        word_settings = {name: value for name, value in bow_settings.items() if name != "learner"}
        self._store_examples(split.training, word_settings)
        labels = self._find_nearest_labels(split.development)
        trials = [Trial({**word_settings, "neighbours": k}, labels[:, :k].mean(axis=1)) for k in KNN_COUNTS]
        self.settings_ = select_best_trial(trials, split.development_labels).settings
        self._store_examples(sample, word_settings)
        return self

    def _store_examples(self, sample: Sample, settings: Hyperparameters) -> None:
        self.features_, matrix = WordFeatures.fit_transform(sample, settings)
        self.matrix_, self.labels_ = matrix[sample.rows], sample.labels

    def _find_nearest_labels(self, documents: pl.DataFrame) -> Mask:
        cosines = (self.features_.transform(documents) @ self.matrix_.T).toarray()
        neighbour_indices: Rows = np.argsort(-cosines, axis=1, kind="stable")[:, : max(KNN_COUNTS)]
        return np.asarray(self.labels_[neighbour_indices])

    def predict_scores(self, documents: pl.DataFrame) -> Scores:
        return np.asarray(self._find_nearest_labels(documents)[:, : self.settings_["neighbours"]].mean(axis=1))

    def to_state(self) -> State:
        return {**super().to_state(), "matrix": serialize_matrix(self.matrix_), "labels": self.labels_}

    @classmethod
    def from_state(cls, state: State) -> Self:
        knn = super().from_state(state)
        knn.matrix_, knn.labels_ = deserialize_matrix(state["matrix"]), state["labels"]
        return knn


class Bagging(WordBaseline):
    """The mean score of a pool of bag-of-words learners, each fitted to a stratified bootstrap sample."""

    def fit_split(self, split: Split, bow_settings: Hyperparameters, sample: Sample) -> Self:
        self.settings_, learner = bow_settings, bow_settings["learner"]
        self.features_, matrix = WordFeatures.fit_transform(sample, bow_settings)
        rng = np.random.default_rng(self.seed)
        self.pool_: list[Scorer] = []
        for member in range(POOL_SIZE):
            class_rows = (sample.rows[sample.labels], sample.rows[~sample.labels])
            rows = np.concatenate([rng.choice(indices, len(indices)) for indices in class_rows])
            fitted = fit_learners(matrix[rows], sample.is_in_scope[rows], [learner], seed=self.seed + member)
            self.pool_.append(fitted[learner])
        return self

    def _predict_pool_scores(self, matrix: csr_array) -> Scores:
        return np.column_stack([member.predict_scores(matrix) for member in self.pool_])

    def predict_scores(self, documents: pl.DataFrame) -> Scores:
        return np.asarray(self._predict_pool_scores(self.features_.transform(documents)).mean(axis=1))

    def to_state(self) -> State:
        return {**super().to_state(), "pool": {str(n): serialize_scorer(member) for n, member in enumerate(self.pool_)}}

    @classmethod
    def from_state(cls, state: State) -> Self:
        bagging = super().from_state(state)
        bagging.pool_ = [deserialize_scorer(state["pool"][str(n)]) for n in range(len(state["pool"]))]
        return bagging


def serialize_matrix(matrix: csr_array) -> State:
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": list(matrix.shape)}


def deserialize_matrix(state: State) -> csr_array:
    return csr_array((state["data"], state["indices"], state["indptr"]), shape=tuple(state["shape"]))


def compute_meta_features(
    scores: Scores, reference_scores: Scores, reference_labels: Mask, by_words: Rows, by_outputs: Rows
) -> Scores:
    """Return the META-DES meta-features, with shape (document_count, member_count, feature_count).

    In order: the member's correctness on each neighbour in `by_words`; its probability for their true classes; its
    accuracy over them; its correctness on each neighbour in `by_outputs`; and its confidence in this document.
    """
    is_correct = (reference_scores >= 0.5) == reference_labels[:, None]
    support = np.where(reference_labels[:, None], reference_scores, 1 - reference_scores)
    accuracy = is_correct[by_words].mean(axis=1, keepdims=True)
    confidence = np.abs(2 * scores - 1)[:, None]
    parts = [is_correct[by_words], support[by_words], accuracy, is_correct[by_outputs], confidence]
    return np.concatenate(parts, axis=1).transpose(0, 2, 1)


class MetaDes(Bagging):
    """The majority vote of the members that are predicted to be competent, or of all if none is.

    Labels are scarce, so the development set is both the meta-training set (leave-one-out) and the selection set. All
    of it is used, whereas Cruz et al. use only the documents with low consensus. The meta-classifier is a logistic
    regression.
    """

    def fit_split(self, split: Split, bow_settings: Hyperparameters, sample: Sample) -> Self:
        """Fit on `split` only: training on the development set would overestimate every member's competence."""
        super().fit_split(split, bow_settings, split.training)
        self.reference_sha256s_: list[str] = split.development["sha256"].to_list()
        self.matrix_, self.labels_ = self.features_.transform(split.development), split.development_labels
        scores, features = self._build_meta_inputs(split.development)
        self.meta_classifier_ = _fit_meta_classifier(features, ((scores >= 0.5) == self.labels_[:, None]).ravel())
        return self

    def _build_meta_inputs(self, documents: pl.DataFrame) -> tuple[Scores, csr_array]:
        """Return the pool's scores, and a row of meta-features for each document and member."""
        matrix = self.features_.transform(documents)
        scores, reference_scores = self._predict_pool_scores(matrix), self._predict_pool_scores(self.matrix_)
        self_matches = find_self_matches(documents["sha256"].to_list(), self.reference_sha256s_)
        by_words = _find_nearest(-(matrix @ self.matrix_.T).toarray(), self_matches, NEAREST_BY_WORDS)
        by_outputs = _find_nearest(cdist(scores, reference_scores), self_matches, NEAREST_BY_OUTPUTS)
        features = compute_meta_features(scores, reference_scores, self.labels_, by_words, by_outputs)
        return scores, csr_array(features.reshape(-1, features.shape[2]))

    def predict_scores(self, documents: pl.DataFrame) -> Scores:
        scores, features = self._build_meta_inputs(documents)
        is_competent = self.meta_classifier_.predict_scores(features).reshape(scores.shape) > 0.5
        return vote_by_competence(scores, is_competent.astype(float))

    def to_state(self) -> State:
        state = super().to_state() | {"known": self.reference_sha256s_, "matrix": serialize_matrix(self.matrix_)}
        return state | {"labels": self.labels_, "judge": vars(self.meta_classifier_)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        ensemble = super().from_state(state)
        ensemble.reference_sha256s_, ensemble.labels_ = state["known"], state["labels"]
        ensemble.matrix_, ensemble.meta_classifier_ = deserialize_matrix(state["matrix"]), Linear(**state["judge"])
        return ensemble


def _find_nearest(distances: Scores, self_matches: tuple[list[int], list[int]], count: int) -> Rows:
    distances[self_matches] = np.inf
    return np.argsort(distances, axis=1, kind="stable")[:, : min(count, distances.shape[1] - 1)]


def _fit_meta_classifier(features: csr_array, is_correct: Mask) -> Linear:
    if is_correct.all() or not is_correct.any():
        return Linear(np.zeros(features.shape[1]), 1.0)
    model = LogisticRegression(max_iter=1000).fit(features, is_correct)
    return Linear(model.coef_[0], float(model.intercept_[0]))
