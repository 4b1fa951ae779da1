"""The bag-of-words classifier: a portion of the text, a weighting, a selection of stems and a learner."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl
from scipy.sparse import csr_array

from archivesift.arrays import Scores, State
from archivesift.documents.features.stems import (
    FULL_TEXT,
    PORTIONS,
    WEIGHTINGS,
    Counts,
    DocumentVocabulary,
    count_stems,
)
from archivesift.documents.models.papers.learners import LEARNERS, deserialize_scorer, fit_learners, serialize_scorer
from archivesift.documents.models.papers.tuning import (
    BaseClassifier,
    Hyperparameters,
    Memoizer,
    Sample,
    Split,
    Trial,
    compute_presence_gains,
    get_search_values,
    rank_by_gain,
    run_uncached,
)
from archivesift.serialization import deserialize, serialize

MIN_DOCUMENTS = 5
ALL_STEMS = 0
SELECTIONS = (ALL_STEMS, 300, 500, 1000, 2000, 3000)


def count_document_stems(documents: pl.DataFrame, portion: str) -> Counts:
    return [count_stems(text, portion) for text in documents["text"]]


def rank_stems(sample: Sample, portion: str) -> tuple[DocumentVocabulary, csr_array, Scores]:
    """Return the vocabulary, count matrix and information gains of `sample`, in descending order of gain."""
    counts = count_document_stems(sample.documents, portion)
    vocabulary = DocumentVocabulary.fit(counts, min_documents=MIN_DOCUMENTS)
    matrix = vocabulary.build_count_matrix(counts)
    gains = compute_presence_gains(matrix, sample.is_in_scope)
    order = rank_by_gain(gains)
    return vocabulary.select_columns(order), matrix[:, order], gains[order]


@dataclass(frozen=True)
class WordFeatures:
    """A fitted transformer from documents to rows of stem weights."""

    portion: str
    weighting: str
    vocabulary: DocumentVocabulary

    @classmethod
    def fit_transform(cls, sample: Sample, settings: Hyperparameters) -> tuple[Self, csr_array]:
        """Return the fitted features, and the matrix of `sample.documents` without resampling."""
        vocabulary, counts, _ = rank_stems(sample, settings["portion"])
        columns = slice(settings["top"] or None)
        features = cls(settings["portion"], settings["weighting"], vocabulary.select_columns(columns))
        return features, features.vocabulary.apply_weighting(counts[:, columns], features.weighting)

    def transform(self, documents: pl.DataFrame) -> csr_array:
        counts = self.vocabulary.build_count_matrix(count_document_stems(documents, self.portion))
        return self.vocabulary.apply_weighting(counts, self.weighting)


@dataclass(eq=False, repr=False, kw_only=True)
class BagOfWords(BaseClassifier):
    """Classifies by the stems in a portion of the text.

    `top` is the number of stems selected by information gain, and 0 selects all. As in the papers, the search applies
    feature selection to the full text only.
    """

    portion: str | None = None
    weighting: str | None = None
    top: int | None = None
    learner: str | None = None

    def run_trials(self, split: Split, memoize: Memoizer = run_uncached) -> list[Trial]:
        return [
            trial
            for portion in get_search_values(self.portion, PORTIONS)
            for trial in memoize({"portion": portion}, partial(self._run_portion_trials, split, portion))
        ]

    def _run_portion_trials(self, split: Split, portion: str) -> list[Trial]:
        sample, learners = split.training, get_search_values(self.learner, LEARNERS)
        return [
            Trial({**settings, "learner": learner}, scorer.predict_scores(held_out))
            for settings, matrix, held_out in self._iter_representations(split, portion)
            for learner, scorer in fit_learners(matrix[sample.rows], sample.labels, learners, seed=self.seed).items()
        ]

    def _iter_representations(
        self, split: Split, portion: str
    ) -> Iterator[tuple[Hyperparameters, csr_array, csr_array]]:
        """Yield the settings, training matrix and held-out matrix of each selection and weighting."""
        vocabulary, training, _ = rank_stems(split.training, portion)
        held_out = vocabulary.build_count_matrix(count_document_stems(split.held_out, portion))
        for top in get_search_values(self.top, SELECTIONS if portion == FULL_TEXT else [ALL_STEMS]):
            columns = slice(top or None)
            selected, counts = vocabulary.select_columns(columns), (training[:, columns], held_out[:, columns])
            for weighting in get_search_values(self.weighting, WEIGHTINGS):
                training_matrix, held_out_matrix = (selected.apply_weighting(matrix, weighting) for matrix in counts)
                yield {"portion": portion, "weighting": weighting, "top": top}, training_matrix, held_out_matrix

    def fit_sample(self, sample: Sample, settings: Hyperparameters) -> Self:
        self.settings_, learner = settings, settings["learner"]
        self.features_, matrix = WordFeatures.fit_transform(sample, settings)
        self.scorer_ = fit_learners(matrix[sample.rows], sample.labels, [learner], seed=self.seed)[learner]
        return self

    def predict_scores(self, documents: pl.DataFrame) -> Scores:
        return self.scorer_.predict_scores(self.features_.transform(documents))

    def to_state(self) -> State:
        features, scorer = serialize(self.features_), serialize_scorer(self.scorer_)
        return {"settings": self.settings_, "features": features, "scorer": scorer}

    @classmethod
    def from_state(cls, state: State) -> Self:
        classifier = cls(**state["settings"])
        classifier.settings_ = state["settings"]
        classifier.features_ = deserialize(WordFeatures, state["features"])
        classifier.scorer_ = deserialize_scorer(state["scorer"])
        return classifier
