"""Porter stemming, vocabularies and tf-idf matrices for the papers' classifiers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Self

import numpy as np
import Stemmer
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from archivesift.arrays import Rows, Scores

FULL_TEXT = "all"
LENGTHS = (100, 300, 500, 700, 1000, 2000)
PORTIONS = (*(f"{side}-{length}" for length in LENGTHS for side in ("first", "ends")), FULL_TEXT)
"""`first-X` is the first X words, and `ends-X` the first and the last X."""

_LETTERS = re.compile(r"[^\W\d_]{2,}")
_MAX_WORD_LENGTH = 40  # Longer runs of letters are text that lost its spaces.

Counts = Sequence[Mapping[str, int]]
WEIGHTINGS = ("tf-idf", "tf")


def extract_portion(text: str, portion: str) -> list[str]:
    """Return the raw words in `portion` of `text`. If the two ends overlap, no word is repeated."""
    if portion == FULL_TEXT:
        return text.split()
    side, _, number = portion.partition("-")
    if side not in ("first", "ends") or not number.isdigit():
        raise ValueError(f"portion must be 'first-X', 'ends-X' or {FULL_TEXT!r}, not {portion!r}.")
    length = int(number)
    words = text.split(maxsplit=length)
    if side == "first" or len(words) <= length:
        return words[:length]
    return words[:length] + words[length].rsplit(maxsplit=length)[-length:]


def count_stems(text: str, portion: str) -> Counter[str]:
    """Count the Porter stems in `portion` of `text`, without stop words, digits and punctuation."""
    return Counter(chain.from_iterable(map(_stem_word, extract_portion(text, portion))))


def count_frequent_words(text: str, count: int) -> list[tuple[str, int]]:
    """Return the `count` most frequent unstemmed words of `text` and their counts, without stop words."""
    return Counter(chain.from_iterable(map(_extract_content_words, text.split()))).most_common(count)


@lru_cache(maxsize=1 << 18)
def _extract_content_words(raw_word: str) -> tuple[str, ...]:
    words = _LETTERS.findall(raw_word.lower())
    return tuple(word for word in words if word not in ENGLISH_STOP_WORDS and len(word) <= _MAX_WORD_LENGTH)


@lru_cache(maxsize=1 << 18)
def _stem_word(raw_word: str) -> tuple[str, ...]:
    # A stemmer is not thread-safe, and one without a cache is cheap to construct.
    return tuple(Stemmer.Stemmer("porter", 0).stemWords(_extract_content_words(raw_word)))


@dataclass(frozen=True)
class DocumentVocabulary:
    """The term of each column, and its inverse document frequency."""

    terms: list[str]
    idf: Scores

    @classmethod
    def fit(cls, counts: Counts, *, min_documents: int) -> Self:
        frequencies = Counter(chain.from_iterable(counts))
        terms = sorted(term for term, frequency in frequencies.items() if frequency >= min_documents)
        document_counts = np.array([frequencies[term] for term in terms])
        return cls(terms, 1 + np.log((1 + len(counts)) / (1 + document_counts)))

    def select_columns(self, columns: Rows | slice) -> DocumentVocabulary:
        return DocumentVocabulary(np.array(self.terms, dtype=object)[columns].tolist(), self.idf[columns])

    def build_count_matrix(self, counts: Counts) -> csr_array:
        """Return `counts` as a matrix of shape (document_count, term_count), ignoring unknown terms."""
        rows = np.repeat(np.arange(len(counts), dtype=np.int32), [len(count) for count in counts])
        columns = np.fromiter(map(self._columns.get, chain.from_iterable(counts), repeat(-1)), np.int32)
        values = np.fromiter(chain.from_iterable(count.values() for count in counts), np.float64)
        is_known = columns >= 0
        return csr_array((values[is_known], (rows[is_known], columns[is_known])), shape=(len(counts), len(self.terms)))

    def apply_weighting(self, matrix: csr_array, weighting: str) -> csr_array:
        """Convert the counts in `matrix` to L2-normalized tf or tf-idf rows."""
        if weighting not in WEIGHTINGS:
            raise ValueError(f"weighting must be one of {', '.join(WEIGHTINGS)}, not {weighting!r}.")
        weighted = matrix.sorted_indices()
        if weighting == "tf-idf":
            weighted.data *= self.idf[weighted.indices]
        weighted.data /= np.repeat(np.sqrt(weighted.power(2).sum(axis=1)), np.diff(weighted.indptr))
        return weighted

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.terms)}
