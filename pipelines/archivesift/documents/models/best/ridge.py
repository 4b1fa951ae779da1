"""Ridge regression over blocks of columns: terms of each kind, traits, cues, kinds and the embedding.

It is solved in the dual, which is fast and exact for hundreds of labels and a hundred thousand terms. The same matrix
inverse gives each document's leave-one-cluster-out margin.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.linalg import inv
from scipy.sparse import csr_array, issparse

from archivesift.arrays import Mask, Rows, Scores, State
from archivesift.documents.features.numeric_features import (
    TRAITS,
    build_trait_matrix,
    compute_quantile_ranks,
    compute_quantiles,
)
from archivesift.documents.features.terms import TERM_KINDS, get_term_column
from archivesift.documents.models.splits import partition_groups

MAX_TERMS = 400_000
"""The vocabulary size for each kind of term. The most frequent terms are retained."""

MAX_ROWS_SOLVED = 1500
"""Larger training sets are partitioned and their models averaged, so that the cost is linear."""
MIN_DENSE_FRACTION = 0.06
"""A sparse column with a higher fraction of non-zero values is faster to multiply as a dense one."""


@dataclass(frozen=True)
class ColumnBlock:
    """A sparse or dense matrix whose rows have about unit norm.

    A row may be missing, as a scan's words are. It is then imputed with the mean of the present rows, so that its
    absence contributes nothing.
    """

    matrix: Any
    is_present: Mask

    def compute_mean(self) -> Scores:
        weights: Scores = self.is_present / max(int(self.is_present.sum()), 1)
        return np.asarray(self.matrix.T @ weights)

    def compute_gram(self, rows: Rows) -> Scores:
        """Return the mean-centred Gram matrix of `rows`."""
        part, mean, is_present = self.matrix[rows], self.compute_mean(), self.is_present[rows]
        mean_products: Scores = part @ mean
        centred: Scores = _multiply_by_transpose(part) - mean_products
        centred -= mean_products[:, None]
        centred += float(mean @ mean)
        centred *= np.outer(is_present, is_present)
        return centred


def _multiply_by_transpose(matrix: Any) -> Scores:
    if not issparse(matrix):
        return np.asarray(matrix @ matrix.T)
    is_dense = np.bincount(matrix.indices, minlength=matrix.shape[1]) > MIN_DENSE_FRACTION * matrix.shape[0]
    dense, sparse = matrix[:, is_dense].toarray(), matrix[:, ~is_dense]
    return np.asarray(dense @ dense.T + (sparse @ sparse.T).toarray())


@dataclass(frozen=True)
class BlockColumns:
    """The vocabularies and quantiles that define each block's columns, fitted on training rows."""

    vocabularies: dict[str, pl.Series]
    traits: list[str]
    quantiles: Scores

    @classmethod
    def fit(cls, documents: pl.DataFrame) -> Self:
        vocabularies = {kind: _build_vocabulary(documents[get_term_column(kind)]) for kind in TERM_KINDS}
        return cls(vocabularies, list(TRAITS), compute_quantiles(build_trait_matrix(documents, list(TRAITS))))

    def build_block(self, documents: pl.DataFrame, name: str) -> ColumnBlock:
        if name == "traits":
            scale = np.sqrt(12 / len(self.traits))  # Ranks have a variance of a twelfth.
            return ColumnBlock(self.compute_trait_ranks(documents) * scale, np.ones(len(documents), dtype=bool))
        if name not in TERM_KINDS:
            vectors = documents[name].to_numpy().astype(float)
            return ColumnBlock(vectors, np.asarray(vectors.any(axis=1)))
        return _build_term_block(documents[get_term_column(name)], self.vocabularies[name])

    def compute_trait_ranks(self, documents: pl.DataFrame) -> Scores:
        return compute_quantile_ranks(build_trait_matrix(documents, self.traits), self.quantiles)

    def to_state(self, blocks: Iterable[str]) -> State:
        vocabularies = {name: self.vocabularies[name].to_list() for name in blocks if name in self.vocabularies}
        return {"vocabularies": vocabularies, "traits": self.traits, "quantiles": self.quantiles}

    @classmethod
    def from_state(cls, state: State) -> Self:
        vocabularies = {name: pl.Series("term", terms, pl.String) for name, terms in state["vocabularies"].items()}
        return cls(vocabularies, state["traits"], state["quantiles"])


def explode_terms(terms: pl.Series) -> pl.DataFrame:
    return terms.to_frame("entry").with_row_index("row").explode("entry").drop_nulls().unnest("entry")


def _build_vocabulary(terms: pl.Series) -> pl.Series:
    counts = explode_terms(terms).group_by("term").len().filter(pl.col("len") >= 2)
    return counts.sort("len", "term", descending=[True, False])["term"].head(MAX_TERMS)


def _build_term_block(terms: pl.Series, vocabulary: pl.Series) -> ColumnBlock:
    columns = vocabulary.to_frame().with_row_index("column")
    entries = explode_terms(terms).join(columns, on="term", maintain_order="left")
    lengths = np.bincount(entries["row"].to_numpy(), minlength=len(terms))
    csr_arrays = (entries["value"].to_numpy().astype(float), entries["column"].to_numpy(), np.r_[0, lengths.cumsum()])
    return ColumnBlock(csr_array(csr_arrays, shape=(len(terms), len(vocabulary))), lengths > 0)


@dataclass(frozen=True)
class RidgeWeights:
    """Weights for the columns of each block. A positive margin favours in scope."""

    weights: dict[str, Scores]
    offsets: dict[str, float]
    intercept: float

    def predict_margins(self, blocks: Mapping[str, ColumnBlock]) -> Scores:
        return np.asarray(self.intercept + sum(self.compute_contribution(name, blocks[name]) for name in self.weights))

    def compute_contribution(self, name: str, block: ColumnBlock) -> Scores:
        """Return the contribution of `block` to each margin, relative to that of the mean document."""
        return np.asarray((block.matrix @ self.weights[name] - self.offsets[name]) * block.is_present)

    def merge_blocks(self, other: Self) -> Self:
        """Return a model with the blocks of `other` added, and this model's intercept."""
        return type(self)(self.weights | other.weights, self.offsets | other.offsets, self.intercept)

    def scale_weights(self, factor: float) -> Self:
        weights = {name: values * factor for name, values in self.weights.items()}
        offsets = {name: value * factor for name, value in self.offsets.items()}
        return type(self)(weights, offsets, self.intercept * factor)


@dataclass(frozen=True)
class Solution:
    linear: RidgeWeights
    held_out: Scores
    """Each training row's margin from a fit without its cluster."""
    held_out_by_site: Scores
    block_weights: dict[str, float]
    kernels: list[Scores]
    """The weighted sum of the blocks' Gram matrices, for each part of the rows."""


class Ridge:
    """Fits any weighted combination of `blocks`."""

    def __init__(
        self,
        blocks: Mapping[str, ColumnBlock],
        is_in_scope: Mask,
        groups: Rows,
        *,
        seed: int,
        sites: Rows | None = None,
    ) -> None:
        self._blocks, self._groups, self._sites = blocks, groups, groups if sites is None else sites
        fractions = [1] * math.ceil(len(groups) / MAX_ROWS_SOLVED)
        self._parts = [rows for rows in partition_groups(is_in_scope, groups, fractions, seed=seed) if len(rows)]

    def solve(
        self,
        block_weights: Mapping[str, float],
        targets: Scores,
        *,
        penalty: float | Scores,
        base: Solution | None = None,
    ) -> Solution:
        """Fit `targets`. `block_weights` gives the blocks to use, and the prior variance of each.

        They are added to the weights of `base`, whose Gram matrices are not computed again.
        """
        duals, held_out, kernels = np.empty(len(targets)), np.empty(len(targets)), []
        by_site, penalties = np.empty(len(targets)), np.broadcast_to(penalty, len(targets))
        for index, rows in enumerate(self._parts):
            # The constant 1 fits an intercept.
            kernel: Scores = base.kernels[index].copy() if base else np.ones((len(rows), len(rows)))
            for name, weight in block_weights.items():
                kernel += weight * self._blocks[name].compute_gram(rows)
            kernels.append(kernel)
            inverse: Scores = inv(kernel + np.diag(penalties[rows]), assume_a="pos")
            duals[rows] = inverse @ targets[rows]
            for margins, groups in (held_out, self._groups), (by_site, self._sites):
                margins[rows] = targets[rows] - _compute_held_out_errors(inverse, duals[rows], groups[rows])
        base_weights = base.block_weights if base else {}
        all_weights = base_weights | {name: base_weights.get(name, 0) + value for name, value in block_weights.items()}
        linear = self._compute_primal_weights(all_weights, duals / len(self._parts))
        return Solution(linear, held_out, by_site, all_weights, kernels)

    def _compute_primal_weights(self, block_weights: Mapping[str, float], duals: Scores) -> RidgeWeights:
        weights, offsets = {}, {}
        for name, weight in block_weights.items():
            block = self._blocks[name]
            mean, present_duals = block.compute_mean(), duals * block.is_present
            correction: Scores = mean * float(present_duals.sum())
            weights[name] = weight * (block.matrix.T @ present_duals - correction)
            offsets[name] = float(weights[name] @ mean)
        return RidgeWeights(weights, offsets, float(duals.sum()))


def _compute_held_out_errors(inverse: Scores, duals: Scores, groups: Rows) -> Scores:
    """Return leave-one-group-out residuals, which for a group G are inverse[G, G]⁻¹ duals[G]."""
    errors = duals / np.diag(inverse)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        errors[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], duals[rows])
    return errors
