"""Predicts a PDF's document type (kind) by logistic regression on structure, layout and wording.

The weights are bundled in `kinds.json`, which `benchmarks/fit_kinds.py` writes. They contain no document text.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from archivesift.arrays import Scores, State
from archivesift.documents.features.kind_evidence import KindWording, compute_kind_evidence
from archivesift.documents.features.numeric_features import build_trait_matrix, compute_quantile_ranks
from archivesift.documents.features.phrase_features import compute_cue_matrix
from archivesift.documents.features.trees import Trees
from archivesift.serialization import serialize

KINDS = {
    "paper": "Paper or thesis",
    "report": "Report",
    "slides": "Slides",
    "minutes": "Agenda or minutes",
    "letter": "Letter or memo",
    "form": "Form",
    "coursework": "Course material",
    "manual": "Manual or guidance",
    "table": "Table of data",
    "newsletter": "Newsletter or magazine",
    "leaflet": "Leaflet or fact sheet",
    "legal": "Law or policy",
    "proposal": "Proposal",
    "other": "Other",
}
"""The display name of each kind."""

PUBLICATION_KINDS = ("paper", "report")

TRAIT_WEIGHT = 2.0
"""Scales quantile ranks, which range from -0.5 to 0.5, to about the variance of the cues."""

BUNDLED_MODEL_PATH = Path(__file__).with_name("kinds.json")


@dataclass(frozen=True)
class KindModel:
    """A classifier stores a copy of its `KindModel`, so that an upgrade cannot change its scores."""

    cues: dict[str, str]
    traits: list[str]
    quantiles: Scores
    weights: Scores
    """Shape (input_count, kind_count)."""
    intercepts: Scores
    publication_trees: Trees | None = None
    """Predicts whether the kind is one of `PUBLICATION_KINDS`. A classifier that an older release saved has none."""
    wordings: list[KindWording] = field(default_factory=list)
    """One for each of `KINDS`. A classifier that an older release saved has none."""

    def compute_text_features(self, documents: pl.DataFrame) -> Scores:
        """Return the columns of the cues, and then those of the evidence for each kind."""
        cues = compute_cue_matrix(documents, list(self.cues.values()))
        return np.hstack([cues, *compute_kind_evidence(documents, self.wordings).swapaxes(0, 1)])

    def select_cues(self, text_features: Scores) -> Scores:
        return text_features[:, : 2 * len(self.cues)]

    def build_inputs(self, documents: pl.DataFrame, text_features: Scores) -> Scores:
        ranks = compute_quantile_ranks(build_trait_matrix(documents, self.traits), self.quantiles)
        return np.hstack([TRAIT_WEIGHT * ranks, text_features])

    def predict_probabilities(self, documents: pl.DataFrame, text_features: Scores | None = None) -> Scores:
        """Return an array of shape (document_count, kind_count). Pass `text_features` to avoid recomputing them."""
        text_features = self.compute_text_features(documents) if text_features is None else text_features
        logits = self.build_inputs(documents, text_features) @ self.weights + self.intercepts
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)))

    def predict_publication_probabilities(self, documents: pl.DataFrame, text_features: Scores) -> Scores:
        """Return the probability of `PUBLICATION_KINDS`, as the mean of the linear model's and the trees'."""
        linear: Scores = self.predict_probabilities(documents, text_features) @ np.isin(list(KINDS), PUBLICATION_KINDS)
        if self.publication_trees is None:
            return linear
        inputs = self.build_inputs(documents, text_features)
        return (linear + self.publication_trees.predict_margins(inputs).clip(0, 1)) / 2

    def to_state(self) -> State:
        trees = self.publication_trees and self.publication_trees.text
        return vars(self) | {"publication_trees": trees, "wordings": serialize(self.wordings)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        quantiles, weights, intercepts = (
            np.asarray(state[name], dtype=float) for name in ("quantiles", "weights", "intercepts")
        )
        trees = Trees(text) if (text := state.get("publication_trees")) else None
        wordings = [KindWording(**wording) for wording in state.get("wordings", [])]
        return cls(state["cues"], state["traits"], quantiles, weights, intercepts, trees, wordings)


@cache
def load_bundled_kind_model() -> KindModel:
    return KindModel.from_state(json.loads(BUNDLED_MODEL_PATH.read_bytes()))


@cache
def hash_bundled_kind_model() -> str:
    """Return the cache key of the bundled model, so that a new model invalidates the stored kinds."""
    return hashlib.sha256(BUNDLED_MODEL_PATH.read_bytes()).hexdigest()[:12]


def get_top_kinds(probabilities: Scores) -> list[str]:
    names = list(KINDS)
    return [names[index] for index in probabilities.argmax(axis=1)]
