"""LightGBM on the traits, and block selection and blending by held-out margins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from archivesift.arrays import Mask, Rows, Scores, State
from archivesift.documents.features.trees import Trees
from archivesift.documents.models.best.large_pdf_calibration import LargePdfCalibration
from archivesift.documents.models.best.prior_blend import HeldOut
from archivesift.documents.models.best.ridge import ColumnBlock, Ridge, RidgeWeights, Solution
from archivesift.documents.models.splits import make_folds
from archivesift.intervals import Z_95
from archivesift.serialization import deserialize, serialize

ROUNDS = 100

CORE_BLOCKS = {"words": 1.0, "opening": 0.4, "shapes": 0.3, "traits": 0.15, "cues": 0.1, "kinds": 0.2}
"""The blocks that every model uses, and the weight of each."""
OPTIONAL_BLOCKS = {"policy": 0.1, "embedding": 0.3, "metadata": 0.15, "links": 0.3}
"""Blocks that improve some collections and harm others. Forward selection decides on each."""
EXTRA_KINDS_WEIGHT = {"kinds": 0.8}
"""Added if it lowers the loss on held-out sites. It harms a collection that is defined by its subject."""

PENALTY = 0.1
URL_PENALTY = 0.5
PRIOR_TREE_WEIGHT = 0.15
PRIOR_STRENGTH = 30.0
"""The strength of the prior on the tree weight: about that of 150 labels."""


def cross_validate_trees(matrix: Scores, targets: Scores, groups: Rows, *, seed: int) -> Scores:
    margins = np.zeros(len(targets))
    for train, test in make_folds(targets > 0, groups, fold_count=3, seed=seed):
        if len(train):
            margins[test] = Trees.fit(matrix[train], targets[train], rounds=ROUNDS, seed=seed).predict_margins(
                matrix[test]
            )
    return margins


@dataclass(frozen=True)
class Stack:
    """A margin is the linear model's plus `tree_weight` times the trees'."""

    linear: RidgeWeights
    trees: Trees
    tree_weight: float
    large_pdf_calibration: LargePdfCalibration | None

    def predict_margins(self, blocks: Mapping[str, ColumnBlock], sizes: Scores) -> Scores:
        tree_margins = self.trees.predict_margins(blocks["traits"].matrix)
        margins = self.linear.predict_margins(blocks) + self.tree_weight * tree_margins
        return self.large_pdf_calibration.adjust_margins(margins, sizes) if self.large_pdf_calibration else margins

    def to_state(self) -> State:
        linear, calibration = serialize(self.linear), serialize(self.large_pdf_calibration)
        return {"linear": linear, "trees": self.trees.text, "tree_share": self.tree_weight, "oversize": calibration}

    @classmethod
    def from_state(cls, state: State) -> Self:
        calibration = deserialize(LargePdfCalibration, state["oversize"])
        return cls(RidgeWeights(**state["linear"]), Trees(state["trees"]), state["tree_share"], calibration)


def fit_stack(
    blocks: Mapping[str, ColumnBlock],
    is_in_scope: Mask,
    groups: Rows,
    *,
    sites: Rows | None,
    sizes: Scores,
    core: Mapping[str, float],
    seed: int,
) -> tuple[Stack, HeldOut, HeldOut]:
    """Fit the blocks of `core`, then the optional blocks that lower the loss, the trees, and the URL.

    Also return the training rows' held-out margins without the URL block, and that block's contribution to them.
    It is fitted to the held-out residuals of the others. A PDF without a URL therefore gets exactly the
    margin of a model that was trained without URLs.
    """
    targets, traits = np.where(is_in_scope, 1.0, -1.0), blocks["traits"].matrix
    ridge = Ridge(blocks, is_in_scope, groups, seed=seed, sites=sites)
    available = {name for name, block in blocks.items() if block.is_present.any()} - set(core)
    candidates = {name: weight for name, weight in OPTIONAL_BLOCKS.items() if name in available}
    solution = select_blocks_forward(ridge, core, candidates, targets)
    disagreement = cross_validate_trees(traits, targets, groups, seed=seed) - solution.held_out
    tree_weight = _fit_tree_weight(disagreement, targets - solution.held_out)
    linear = solution.linear.scale_weights(1 - tree_weight)
    by_cluster = by_site = solution.held_out + tree_weight * disagreement
    if sites is not None:
        site_disagreement = cross_validate_trees(traits, targets, sites, seed=seed) - solution.held_out_by_site
        by_site = solution.held_out_by_site + tree_weight * site_disagreement
    url_margins = HeldOut(np.zeros(len(targets)), np.zeros(len(targets)))
    if (has_url := blocks["url"].is_present).any():
        url_solution = ridge.solve({"url": 1.0}, targets - by_cluster, penalty=URL_PENALTY)
        linear = linear.merge_blocks(url_solution.linear)
        url_margins = HeldOut(url_solution.held_out * has_url, url_solution.held_out_by_site * has_url)
    calibration = LargePdfCalibration.fit(sizes, solution.held_out, solution.held_out_by_site, is_in_scope)
    trees = Trees.fit(traits, targets, rounds=ROUNDS, seed=seed)
    return Stack(linear, trees, tree_weight, calibration), HeldOut(by_cluster, by_site), url_margins


def select_blocks_forward(
    ridge: Ridge, core: Mapping[str, float], candidates: Mapping[str, float], targets: Scores
) -> Solution:
    best = ridge.solve(core, targets, penalty=PENALTY)
    candidate = ridge.solve(EXTRA_KINDS_WEIGHT, targets, penalty=PENALTY, base=best)
    if _compute_gains(best.held_out_by_site, candidate.held_out_by_site, targets).mean() > 0:
        best = candidate
    for name, weight in candidates.items():
        candidate = ridge.solve({name: weight}, targets, penalty=PENALTY, base=best)
        gains = _compute_gains(best.held_out, candidate.held_out, targets)
        site_gains = _compute_gains(best.held_out_by_site, candidate.held_out_by_site, targets)
        # A block that only identifies the site lowers the loss within sites, and does not generalize.
        if gains.mean() > Z_95 * gains.std() / np.sqrt(len(gains)) and site_gains.mean() >= 0:
            best = candidate
    return best


def _compute_gains(old_margins: Scores, new_margins: Scores, targets: Scores) -> Scores:
    return np.square(np.clip(old_margins, -1, 1) - targets) - np.square(np.clip(new_margins, -1, 1) - targets)


def _fit_tree_weight(disagreement: Scores, errors: Scores) -> float:
    """Return the least-squares blend weight, shrunk towards `PRIOR_TREE_WEIGHT`."""
    numerator = disagreement @ errors + PRIOR_STRENGTH * PRIOR_TREE_WEIGHT
    return float(np.clip(numerator / (disagreement @ disagreement + PRIOR_STRENGTH), 0, 1))
