"""Tokenization and n-gram counts. They depend on one document alone, so they can be cached."""

from dataclasses import dataclass

import polars as pl

HEAD_CHARACTERS, TAIL_CHARACTERS = 30_000, 10_000
CHUNK_SIZE = 100
_METADATA_COLUMNS = ("title", "subject", "keywords", "creator", "producer", "font_names")
TERM_INPUTS = ("status", "text", "url", *_METADATA_COLUMNS, "link_text")
"""The columns that terms are counted from."""
TERMS_VERSION = 1
"""Increment this when the counting changes, to invalidate the stored terms."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
# A word or a single character. Punctuation and line breaks are tokens, since they indicate the kind.
_TOKEN = rf"[\w&&[^_{_UNSPACED}]]+|\S|[\n\f]"


@dataclass(frozen=True)
class TermKind:
    """N-grams of up to `max_ngram_length` of `tokens`, an expression that gives a list per document."""

    tokens: pl.Expr
    max_ngram_length: int = 1


READABLE_TEXT = pl.when(pl.col("status") == "ok").then(pl.col("text")).otherwise(pl.lit(""))
"""`text`, or "" unless `status` is "ok", as for a scan or a garbled font encoding."""


def join_ends(text: pl.Expr, head: int, tail: int) -> pl.Expr:
    return text.str.head(head) + text.str.slice(head).str.tail(tail)


def _tokenize_words(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all("[0-9]", "0").str.extract_all(_TOKEN)


def _tokenize_shapes(text: pl.Expr) -> pl.Expr:
    """Return word shapes: "Smith, J. (1999)" becomes "Aa, A. (0000)"."""
    for pattern, shape in (r"\p{Lu}{2,}", "AA"), (r"\p{Lu}", "A"), (r"[\p{Ll}\p{Lo}]+", "a"), (r"\d", "0"):
        text = text.str.replace_all(pattern, shape)
    return text.str.extract_all(_TOKEN)


def _tokenize_names(text: pl.Expr) -> pl.Expr:
    spaced = text.str.replace_all(r"%[0-9A-Fa-f]{2}", " ").str.replace_all(r"(\p{Ll})(\p{Lu})", "$1 $2")
    return spaced.str.to_lowercase().str.extract_all(r"\p{L}{2,}")


def _join_columns(*columns: str) -> pl.Expr:
    return pl.concat_str(pl.col(*columns).cast(pl.String), separator=" ", ignore_nulls=True)


TERM_KINDS: dict[str, TermKind] = {
    "words": TermKind(_tokenize_words(join_ends(READABLE_TEXT, HEAD_CHARACTERS, TAIL_CHARACTERS)), max_ngram_length=2),
    "opening": TermKind(_tokenize_words(READABLE_TEXT.str.head(400)), max_ngram_length=2),
    # Shapes use unreadable text too: garbled text keeps its lines, and a scan its page breaks.
    "shapes": TermKind(_tokenize_shapes(join_ends(pl.col("text"), 3000, 1500)), max_ngram_length=3),
    "metadata": TermKind(_tokenize_names(_join_columns(*_METADATA_COLUMNS))),
    "url": TermKind(_tokenize_names(_join_columns("url").str.head(2000).str.replace(r"^\w+://(www\.)?", ""))),
    "links": TermKind(_tokenize_names(_join_columns("link_text").str.head(2000))),
}


def count_terms(documents: pl.DataFrame, kind: str) -> pl.Series:
    """Return each document's list of {term, value}, where `value` is 1 + log(count), L2-normalized.

    There is no inverse document frequency: common words and punctuation indicate a genre, and rare words a site or an
    author, so it lowered every score.
    """
    chunks = (_count_ngrams(chunk, TERM_KINDS[kind]) for chunk in documents.iter_slices(CHUNK_SIZE))
    return pl.concat(chunks).alias(get_term_column(kind))


def get_term_column(kind: str) -> str:
    return f"{kind}_terms"


def _count_ngrams(documents: pl.DataFrame, kind: TermKind) -> pl.Series:
    rows = documents.lazy().with_row_index("row")
    tokens = rows.select("row", token=kind.tokens).explode("token").drop_nulls().collect().lazy()
    ngrams = pl.concat(_build_ngrams(tokens, length) for length in range(1, kind.max_ngram_length + 1))
    counts = ngrams.group_by("row", "term", maintain_order=True).agg(value=1 + pl.len().log())
    normalized = (pl.col("value") / pl.col("value").pow(2).sum().sqrt()).cast(pl.Float32)
    lists = counts.group_by("row").agg(terms=pl.struct("term", normalized))
    joined = rows.select("row").join(lists, on="row", how="left", maintain_order="left")
    return joined.collect(engine="in-memory")["terms"]


def _build_ngrams(tokens: pl.LazyFrame, length: int) -> pl.LazyFrame:
    term = pl.concat_str([pl.col("token").shift(-offset) for offset in range(length)], separator=" ")
    is_in_one_document = pl.col("row") == pl.col("row").shift(1 - length)
    return tokens.with_columns(term=term).filter(is_in_one_document).select("row", "term")
