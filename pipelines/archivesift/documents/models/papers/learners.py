"""The papers' five learners and their grids, fitted by scikit-learn and stored as plain arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from archivesift.arrays import Mask, Rows, Scores, State

LEARNERS = (
    *(f"forest:{trees}" for trees in (30, 27, 25, 23, 20)),
    *(f"svm:{c}" for c in (0.1, 0.05, 0.01)),
    "multinomial-bayes",
    "gaussian-bayes",
    "tree",
)
"""A learner is a family and, after a colon, its setting: the number of trees, or the SVM's C."""


@dataclass(frozen=True)
class Linear:
    """Log-odds that are linear in the features: multinomial Bayes, and the SVM."""

    weights: Scores
    bias: float

    def predict_scores(self, matrix: csr_array) -> Scores:
        return np.asarray(expit(matrix @ self.weights + self.bias))


@dataclass(frozen=True)
class Quadratic:
    """Log-odds with a square and a linear term for each feature: Gaussian Bayes."""

    square_weights: Scores
    weights: Scores
    bias: float

    def predict_scores(self, matrix: csr_array) -> Scores:
        return np.asarray(expit(matrix.power(2) @ self.square_weights + matrix @ self.weights + self.bias))


@dataclass(frozen=True)
class Forest:
    """Decision trees with consecutively numbered nodes. A leaf is its own left and right child."""

    roots: Rows
    features: Rows
    thresholds: Scores
    children: Rows
    """Shape (node_count, 2): the left and the right child."""
    shares_in_scope: Scores

    @classmethod
    def from_trees(cls, trees: list[Any]) -> Self:
        """Copy the `tree_` attributes of scikit-learn's fitted trees."""
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        return cls(
            roots=roots,
            features=np.concatenate([tree.feature.clip(min=0) for tree in trees]),
            thresholds=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate([_get_children(tree) + root for tree, root in zip(trees, roots, strict=True)]),
            shares_in_scope=np.concatenate([tree.value[:, 0, 1] for tree in trees]),
        )

    def predict_scores(self, matrix: csr_array) -> Scores:
        used, columns = np.unique(self.features, return_inverse=True)
        values = matrix[:, used].astype(np.float32).toarray()  # The trees were grown on float32.
        rows = np.arange(len(values))[:, None]
        nodes = np.tile(self.roots, (len(values), 1))
        while True:
            is_right_branch = values[rows, columns[nodes]] > self.thresholds[nodes]
            next_nodes = self.children[nodes, is_right_branch.astype(np.intp)]
            if np.array_equal(next_nodes, nodes):
                return np.asarray(self.shares_in_scope[nodes].mean(axis=1))
            nodes = next_nodes


def _get_children(tree: Any) -> NDArray[Any]:
    children = np.column_stack([tree.children_left, tree.children_right])
    return np.where(children < 0, np.arange(tree.node_count)[:, None], children)


Scorer = Linear | Quadratic | Forest

_SCORER_TYPES: dict[str, type[Scorer]] = {"Linear": Linear, "Quadratic": Quadratic, "Forest": Forest}


def serialize_scorer(scorer: Scorer) -> State:
    return {"kind": type(scorer).__name__, "parameters": vars(scorer)}


def deserialize_scorer(state: State) -> Scorer:
    return _SCORER_TYPES[state["kind"]](**state["parameters"])


Family = Callable[[csr_array, Mask, list[str], int], list[Scorer]]
"""Fits one scorer for each setting, from a matrix, its labels, the settings and a seed."""


def get_learner_family(learner: str) -> str:
    return learner.partition(":")[0]


def fit_learners(matrix: csr_array, labels: Mask, learners: Sequence[str], *, seed: int) -> dict[str, Scorer]:
    """Fit each of `learners` on `matrix`. Learners of one family share computation."""
    if unknown := {get_learner_family(learner) for learner in learners} - set(FAMILIES):
        raise ValueError(f"Unknown learner {min(unknown)!r}. Choose from {', '.join(LEARNERS)}.")
    if not matrix.nnz:  # No word is frequent enough, as in a collection of scans.
        prior = Linear(np.zeros(matrix.shape[1]), float(np.log(labels.sum() / (~labels).sum())))
        return dict.fromkeys(learners, prior)
    scorers: dict[str, Scorer] = {}
    for family, fit in FAMILIES.items():
        if names := [learner for learner in learners if get_learner_family(learner) == family]:
            settings = [name.partition(":")[2] for name in names]
            scorers.update(zip(names, fit(matrix, labels, settings, seed), strict=True))
    return scorers


def _fit_forests(matrix: csr_array, labels: Mask, settings: list[str], seed: int) -> list[Scorer]:
    # With one seed, a smaller forest is the first trees of a larger one.
    sizes = [int(setting) for setting in settings]
    forest = RandomForestClassifier(max(sizes), random_state=seed).fit(matrix, labels)
    return [Forest.from_trees([tree.tree_ for tree in forest.estimators_[:size]]) for size in sizes]


def _fit_tree(matrix: csr_array, labels: Mask, settings: list[str], seed: int) -> list[Scorer]:
    return [Forest.from_trees([DecisionTreeClassifier(random_state=seed).fit(matrix, labels).tree_])]


def _fit_svms(matrix: csr_array, labels: Mask, settings: list[str], seed: int) -> list[Scorer]:
    """Scale features to at most 1, as Weka does: the papers' C is too small for rows of unit norm.

    A fixed sigmoid converts a margin to a probability, which does not change the decisions.
    """
    maxima = abs(matrix).max(axis=0).toarray()
    scales = 1 / np.where(maxima > 0, maxima, 1)
    scaled = matrix @ diags_array(scales)
    kernel = scaled @ scaled.T.toarray()
    scorers: list[Scorer] = []
    for setting in settings:
        svm = SVC(C=float(setting), kernel="precomputed").fit(kernel, labels)
        weights = scaled[svm.support_].T @ svm.dual_coef_[0] * scales
        scorers.append(Linear(2 * weights, 2 * float(svm.intercept_[0])))
    return scorers


def _fit_multinomial_bayes(matrix: csr_array, labels: Mask, settings: list[str], seed: int) -> list[Scorer]:
    bayes = MultinomialNB().fit(matrix, labels)
    return [Linear(np.diff(bayes.feature_log_prob_, axis=0)[0], float(np.diff(bayes.class_log_prior_)[0]))]


def _fit_gaussian_bayes(matrix: csr_array, labels: Mask, settings: list[str], seed: int) -> list[Scorer]:
    bayes = GaussianNB().fit(matrix.toarray(), labels)
    means, variances = bayes.theta_, np.maximum(bayes.var_, 1e-15)
    constants = np.log(bayes.class_prior_) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
    squares, weights = np.diff([-0.5 / variances, means / variances], axis=1)[:, 0]
    return [Quadratic(squares, weights, float(constants[1] - constants[0]))]


FAMILIES: dict[str, Family] = {
    "forest": _fit_forests,
    "svm": _fit_svms,
    "multinomial-bayes": _fit_multinomial_bayes,
    "gaussian-bayes": _fit_gaussian_bayes,
    "tree": _fit_tree,
}
