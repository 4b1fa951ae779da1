"""The LREC paper's rules for combining its three base classifiers, and the three steps of DCSDC.

There are two rules. With each candidate's local competence, they are DCSDC and DEM. With uniform competence, they are
the majority vote, and the late fusions and SEM.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice, product
from typing import Self

import numpy as np
import polars as pl

from archivesift.arrays import Mask, Rows, Scores
from archivesift.documents.features.stems import Counts, DocumentVocabulary, count_frequent_words
from archivesift.documents.features.word_vectors import WordVectors
from archivesift.documents.models.papers.tuning import Hyperparameters, Split, Trial

PAGE_RANGE = 3
NEIGHBOUR_COUNTS = (5, 10, 15, 20, 50)
TOP_WORDS = (25, 50, 100)
NO_NEIGHBOUR = -1
"""Pads the row of a document that has too few neighbours."""

BASES = ("bow", "structure", "cnn")
LATE_FUSIONS = ("bow+structure", "bow+cnn", "structure+cnn", "bow+structure+cnn")


@dataclass(frozen=True)
class Profiles:
    """Each document's page count and most frequent words, which the neighbour search compares."""

    sha256: list[str]
    pages: Rows
    words: list[list[str]]
    counts: list[list[int]]

    @classmethod
    def from_documents(cls, documents: pl.DataFrame) -> Self:
        frequent = [dict(count_frequent_words(text, max(TOP_WORDS))) for text in documents["text"]]
        pages = documents["pgCount"].fill_null(0).to_numpy().astype(np.intp)
        words, counts = [list(counter) for counter in frequent], [list(counter.values()) for counter in frequent]
        return cls(documents["sha256"].to_list(), pages, words, counts)

    def get_top_counts(self, count: int) -> Counts:
        pairs = zip(self.words, self.counts, strict=True)
        return [dict(islice(zip(words, counts, strict=True), count)) for words, counts in pairs]


def compute_tf_idf_cosines(targets: Counts, references: Counts, vectors: WordVectors) -> Scores:
    vocabulary = DocumentVocabulary.fit(references, min_documents=1)
    counts = map(vocabulary.build_count_matrix, (targets, references))
    left, right = (vocabulary.apply_weighting(matrix, "tf-idf") for matrix in counts)
    return np.asarray((left @ right.T).toarray())


def compute_centroid_cosines(targets: Counts, references: Counts, vectors: WordVectors) -> Scores:
    """Compare the means of the words' vectors, each weighted by its word's count."""
    counts = [*targets, *references]
    vocabulary = DocumentVocabulary.fit(counts, min_documents=1)
    centroids = vocabulary.build_count_matrix(counts) @ vectors.embed_words(vocabulary.terms)
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(min=1e-12)
    return np.asarray(np.einsum("td,rd->tr", centroids[: len(targets)], centroids[len(targets) :]))


SIMILARITIES: dict[str, Callable[[Counts, Counts, WordVectors], Scores]] = {
    "tf-idf": compute_tf_idf_cosines,
    "centroid": compute_centroid_cosines,
}


def find_neighbours(
    targets: Profiles, references: Profiles, vectors: WordVectors, *, similarity: str, top_words: int
) -> Rows:
    """Return, for each of `targets`, the indices of the `references` within `PAGE_RANGE`, most similar first.

    The paper does not define the case that none is in range. The range then widens to include five, the smallest K,
    since length best predicts a document's kind. Ties, as for a scan, are broken by page count. A document is never its
    own neighbour, so development scores are leave-one-out.
    """
    cosines = SIMILARITIES[similarity](targets.get_top_counts(top_words), references.get_top_counts(top_words), vectors)
    gaps = np.abs(targets.pages[:, None] - references.pages).astype(float)
    gaps[find_self_matches(targets.sha256, references.sha256)] = np.inf
    closest = np.sort(gaps, axis=1)[:, : min(NEIGHBOUR_COUNTS)]
    max_gaps = np.where(closest[:, 0] <= PAGE_RANGE, PAGE_RANGE, closest[:, -1])
    is_eligible = (gaps <= max_gaps[:, None]) & np.isfinite(gaps)
    order = np.lexsort([gaps, -cosines.round(9), ~is_eligible])[:, : max(NEIGHBOUR_COUNTS)]
    return np.where(np.take_along_axis(is_eligible, order, axis=1), order, NO_NEIGHBOUR)


def find_self_matches(targets: list[str], references: list[str]) -> tuple[list[int], list[int]]:
    """Return the indices into `targets` and into `references` of the hashes that are in both."""
    columns = {sha256: column for column, sha256 in enumerate(references)}
    rows = [row for row, sha256 in enumerate(targets) if sha256 in columns]
    return rows, [columns[targets[row]] for row in rows]


def compute_weighted_mean(scores: Scores, competence: Scores) -> Scores:
    """Average each row of `scores`, weighted by `competence`, or uniformly if that row is all zeros."""
    weights: Scores = np.where(competence.any(axis=1, keepdims=True), competence, 1)
    totals: Scores = (scores * weights).sum(axis=1)
    return np.asarray(totals / weights.sum(axis=1))


def select_most_competent(competence: Scores) -> Mask:
    return np.asarray(competence == competence.max(axis=1, keepdims=True))


def vote_by_competence(scores: Scores, competence: Scores) -> Scores:
    """Return the score of the most competent candidate, or the majority's mean score if several tie.

    A tied vote gives the mean score of all voters.
    """
    votes: Rows = np.where(scores >= 0.5, 1, -1) * select_most_competent(competence)
    agreement: Rows = votes * votes.sum(axis=1, keepdims=True)
    is_counted: Mask = (votes != 0) & (agreement >= 0)
    return compute_weighted_mean(scores, is_counted.astype(float))


def compute_competence(is_correct: Mask, neighbours: Rows) -> Scores:
    """Return each candidate's accuracy on each document's `neighbours`."""
    is_neighbour: Mask = (neighbours != NO_NEIGHBOUR)[:, :, None]
    correct_counts: Rows = (is_correct[neighbours] & is_neighbour).sum(axis=1)
    neighbour_counts: Rows = is_neighbour.sum(axis=1)
    return np.asarray(correct_counts / neighbour_counts.clip(min=1))


@dataclass(frozen=True)
class FusionRule:
    """Candidates, each a base classifier or the mean of several, and the rule that combines them."""

    candidates: tuple[str, ...]
    rule: Callable[[Scores, Scores], Scores]
    is_dynamic: bool = False

    @property
    def bases(self) -> list[str]:
        return [base for base in BASES if any(base in name.split("+") for name in self.candidates)]

    def compute_candidate_scores(self, bases: Mapping[str, Scores]) -> Scores:
        means = [np.mean([bases[base] for base in name.split("+")], axis=0) for name in self.candidates]
        return np.column_stack(means)

    def check_correctness(self, bases: Mapping[str, Scores], development_labels: Mask) -> Mask:
        """Return a mask of correct predictions, with shape (development_count, candidate_count)."""
        accepted = self.compute_candidate_scores(bases)[: len(development_labels)] >= 0.5
        return np.asarray(accepted == development_labels[:, None])

    def combine(self, bases: Mapping[str, Scores], competence: Scores | None = None) -> Scores:
        scores = self.compute_candidate_scores(bases)
        return self.rule(scores, np.ones_like(scores) if competence is None else competence)


RECIPES = {
    **{name: FusionRule((name,), compute_weighted_mean) for name in LATE_FUSIONS},
    "dcsdc3": FusionRule(BASES, vote_by_competence, is_dynamic=True),
    "dcsdc": FusionRule(BASES + LATE_FUSIONS, vote_by_competence, is_dynamic=True),
    "dem": FusionRule(BASES, compute_weighted_mean, is_dynamic=True),
    "sem": FusionRule(BASES, compute_weighted_mean),
    "vote3": FusionRule(BASES, vote_by_competence),
    "vote7": FusionRule(BASES + LATE_FUSIONS, vote_by_competence),
}


class Neighbourhoods:
    """The neighbours of the held-out documents of `split` for each setting, shared by all dynamic recipes."""

    def __init__(
        self,
        split: Split,
        vectors: WordVectors,
        *,
        similarities: Sequence[str] = tuple(SIMILARITIES),
        top_words: Sequence[int] = TOP_WORDS,
        counts: Sequence[int] = NEIGHBOUR_COUNTS,
    ) -> None:
        self.development = Profiles.from_documents(split.development)
        self._labels, self._counts = split.development_labels, counts
        targets = Profiles.from_documents(split.held_out)
        self._ranks = {
            (similarity, top): find_neighbours(targets, self.development, vectors, similarity=similarity, top_words=top)
            for similarity, top in product(similarities, top_words)
        }

    def get_neighbours(self, settings: Hyperparameters) -> Rows:
        return self._ranks[settings["similarity"], settings["top_words"]][:, : settings["neighbours"]]

    def run_trials(self, recipe: FusionRule, bases: Mapping[str, Scores]) -> list[Trial]:
        """Combine the held-out scores in `bases` by `recipe`, once for each setting."""
        is_correct = recipe.check_correctness(bases, self._labels)
        grid = [
            {"similarity": similarity, "top_words": top, "neighbours": count}
            for (similarity, top), count in product(self._ranks, self._counts)
        ]
        return [
            Trial(settings, recipe.combine(bases, compute_competence(is_correct, self.get_neighbours(settings))))
            for settings in grid
        ]


def tabulate_selections(recipe: FusionRule, is_correct: Mask, neighbours: Rows, development: Profiles) -> pl.DataFrame:
    """Return a row for each document: its `neighbours`, and the candidates `chosen` (several, in a tie)."""
    is_chosen = select_most_competent(compute_competence(is_correct, neighbours))
    columns = {
        "chosen": [list(compress(recipe.candidates, row)) for row in is_chosen],
        "neighbours": [[development.sha256[index] for index in row if index != NO_NEIGHBOUR] for row in neighbours],
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.List(pl.String)))
