"""The classifier on the 43 structural features."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl
from scipy.sparse import csr_array

from archivesift.arrays import Scores, State
from archivesift.crawls.extraction.structure import FEATURE_NAMES
from archivesift.documents.models.papers.learners import LEARNERS, deserialize_scorer, fit_learners, serialize_scorer
from archivesift.documents.models.papers.tuning import (
    BaseClassifier,
    Hyperparameters,
    Memoizer,
    Sample,
    Split,
    Trial,
    compute_threshold_gains,
    get_search_values,
    rank_by_gain,
    run_uncached,
)

SELECTIONS = (len(FEATURE_NAMES), 30, 20, 10)


def rank_features(sample: Sample) -> dict[str, float]:
    """Return each feature's information gain on `sample`, in descending order."""
    gains = compute_threshold_gains(_build_matrix(sample.documents, list(FEATURE_NAMES)).toarray(), sample.is_in_scope)
    return {FEATURE_NAMES[column]: float(gains[column]) for column in rank_by_gain(gains)}


def _build_matrix(documents: pl.DataFrame, names: list[str]) -> csr_array:
    return csr_array(documents.select(pl.col(names).cast(pl.Float64).fill_null(0)).to_numpy())


@dataclass(eq=False, repr=False, kw_only=True)
class Structural(BaseClassifier):
    """Classifies by the `top` structural features, ranked by information gain."""

    top: int | None = None
    learner: str | None = None

    def run_trials(self, split: Split, memoize: Memoizer = run_uncached) -> list[Trial]:
        return [
            trial
            for top in get_search_values(self.top, SELECTIONS)
            for trial in memoize({"top": top}, partial(self._run_selection_trials, split, top))
        ]

    def _run_selection_trials(self, split: Split, top: int) -> list[Trial]:
        sample = split.training
        names = list(rank_features(sample))[:top]
        matrix, held_out = _build_matrix(sample.documents, names)[sample.rows], _build_matrix(split.held_out, names)
        scorers = fit_learners(matrix, sample.labels, get_search_values(self.learner, LEARNERS), seed=self.seed)
        return [Trial({"top": top, "learner": name}, scorers[name].predict_scores(held_out)) for name in scorers]

    def fit_sample(self, sample: Sample, settings: Hyperparameters) -> Self:
        self.settings_, learner = settings, settings["learner"]
        self.names_ = list(rank_features(sample))[: settings["top"]]
        matrix = _build_matrix(sample.documents, self.names_)[sample.rows]
        self.scorer_ = fit_learners(matrix, sample.labels, [learner], seed=self.seed)[learner]
        return self

    def predict_scores(self, documents: pl.DataFrame) -> Scores:
        return self.scorer_.predict_scores(_build_matrix(documents, self.names_))

    def to_state(self) -> State:
        return {"settings": self.settings_, "names": self.names_, "scorer": serialize_scorer(self.scorer_)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        classifier = cls(**state["settings"])
        classifier.settings_, classifier.names_ = state["settings"], state["names"]
        classifier.scorer_ = deserialize_scorer(state["scorer"])
        return classifier
