"""Scores PDFs by a collecting policy, without labels.

The score is the probability that a PDF is of an included kind, weighted by its relevance to the subjects. Text
similarity alone finds subjects but not kinds: a thesis seldom contains "thesis".
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
import Stemmer

from archivesift.arrays import Scores
from archivesift.documents.features.document_types import KINDS
from archivesift.documents.search.policy import CollectingPolicy

PREFIX_CHARACTERS = 12_000
SATURATION_COUNT = 2.0
"""The term frequency at which a word gets half of its weight, like BM25's k1."""
EXCEPTION_SATURATION_COUNT = 0.5
KIND_ONLY_WEIGHT = 0.25
"""The score multiplier of a PDF of an included kind that has no subject word."""
EXCLUDED_SUBJECT_PENALTY = 0.75
"""The fraction of its score that a PDF loses at the maximum relevance to the excluded subjects."""


def score_documents(
    policy: CollectingPolicy, texts: pl.Series, kind_probabilities: Scores, kinds: Sequence[str] = tuple(KINDS)
) -> Scores:
    """Return a score from 0 to 1 for each of `texts`, which does not depend on the other rows.

    `kind_probabilities` has shape (len(texts), len(kinds)).
    """
    counts = count_subjects(texts, policy.list_subjects())
    included, excluded = (
        _saturate(_saturate(_select_counts(policy, counts, topics.subjects)).sum(axis=1), half_value=0.5)
        for topics in (policy.included, policy.excluded)
    )
    kind_scores = _score_kinds(policy, counts, kind_probabilities, kinds)
    return _combine_scores(policy, kind_scores, included if policy.included.subjects else None, excluded)


def score_corpus(policy: CollectingPolicy, subject_counts: Scores, kind_probabilities: Scores) -> Scores:
    """Return a score from 0 to 1 for each PDF of a corpus, with the subjects weighted by their rarity in it.

    `subject_counts` is from `count_subjects`, for `policy.list_subjects()`.
    """
    included, excluded = (
        _select_counts(policy, subject_counts, topics.subjects) for topics in (policy.included, policy.excluded)
    )
    # Subjects that occur in no PDF must not lower the scores of the included kinds.
    has_subjects = policy.included.subjects and (included.any() or not policy.included.kinds)
    relevance = _compute_relevance(included) if has_subjects else None
    kind_scores = _score_kinds(policy, subject_counts, kind_probabilities, tuple(KINDS))
    return _combine_scores(policy, kind_scores, relevance, _compute_relevance(excluded))


def count_subjects(texts: pl.Series, subjects: Sequence[str]) -> Scores:
    """Count each of `subjects` in the prefix of each of `texts`. The shape is (len(texts), len(subjects))."""
    if not subjects:
        return np.zeros((len(texts), 0))
    prefixes = texts.str.head(PREFIX_CHARACTERS).str.to_lowercase()
    counts: Scores = np.column_stack([prefixes.str.count_matches(_build_pattern(subject)) for subject in subjects])
    return counts.astype(float)


def _select_counts(policy: CollectingPolicy, counts: Scores, subjects: Sequence[str]) -> Scores:
    columns = {subject: column for column, subject in enumerate(policy.list_subjects())}
    return counts[:, [columns[subject] for subject in subjects]]


def _score_kinds(policy: CollectingPolicy, counts: Scores, probabilities: Scores, kinds: Sequence[str]) -> Scores:
    """Return the probability of an included kind. A kind with exceptions counts if a text has all words of one."""
    has_kinds = bool(policy.included.kinds)
    is_allowed = np.isin(kinds, policy.included.kinds) if has_kinds else ~np.isin(kinds, policy.excluded.kinds)
    scores: Scores = probabilities @ is_allowed
    for kind, subjects in policy.exceptions.items():
        word_counts = (_select_counts(policy, counts, subject.split()) for subject in subjects)
        matches = [_saturate(values, EXCEPTION_SATURATION_COUNT).prod(axis=1) for values in word_counts]
        scores = scores + probabilities @ np.isin(kinds, kind) * np.max(matches, axis=0)
    return scores


def _combine_scores(policy: CollectingPolicy, kind_scores: Scores, included: Scores | None, excluded: Scores) -> Scores:
    """`included` and `excluded` are the relevances to the subjects, from 0 to 1."""
    scores: Scores = kind_scores * (1 - EXCLUDED_SUBJECT_PENALTY * excluded)
    if included is not None:
        floor = KIND_ONLY_WEIGHT if policy.included.kinds else 0.0
        scores = scores * (floor + (1 - floor) * included)
    return scores.clip(0, 1)


def _build_pattern(subject: str) -> str:
    """Match the words of `subject` in sequence."""
    return r"[\s\pP]*".join(map(_build_word_pattern, re.findall(r"[^\s-]+", subject.lower())))


def _build_word_pattern(word: str) -> str:
    """Match the stem of `word`. A short stem only takes inflections, or "art" would match "article"."""
    stem = str(Stemmer.Stemmer("english").stemWord(word))
    stem = stem if word.startswith(stem) else stem[:-1]  # The stem of "policy" is "polici".
    start = r"(?-u:\b)" if re.match("[a-z0-9]", word) else ""
    ending = r"(e|es|s|y|ies|ed|ing)?(?-u:\b)" if len(stem) < 5 and re.fullmatch("[a-z0-9]+", stem) else "[a-z]*"
    return start + re.escape(stem) + ending


def _saturate(values: Scores, half_value: float = SATURATION_COUNT) -> Scores:
    return values / (values + half_value)


def _compute_relevance(counts: Scores) -> Scores:
    """Return a BM25-style relevance from 0 to 1 for each row of `counts`."""
    idf = np.log((len(counts) + 1) / (np.count_nonzero(counts, axis=0) + 0.5))
    sums = _saturate(counts) @ idf
    return np.asarray(sums / max(sums.max(initial=0), 1e-9))
