"""The published form of the paper's router: each archive's selected learner is a column of weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from archivesift.arrays import Floats, sigmoid
from archivesift.routing.features.uri_features import COUNTS, RoutingVocabulary, compute_counts, split_uris
from archivesift.routing.models.base import Router
from archivesift.routing.models.single_uri import SingleUriFeatures, UriParts, split_uri

URIS_PER_CHUNK = 100_000
NO_CLASSIFIER = "no classifier"
_FIRST_TERM_ROW = 1 + len(COUNTS)


def compute_log_counts(parts: pl.DataFrame) -> np.ndarray:
    return _scale_counts(compute_counts(parts).to_numpy())


def _scale_counts(counts: np.ndarray) -> np.ndarray:
    """Return log(1 + `counts`), since raw lengths would outweigh the binary terms."""
    return np.asarray(np.log1p(counts.astype(np.float32)))


def compute_linear_scores(
    uris: pl.Series, vocabularies: Sequence[RoutingVocabulary], weights: np.ndarray
) -> np.ndarray:
    """Return (URI, column) scores. The rows of `weights` are the intercept, the counts and the terms."""
    scores = np.empty((len(uris), weights.shape[1]))
    for start in range(0, len(uris), URIS_PER_CHUNK):
        parts = split_uris(uris.slice(start, URIS_PER_CHUNK))
        blocks: list[Any] = [compute_log_counts(parts), *(vocabulary.transform(parts) for vocabulary in vocabularies)]
        ends = np.cumsum([block.shape[1] for block in blocks])
        products = (block @ part for block, part in zip(blocks, np.split(weights[1:], ends), strict=False))
        scores[start : start + URIS_PER_CHUNK] = weights[0] + sum(products)
    return scores


@dataclass(eq=False)
class PaperRouter(Router):
    """`vocabularies` are the union of all archives' terms. A term has weight 0 where it was not selected."""

    archives: tuple[str, ...]
    learners: tuple[str, ...]
    vocabularies: tuple[RoutingVocabulary, ...]
    weights: np.ndarray

    def predict(self, uris: pl.Series) -> Floats:
        return sigmoid(compute_linear_scores(uris, self.vocabularies, self.weights))

    def predict_few(self, uris: Sequence[str]) -> Floats:
        return sigmoid(np.array([self._compute_scores(split_uri(uri)) for uri in uris]))

    def _compute_scores(self, parts: UriParts) -> Floats:
        counts = np.array(self._single_uri_features.compute_counts(parts))
        count_scores = _scale_counts(counts) @ self.weights[1:_FIRST_TERM_ROW]
        term_scores = self._single_uri_features.sum_term_weights(parts, self.weights[_FIRST_TERM_ROW:])
        scores: Floats = self.weights[0] + count_scores + term_scores
        return scores

    def explain(self, uri: str) -> list[str]:
        indices = self._single_uri_features.find_term_indices(split_uri(uri))
        terms = (self._single_uri_features.terms[index] for index in indices)
        names = [f"{vocabulary.kind} '{term}'" for vocabulary, term in terms]
        weights = self.weights[_FIRST_TERM_ROW:][indices].T
        return [_format_evidence(learner, names, weights[column]) for column, learner in enumerate(self.learners)]

    @cached_property
    def _single_uri_features(self) -> SingleUriFeatures:
        return SingleUriFeatures(list(COUNTS), self.vocabularies)

    def to_state(self) -> dict[str, Any]:
        return {
            "archives": list(self.archives),
            "learners": list(self.learners),
            "vocabularies": {str(i): vocabulary.to_state() for i, vocabulary in enumerate(self.vocabularies)},
            "weights": self.weights,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        saved = state["vocabularies"]
        vocabularies = tuple(RoutingVocabulary.from_state(saved[str(i)]) for i in range(len(saved)))
        return cls(tuple(state["archives"]), tuple(state["learners"]), vocabularies, state["weights"])


def _format_evidence(learner: str, names: list[str], weights: np.ndarray) -> str:
    if learner == NO_CLASSIFIER:
        return "too few known answers for a classifier, so this is the archive's base rate"
    strongest = [names[i] for i in np.argsort(-weights)[:3] if weights[i] > 0]
    return f"{learner}, on {', '.join(strongest) or 'the counts alone'}"
