"""Computes one URI's features in plain Python. `test_single_uri.py` checks them against the Polars code.

The fixed cost of Polars calls makes a one-row frame about 100 times slower, which would dominate a lookup.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from archivesift.arrays import Floats
from archivesift.routing.features.uri_features import (
    COUNTS,
    NGRAM_LENGTHS,
    SCHEME,
    TOKEN_LENGTHS,
    WORD,
    RoutingVocabulary,
    get_public_suffix,
)

UriParts = dict[str, str]

_SCHEME, _WORD = re.compile(SCHEME), re.compile(WORD)


def split_uri(uri: str) -> UriParts:
    """Return one row of `split_uris`."""
    host_and_path, _, query = _SCHEME.sub("", uri).partition("#")[0].partition("?")
    host, slash, path = host_and_path.partition("/")
    return {"uri": uri, "host": host, "path": slash + path, "query": query}


def _extract_words(parts: UriParts, part: str) -> list[str]:
    return _WORD.findall((_SCHEME.sub("", parts[part]) if part == "uri" else parts[part]).lower())


def _extract_tokens(parts: UriParts, part: str) -> list[str]:
    min_length, max_length = TOKEN_LENGTHS
    return [word for word in _extract_words(parts, part) if min_length <= len(word) <= max_length]


def _extract_ngrams(parts: UriParts, part: str, *, n: int) -> list[str]:
    return [word[i : i + n] for word in _extract_words(parts, part) for i in range(len(word) - n + 1)]


# One entry for each of `TERM_KINDS`.
TERM_EXTRACTORS: dict[str, Callable[[UriParts, str], list[str]]] = {
    "suffix": lambda parts, _: [get_public_suffix(parts["host"])],
    **{f"{n}-gram": partial(_extract_ngrams, n=n) for n in NGRAM_LENGTHS},
    "token": _extract_tokens,
}


class SingleUriFeatures:
    """The counts and terms of a linear model. Term indices run through all `vocabularies` in order."""

    def __init__(self, counts: Sequence[str], vocabularies: Sequence[RoutingVocabulary]) -> None:
        self.terms: list[tuple[RoutingVocabulary, str]] = []
        self._count_specs = [COUNTS[name] for name in counts]
        self._term_indices: list[tuple[RoutingVocabulary, dict[str, int]]] = []
        for vocabulary in vocabularies:
            index_by_term = {term: n for n, term in enumerate(vocabulary.terms.to_list(), start=len(self.terms))}
            self._term_indices.append((vocabulary, index_by_term))
            self.terms += [(vocabulary, term) for term in index_by_term]

    def compute_counts(self, parts: UriParts) -> list[int]:
        """Return the row of `uri_features.compute_counts` for `parts`."""
        return [parts[part].count(c) if c else len(parts[part]) for part, c in self._count_specs]

    def find_term_indices(self, parts: UriParts) -> list[int]:
        """Return the sorted indices of the terms that occur in `parts`."""
        return sorted(
            {
                index_by_term[term]
                for vocabulary, index_by_term in self._term_indices
                for term in TERM_EXTRACTORS[vocabulary.kind](parts, vocabulary.part)
                if term in index_by_term
            }
        )

    def sum_term_weights(self, parts: UriParts, weights: Floats) -> Floats:
        """Return the sum of the rows of `weights` for the terms in `parts`."""
        total: Floats = np.add.reduce(weights.take(self.find_term_indices(parts), axis=0))
        return total
