"""Resampling, feature ranking and hyperparameter selection for the three base classifiers."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import entr
from sklearn.base import clone

from archivesift.arrays import Mask, Rows, Scores
from archivesift.documents.models.base import DocumentClassifier
from archivesift.documents.models.splits import assign_groups, partition_groups
from archivesift.errors import TrainingDataError

NATURAL, PAPERS_RATIO = "natural", "2:1"
RATIOS: dict[str, int | None] = {NATURAL: None, "1:1": 1, PAPERS_RATIO: 2}
"""The number of negatives per positive."""

Hyperparameters = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """Labelled documents, and the indices of the training rows.

    `rows` oversamples documents to reach a class ratio. Vocabularies still count each document once.
    """

    documents: pl.DataFrame
    is_in_scope: Mask
    rows: Rows

    @property
    def labels(self) -> Mask:
        return self.is_in_scope[self.rows]

    @classmethod
    def from_documents(
        cls,
        documents: pl.DataFrame,
        is_in_scope: Mask,
        ratio: str,
        *,
        seed: int,
        supplement: pl.DataFrame | None = None,
    ) -> Self:
        """Reach `ratio` with positives from `supplement`, then by oversampling. No document is dropped."""
        is_in_scope = np.asarray(is_in_scope, dtype=bool)
        require_both_classes(is_in_scope, "training")
        if (negatives_per_positive := RATIOS[ratio]) is None:
            return cls(documents, is_in_scope, np.arange(len(documents)))
        missing_count = int((~is_in_scope).sum() // negatives_per_positive - is_in_scope.sum())
        if supplement is not None and missing_count > 0:
            extra = supplement.sample(min(missing_count, len(supplement)), seed=seed)
            documents = pl.concat([documents, extra])
            is_in_scope = np.append(is_in_scope, np.ones(len(extra), dtype=bool))
        return cls(documents, is_in_scope, _resample(is_in_scope, negatives_per_positive, seed))


def _resample(is_in_scope: Mask, negatives_per_positive: int, seed: int) -> Rows:
    rng = np.random.default_rng(seed)
    positives, negatives = (rng.permutation(np.flatnonzero(side)) for side in (is_in_scope, ~is_in_scope))
    positive_count = max(len(positives), len(negatives) // negatives_per_positive)
    negative_count = max(len(negatives), len(positives) * negatives_per_positive)
    return np.sort(np.append(np.resize(positives, positive_count), np.resize(negatives, negative_count)))


@dataclass(frozen=True)
class Split:
    """A training sample, and held-out documents that begin with the development set.

    In a study the test set follows. Its labels are omitted, so that model selection cannot depend on them.
    """

    training: Sample
    held_out: pl.DataFrame
    development_labels: Mask

    @property
    def development(self) -> pl.DataFrame:
        return self.held_out.head(len(self.development_labels))

    @classmethod
    def from_documents(cls, documents: pl.DataFrame, is_in_scope: Mask, ratio: str, *, seed: int) -> Self:
        """Hold out a quarter of `documents` for development, as in the papers' 60:20."""
        is_in_scope = np.asarray(is_in_scope, dtype=bool)
        training, development = partition_groups(is_in_scope, assign_groups(documents), [3, 1], seed=seed)
        require_both_classes(is_in_scope[development], "development")
        sample = Sample.from_documents(documents[training], is_in_scope[training], ratio, seed=seed)
        return cls(sample, documents[development], is_in_scope[development])


def require_both_classes(is_in_scope: Mask, part: str) -> None:
    if is_in_scope.all() or not is_in_scope.any():
        side = "out of" if is_in_scope.any() else "in"
        raise TrainingDataError(
            t"The {part} set would contain no document that is {side} scope, as near-duplicates must stay "
            t"together. Label more PDFs that are {side} scope and differ from each other."
        )


def compute_presence_gains(counts: csr_array, is_in_scope: Mask) -> Scores:
    """Return the information gain of each term's presence, for the columns of `counts`."""
    is_present = (counts > 0).astype(np.int64)
    return _compute_gain(is_present.sum(axis=0), is_present[is_in_scope].sum(axis=0), is_in_scope)


def compute_threshold_gains(values: Scores, is_in_scope: Mask) -> Scores:
    """Return the information gain of the best threshold on each column of `values`, as in C4.5."""
    order = np.argsort(values, axis=0)
    left_sizes = np.arange(1, len(values))[:, None]
    gains = _compute_gain(left_sizes, is_in_scope[order].cumsum(axis=0)[:-1], is_in_scope)
    is_boundary = np.diff(np.take_along_axis(values, order, axis=0), axis=0) > 0
    return np.asarray(gains.max(axis=0, where=is_boundary, initial=0.0))


def rank_by_gain(gains: Scores) -> Rows:
    """Return the indices of `gains` in descending order. The sort is stable."""
    return np.argsort(-gains.round(12), kind="stable")


def _compute_gain(size: NDArray[Any], positives: NDArray[Any], is_in_scope: Mask) -> Scores:
    """Return the information gain of splitting off `size` documents, of which `positives` are in scope."""
    total, all_positives = np.asarray(len(is_in_scope)), np.asarray(is_in_scope.sum())
    remaining: Scores = _compute_entropy_bits(total - size, all_positives - positives)
    remaining = remaining + _compute_entropy_bits(size, positives)
    gain: Scores = _compute_entropy_bits(total, all_positives) - remaining
    return gain / len(is_in_scope)


def _compute_entropy_bits(size: NDArray[Any], positives: NDArray[Any]) -> Scores:
    fraction: Scores = positives / np.maximum(size, 1)
    entropy: Scores = entr(fraction) + entr(1 - fraction)
    return np.asarray(size * entropy / math.log(2))


@dataclass(frozen=True)
class Trial:
    """One combination of settings, and its scores for a split's held-out documents."""

    settings: Hyperparameters
    scores: Scores


Memoizer = Callable[[Hyperparameters, Callable[[], list[Trial]]], list[Trial]]
"""Runs one step of a search, keyed on its settings, or returns its cached result."""


def run_uncached(step: Hyperparameters, run: Callable[[], list[Trial]]) -> list[Trial]:
    return run()


def compute_f1(scores: Scores, labels: Mask) -> float:
    accepted = scores >= 0.5
    return 2 * int((accepted & labels).sum()) / max(int(accepted.sum()) + int(labels.sum()), 1)


def select_best_trial(trials: Iterable[Trial], development_labels: Mask) -> Trial:
    """Return the trial with the highest development F1. Ties go to the lower Brier score."""

    def compute_sort_key(trial: Trial) -> tuple[float, float]:
        scores = trial.scores[: len(development_labels)]
        return compute_f1(scores, development_labels), -float(np.mean((scores - development_labels) ** 2))

    return max(trials, key=compute_sort_key)


def format_settings(settings: Hyperparameters) -> str:
    """Return `settings` as text, omitting a `top` of 0, which selects every feature."""
    return "; ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items() if value)


def get_search_values[Value](fixed_value: Value | None, grid: Sequence[Value]) -> Sequence[Value]:
    """Return only `fixed_value`, or `grid` if that is None."""
    return grid if fixed_value is None else [fixed_value]


@dataclass(eq=False, repr=False, kw_only=True)
class TunedClassifier(DocumentClassifier):
    """A classifier that is trained at the class `ratio`, with `settings_` from a development set."""

    ratio: str = PAPERS_RATIO
    seed: int = 0
    settings_: Hyperparameters = field(init=False)

    def describe_fit(self) -> list[str]:
        return [f"Settings, chosen on a quarter of the labels: {format_settings(self.settings_)}."]


class BaseClassifier(TunedClassifier):
    """A classifier that selects each setting that is None on a development set.

    `fit` splits that set from its rows, and then refits on all of them with the selected settings.
    """

    @abstractmethod
    def run_trials(self, split: Split, memoize: Memoizer = run_uncached) -> list[Trial]:
        """For each candidate setting, fit on `split.training` and score `split.held_out`."""

    @abstractmethod
    def fit_sample(self, sample: Sample, settings: Hyperparameters) -> Self:
        """Fit on `sample` with `settings`. A trial's sample and settings reproduce its scores."""

    def clone_with_settings(self, settings: Hyperparameters) -> Self:
        """Return an unfitted clone with `settings` fixed."""
        copy: Self = clone(self)
        copy.set_params(**{name: settings[name] for name in settings.keys() & self.get_params().keys()})
        return copy

    def select_settings(self, split: Split) -> Hyperparameters:
        return select_best_trial(self.run_trials(split), split.development_labels).settings

    def fit(self, documents: pl.DataFrame, is_in_scope: Mask) -> Self:
        settings = self.select_settings(Split.from_documents(documents, is_in_scope, self.ratio, seed=self.seed))
        return self.fit_sample(Sample.from_documents(documents, is_in_scope, self.ratio, seed=self.seed), settings)
