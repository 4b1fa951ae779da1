"""The inputs of the queue's model: hashed tf-idf terms, their latent topics, and numeric features.

They depend on a collection's PDFs and not on its labels, so they are computed once and cached.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from archivesift.arrays import Mask
from archivesift.documents.features.examples import stream_documents
from archivesift.documents.features.numeric_features import TRAITS, build_trait_matrix
from archivesift.documents.features.terms import TERM_KINDS
from archivesift.documents.models.best.reasons import is_readable
from archivesift.files.atomic_io import write_atomically
from archivesift.store.workspace import Workspace

FEATURES_VERSION = 2
"""Increment this when the features change, to invalidate the cached ones."""
HASH_BUCKET_COUNT = 1 << 18
MAX_TERMS = 150_000_000
"""For all PDFs together, at 8 bytes each. In a large corpus, each PDF retains its most frequent terms."""
MAX_TERMS_PER_PDF = 20_000
BATCH_SIZE = 200
ROWS_PER_BLOCK = 2000

IDF_EXPONENT = 0.75
"""Rare terms indicate a subject and common ones a genre, and a collection may be defined by either."""
TOPIC_COUNT = 100
TOPIC_SAMPLE_ROWS, TOPIC_SAMPLE_COLUMNS = 4000, 30_000

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Features:
    """Row `i` describes row `rows[i]` of the `PdfList`. Unreadable PDFs have no row."""

    rows: NDArray[np.int64]
    words: csr_array
    topics: Floats
    numeric: Floats

    @classmethod
    def read(
        cls, workspace: Workspace, sha256s: pl.Series, *, advance: Callable[[int], None] = lambda count: None
    ) -> Self:
        """Compute the features of the sorted `sha256s`, in one pass over their texts."""
        with workspace.open_reader() as reader:
            return cls.from_documents(stream_documents(reader, sha256s, chunk_size=BATCH_SIZE), sha256s, advance)

    @classmethod
    def from_documents(
        cls, batches: Iterable[pl.DataFrame], sha256s: pl.Series, advance: Callable[[int], None] = lambda count: None
    ) -> Self:
        limit = min(MAX_TERMS // max(len(sha256s), 1), MAX_TERMS_PER_PDF)
        # The kernel allocates these pages on first write, and nothing is copied afterwards.
        columns, values = np.empty(len(sha256s) * limit, np.int32), np.empty(len(sha256s) * limit, np.float32)
        lengths, numeric = [np.zeros(1, np.int32)], [np.empty((0, len(TRAITS)), np.float32)]
        rows, end, document_counts = list[int](), 0, np.zeros(HASH_BUCKET_COUNT, np.int64)
        for documents in batches:
            terms = hash_terms(documents, limit)
            start, end = end, end + len(terms)
            columns[start:end], values[start:end] = terms["column"], terms["value"]
            document_counts += np.bincount(columns[start:end], minlength=HASH_BUCKET_COUNT)
            lengths.append(np.bincount(terms["row"].to_numpy(), minlength=len(documents)).astype(np.int32))
            numeric.append(build_trait_matrix(documents, list(TRAITS)).astype(np.float32))
            rows.extend(sha256s.search_sorted(documents["sha256"]))
            advance(len(documents))
        starts = np.concatenate(lengths).cumsum(dtype=np.int32)
        words = csr_array((values[:end], columns[:end], starts), shape=(len(rows), HASH_BUCKET_COUNT))
        _apply_idf(words, document_counts)
        row_indices = np.array(rows, dtype=np.int64)
        return cls(row_indices, words, _compute_topics(words, document_counts, row_indices), np.concatenate(numeric))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            rows, topics = saved["rows"], saved["topics"]
            words = csr_array(
                (saved["values"], saved["columns"], saved["starts"]), shape=(len(rows), HASH_BUCKET_COUNT)
            )
            return cls(rows, words, topics, saved["traits"])

    def save(self, path: Path) -> None:
        words = {"values": self.words.data, "columns": self.words.indices, "starts": self.words.indptr}
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, rows=self.rows, topics=self.topics, traits=self.numeric, **words)

    @cached_property
    def has_words(self) -> Mask:
        return np.asarray(np.diff(self.words.indptr) > 0)

    @cached_property
    def mean_words(self) -> Floats:
        row_weights = self.has_words / max(int(self.has_words.sum()), 1)
        return np.asarray(self.words.T @ row_weights.astype(np.float32))


def hash_terms(documents: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Return `row`, `column` and `value` for each document's `limit` most frequent terms, sorted by `row`."""
    # One integer key groups several times faster than the terms' strings.
    keys = _list_ngrams(documents).select(key=pl.col("row").cast(pl.Int64) * HASH_BUCKET_COUNT + pl.col("column"))
    counts = keys.group_by("key", maintain_order=True).len()
    terms = counts.select(
        row=(pl.col("key") // HASH_BUCKET_COUNT).cast(pl.Int32),
        column=(pl.col("key") % HASH_BUCKET_COUNT).cast(pl.Int32),
        value=1 + pl.col("len").cast(pl.Float32).log(),
    ).collect(engine="in-memory")
    if np.bincount(terms["row"], minlength=1).max() > limit:
        terms = terms.filter(pl.col("value").rank("ordinal", descending=True).over("row") <= limit)
    return terms.sort("row", maintain_order=True)


def select_readable_terms(document: pl.DataFrame) -> pl.DataFrame:
    """Return the `term` and `column` of each column's most frequent term in `document`, if it suits display."""
    counts = _list_ngrams(document).group_by("term", "column").len().sort("len", "term", descending=True)
    terms = counts.unique("column", keep="first", maintain_order=True).collect()
    return terms.filter(is_readable(terms["term"]))


def _list_ngrams(documents: pl.DataFrame) -> pl.LazyFrame:
    """Return the `row`, `term` and `column` of each word, and then of each pair of words."""
    tokens = documents.select(term=TERM_KINDS["words"].tokens).with_row_index("row").explode("term").drop_nulls()
    words = tokens.with_columns(hash=pl.col("term").hash()).lazy()
    pairs = words.with_columns(
        term=pl.concat_str("term", pl.col("term").shift(-1), separator=" "),
        hash=(pl.col("hash") // 3) ^ pl.col("hash").shift(-1),  # The division makes it depend on the order.
    ).filter(pl.col("row") == pl.col("row").shift(-1))
    return pl.concat([words, pairs]).select("row", "term", column=(pl.col("hash") % HASH_BUCKET_COUNT).cast(pl.Int32))


def _apply_idf(words: csr_array, document_counts: NDArray[np.int64]) -> None:
    """Weight and L2-normalise `words` in place. A term of only one PDF relates it to no other, and gets weight 0."""
    idf = (1 + np.log((1 + words.shape[0]) / (1 + document_counts))) ** IDF_EXPONENT
    weights = (idf * (document_counts > 1)).astype(np.float32)
    for rows in _split_rows(words):
        block = words[rows]
        block.data *= weights[block.indices]
        words.data[words.indptr[rows.start] : words.indptr[rows.stop]] = normalize(block, copy=False).data


def _compute_topics(words: csr_array, document_counts: NDArray[np.int64], rows: NDArray[np.int64]) -> Floats:
    """Return unit vectors from a latent semantic analysis of `words`, or zeros for a PDF without terms.

    They let a label carry over to PDFs on the same subject in other words. The basis is fitted to a sample.
    """
    has_words = np.diff(words.indptr) > 0
    sample = np.flatnonzero(has_words)[np.argsort(rows[has_words])[:TOPIC_SAMPLE_ROWS]]
    columns = np.flatnonzero(document_counts > 1)
    columns = np.sort(columns[np.argsort(-document_counts[columns], kind="stable")[:TOPIC_SAMPLE_COLUMNS]])
    if not (topic_count := min(TOPIC_COUNT, len(sample), len(columns))):
        return np.zeros((len(rows), 0), np.float32)
    basis = randomized_svd(words[sample][:, columns], topic_count, n_iter=3, random_state=0)[2]
    basis = np.ascontiguousarray(basis.T)
    topics: Floats = np.vstack([words[block][:, columns] @ basis for block in _split_rows(words)])
    topics -= topics[sample].mean(axis=0)
    topics[~has_words] = 0
    unit_topics: Floats = normalize(topics, copy=False)
    return unit_topics


def _split_rows(words: csr_array) -> Iterator[slice]:
    """Yield slices of the rows of `words`, which bound the size of temporary copies."""
    for start in range(0, words.shape[0], ROWS_PER_BLOCK):
        yield slice(start, min(start + ROWS_PER_BLOCK, words.shape[0]))
