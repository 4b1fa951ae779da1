"""Explains a score by its largest feature contributions, and by the nearest labelled documents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from archivesift.arrays import Mask, Rows, Scores
from archivesift.documents.features.numeric_features import POSITION_FEATURES, build_trait_matrix, describe_trait
from archivesift.documents.models.best.prior_blend import HeldOut
from archivesift.documents.models.best.ridge import BlockColumns, ColumnBlock
from archivesift.documents.models.best.stacking import Stack

Reason = dict[str, Any]

MAX_TERM_REASONS = {"words": 5, "url": 2, "metadata": 2, "links": 2}
"""The maximum number of positive, and of negative, reasons for each kind of term."""
MAX_TRAIT_REASONS = 3
MIN_WEIGHT = 1e-4

BLOCK_TOTAL_DESCRIPTIONS = {
    "words": "its wording, all told",
    "opening": "its opening, all told",
    "shapes": "its pattern of capitals, numbers and punctuation",
    "cues": "its stock phrases and marks, such as citations or blanks to fill in",
    "kinds": "the kind of document that it seems to be",
    "policy": "how well it fits the collection's policy",
    "embedding": "the meaning of its opening",
}
"""Blocks whose total contribution is reported, because it is spread over many columns."""

_REASON_KINDS = {"words": "word", "url": "url", "metadata": "metadata", "links": "link"}

NEIGHBOUR_COUNT = 3
CHUNK_SIZE = 1000
SKETCH_WIDTH = 1024
TRAIT_SCALE = 0.4


class Explainer:
    """Explains `stack`. A reason is a {kind, reason, weight}, and a positive weight favours in scope."""

    def __init__(self, stack: Stack, columns: BlockColumns) -> None:
        self._stack, self._columns = stack, columns
        self._readable_weights = {
            name: stack.linear.weights[name] * is_readable(columns.vocabularies[name])
            for name in MAX_TERM_REASONS
            if name in stack.linear.weights
        }
        self._vocabularies = {name: columns.vocabularies[name].to_list() for name in self._readable_weights}

    def explain(
        self, documents: pl.DataFrame, blocks: Mapping[str, ColumnBlock], prior_adjustments: Mapping[str, Scores]
    ) -> list[list[Reason]]:
        """Return the reasons for each of `documents`, in descending order of weight.

        `prior_adjustments` are added to the totals of the blocks that they name.
        """
        sources = [self._iter_term_reasons(name, blocks[name]) for name in self._readable_weights]
        sources += [
            self._iter_trait_reasons(documents, blocks["traits"]),
            self._iter_block_reasons(blocks, prior_adjustments),
        ]
        merged = ([reason for part in parts for reason in part] for parts in zip(*sources, strict=True))
        return [sorted(reasons, key=lambda reason: -reason["weight"]) for reasons in merged]

    def get_top_words(self, count: int) -> tuple[list[str], list[str]]:
        """Return up to `count` words with the most positive weights, and as many with the most negative."""
        weights, terms = self._readable_weights["words"], self._vocabularies["words"]
        indices = find_extreme_indices(weights, count)
        sides = indices[weights[indices] > 0], indices[weights[indices] < 0]
        positive_words, negative_words = ([format_term(terms[index]) for index in side] for side in sides)
        return positive_words, negative_words

    def _iter_term_reasons(self, name: str, block: ColumnBlock) -> Iterator[list[Reason]]:
        matrix, terms = block.matrix, self._vocabularies[name]
        for start, end in pairwise(matrix.indptr):
            columns = matrix.indices[start:end]
            contributions = matrix.data[start:end] * self._readable_weights[name][columns]
            indices = find_extreme_indices(contributions, MAX_TERM_REASONS[name])
            yield [_make_reason(_REASON_KINDS[name], format_term(terms[columns[i]]), contributions[i]) for i in indices]

    def _iter_trait_reasons(self, documents: pl.DataFrame, block: ColumnBlock) -> Iterator[list[Reason]]:
        stack, names = self._stack, self._columns.traits
        contributions = block.matrix * stack.linear.weights["traits"]
        contributions += stack.tree_weight * stack.trees.compute_shap_values(block.matrix)
        for position, word in POSITION_FEATURES.items():
            contributions[:, names.index(word)] += contributions[:, names.index(position)]
            contributions[:, names.index(position)] = 0
        matrix, ranks = build_trait_matrix(documents, names), self._columns.compute_trait_ranks(documents)
        for row, values, rank in zip(contributions, matrix, ranks, strict=True):
            indices = find_extreme_indices(row, MAX_TRAIT_REASONS)
            yield [_make_reason("trait", describe_trait(names[i], values[i], rank[i]), row[i]) for i in indices]

    def _iter_block_reasons(
        self, blocks: Mapping[str, ColumnBlock], prior_adjustments: Mapping[str, Scores]
    ) -> Iterator[list[Reason]]:
        linear = self._stack.linear
        totals = {
            name: linear.compute_contribution(name, blocks[name])
            for name in BLOCK_TOTAL_DESCRIPTIONS
            if name in linear.weights
        }
        totals |= {name: totals.get(name, 0) + adjustments for name, adjustments in prior_adjustments.items()}
        descriptions = [BLOCK_TOTAL_DESCRIPTIONS[name] for name in totals]
        for row in np.column_stack(list(totals.values())):
            yield [_make_reason("overall", descriptions[i], row[i]) for i in find_extreme_indices(row, len(totals))]


def _make_reason(kind: str, reason: str, weight: float) -> Reason:
    return {"kind": kind, "reason": reason, "weight": float(weight)}


def find_extreme_indices(weights: Scores, count: int) -> Rows:
    """Return the indices of up to `count` positive, then `count` negative `weights`, by magnitude."""
    order = np.argsort(weights, kind="stable")
    highest, lowest = order[::-1][:count], order[:count]
    return np.concatenate([highest[weights[highest] > MIN_WEIGHT], lowest[weights[lowest] < -MIN_WEIGHT]])


def is_readable(terms: pl.Series) -> np.ndarray:
    """Return a mask of the `terms` that are a word, a bigram or a word and number, but not only stop words."""
    is_word = terms.str.contains(r"^\p{L}[\p{L}\p{M}]*( [\p{L}\p{M}]+| 0+)?$")
    is_stop_word = pl.element().is_in(sorted(ENGLISH_STOP_WORDS)) | pl.element().str.contains("^(0+|[a-z]{1,2})$")
    return (is_word & ~terms.str.split(" ").list.eval(is_stop_word).list.all()).to_numpy()


def format_term(term: str) -> str:
    return term.replace("0", "#")


@dataclass(frozen=True)
class NeighbourIndex:
    """A hashed feature vector (sketch) of each labelled document, so that a model stores no texts."""

    sha256s: list[str]
    is_in_scope: Mask
    centre: Scores
    sketches: NDArray[np.float16]

    @classmethod
    def from_blocks(cls, sha256s: pl.Series, is_in_scope: Mask, blocks: Mapping[str, ColumnBlock]) -> Self:
        centre = blocks["words"].compute_mean() @ _build_projection(blocks["words"])
        return cls(sha256s.to_list(), is_in_scope, centre, _compute_sketches(blocks, centre).astype(np.float16))

    def find_nearest(self, sha256s: pl.Series, blocks: Mapping[str, ColumnBlock]) -> list[list[dict[str, Any]]]:
        """Return the most similar labelled documents for each of `sha256s`, excluding itself."""
        similarities = _compute_sketches(blocks, self.centre) @ self.sketches.T.astype(np.float32)
        closest = np.argsort(-similarities, axis=1, kind="stable")[:, : NEIGHBOUR_COUNT + 1]
        return [
            [self._make_entry(i, row[i]) for i in indices if self.sha256s[i] != sha256][:NEIGHBOUR_COUNT]
            for sha256, row, indices in zip(sha256s, similarities, closest, strict=True)
        ]

    def compute_max_similarities(self, blocks: Mapping[str, ColumnBlock]) -> Scores:
        """Return each document's similarity to the nearest labelled one, which may be itself."""
        sketches, labelled = _compute_sketches(blocks, self.centre), self.sketches.astype(np.float32)
        nearest = labelled[(sketches @ labelled.T).argmax(axis=1)]
        # In float64, the result does not depend on the size of the batch.
        return np.asarray(np.vecdot(sketches.astype(float), nearest))

    def compute_held_out_similarities(self, clusters: Rows, sites: Rows) -> HeldOut:
        """Return each labelled document's similarity to the nearest one of another cluster, and of another site."""
        sketches, held_out = self.sketches.astype(np.float32), HeldOut(np.empty(len(sites)), np.empty(len(sites)))
        for start in range(0, len(sketches), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            similarities = sketches[rows] @ sketches.T
            for maxima, groups in (held_out.by_cluster, clusters), (held_out.by_site, sites):
                maxima[rows] = similarities.max(axis=1, where=groups[rows, None] != groups, initial=-1)
        return held_out

    def _make_entry(self, index: int, similarity: float) -> dict[str, Any]:
        in_scope, rounded = bool(self.is_in_scope[index]), round(float(similarity), 3)
        return {"sha256": self.sha256s[index], "in_scope": in_scope, "similarity": rounded}


def _build_projection(words: ColumnBlock) -> Any:
    """Return a signed feature-hashing matrix for `words`, which roughly preserves inner products."""
    columns = np.arange(words.matrix.shape[1])
    signs = 1.0 - 2 * (columns // SKETCH_WIDTH % 2)
    return csr_array((signs, (columns, columns % SKETCH_WIDTH)), shape=(len(columns), SKETCH_WIDTH))


def _compute_sketches(blocks: Mapping[str, ColumnBlock], centre: Scores) -> NDArray[np.float32]:
    words = blocks["words"]
    projected = ((words.matrix @ _build_projection(words)).toarray() - centre) * words.is_present[:, None]
    joined = np.hstack([projected, TRAIT_SCALE * blocks["traits"].matrix])
    return np.asarray(joined / np.maximum(np.linalg.norm(joined, axis=1, keepdims=True), 1e-9), np.float32)
