"""LightGBM's trees, evaluated with NumPy by the bit masks of QuickScorer (Lucchese et al. 2015).

Each feature value masks out some leaves of each tree, and the leftmost remaining leaf is the result. LightGBM's
`predict` would reread a URI's features for each archive, and takes a second to import.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from archivesift.arrays import Floats, quantize

Bins = NDArray[np.uint8]

MAX_LEAVES = 16
BINS_PER_UNIT = 8
ZERO_BIN = 128
_PAIRS_PER_BLOCK = 2048  # The masks of a block fit the processor's cache.
_BYTES = np.arange(256, dtype=np.uint8)
_ALL_LEAVES = 2**MAX_LEAVES - 1
# The top 4 bits of this de Bruijn sequence times a leaf's bit are a unique code. That vectorizes, unlike a bit count.
_DE_BRUIJN = 0x09AF
_LEAF_BY_CODE = np.argsort([((_DE_BRUIJN << leaf) & _ALL_LEAVES) >> 12 for leaf in range(MAX_LEAVES)])


def to_bins(logs: Floats) -> Bins:
    """Quantize `logs` in [-16, 16) to one byte each. All inputs of the trees are logarithms."""
    return _BYTES.take((logs * BINS_PER_UNIT + (ZERO_BIN + 0.5)).astype(np.intp), mode="clip")


def from_bins(bins: Bins) -> Floats:
    return (bins.astype(np.float64) - ZERO_BIN) / BINS_PER_UNIT


@dataclass(frozen=True, eq=False)
class BitmaskTrees:
    """`masks[feature, bin, tree]` has a bit per reachable leaf. `values` has shape (tree, leaf)."""

    masks: NDArray[np.uint16]
    values: Floats

    @classmethod
    def from_lightgbm(cls, model: dict[str, Any]) -> Self:
        """Convert the result of `Booster.dump_model`, for trees that were trained on bins."""
        trees = [tree["tree_structure"] for tree in model["tree_info"]]
        masks = np.full((model["max_feature_idx"] + 1, 256, len(trees)), _ALL_LEAVES, np.uint16)
        values = np.zeros((len(trees), MAX_LEAVES))
        for tree_index, root in enumerate(trees):
            leaves = list(_iter_leaf_values(root))
            values[tree_index, : len(leaves)] = leaves
            for feature, threshold, left_leaves in _iter_splits(root, 0):
                masks[feature, np.arange(256) > threshold, tree_index] &= _ALL_LEAVES ^ left_leaves
        return cls(masks, quantize(values).astype(np.float32))

    def predict(self, uri_bins: Bins, pair_bins: Bins) -> Floats:
        """Sum the trees over `uri_bins` (feature, URI) and `pair_bins` (feature, URI, archive)."""
        _, uri_count, archive_count = pair_bins.shape
        block_size = _PAIRS_PER_BLOCK // archive_count + 1
        if uri_count <= block_size:
            return self._sum_leaves(uri_bins, pair_bins)
        sums = np.empty((uri_count, archive_count), np.float32)
        for start in range(0, uri_count, block_size):
            block = slice(start, start + block_size)
            sums[block] = self._sum_leaves(uri_bins[:, block], pair_bins[:, block])
        return sums

    def _sum_leaves(self, uri_bins: Bins, pair_bins: Bins) -> Floats:
        masks, starts = self._flat_masks, self._feature_offsets
        uri_masks = np.bitwise_and.reduce(masks.take(uri_bins + starts[: len(uri_bins), 0], axis=0))
        reachable = np.bitwise_and.reduce(masks.take(pair_bins + starts[len(uri_bins) :], axis=0))
        reachable &= uri_masks[:, None]
        reachable &= -reachable  # Keeps the lowest bit, which is the leftmost leaf.
        reachable *= _DE_BRUIJN
        reachable >>= 12
        # Two adjacent 16-bit codes become one byte, which halves the lookups.
        code_pairs = reachable.view("<u4")
        code_pairs |= code_pairs >> 12
        code_pairs &= 0xFF
        code_pairs += self._pair_offsets
        sums: Floats = np.einsum("uat->ua", self._pair_values.take(code_pairs, mode="wrap"))
        return sums

    @cached_property
    def _flat_masks(self) -> NDArray[np.uint16]:
        """Has a row per feature and bin. An odd tree count is padded with a tree whose value is 0."""
        masks = self.masks.reshape(-1, len(self.values))
        return np.pad(masks, ((0, 0), (0, len(self.values) % 2)), constant_values=_ALL_LEAVES)

    @cached_property
    def _feature_offsets(self) -> NDArray[np.intp]:
        return np.arange(len(self.masks))[:, None, None] * 256

    @cached_property
    def _pair_values(self) -> Floats:
        """The sum of two adjacent trees, by (pair, the second's leaf code, the first's). The sums are exact."""
        values = np.pad(self.values, ((0, len(self.values) % 2), (0, 0)))[:, _LEAF_BY_CODE]
        sums: Floats = np.ascontiguousarray(values[1::2, :, None] + values[::2, None, :])
        return sums

    @cached_property
    def _pair_offsets(self) -> NDArray[np.uint32]:
        return np.arange(0, self._pair_values.size, MAX_LEAVES**2, dtype=np.uint32)


def _iter_leaf_values(node: dict[str, Any]) -> Iterator[float]:
    if "leaf_value" in node:
        yield node["leaf_value"]
    else:
        yield from _iter_leaf_values(node["left_child"])
        yield from _iter_leaf_values(node["right_child"])


def _iter_splits(node: dict[str, Any], first_leaf: int) -> Iterator[tuple[int, float, int]]:
    """Yield each split's feature, its threshold, and the bits of the leaves on its left."""
    if "leaf_value" not in node:
        left_leaf_count = len(list(_iter_leaf_values(node["left_child"])))
        yield node["split_feature"], node["threshold"], (2**left_leaf_count - 1) << first_leaf
        yield from _iter_splits(node["left_child"], first_leaf)
        yield from _iter_splits(node["right_child"], first_leaf + left_leaf_count)
