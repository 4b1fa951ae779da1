"""The features of a URI, as Polars tables and sparse matrices (Bornand et al. 2016, section 4.1).

The paper states 36 counts but describes 44, which we build: a length and ten characters for four parts. `parts` is a
frame from `split_uris` or `extract_features`. Features that it has are not recomputed.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from archivesift.arrays import Floats, Integers
from archivesift.errors import InputError
from archivesift.memento.uris import get_domain, get_host, load_public_suffixes

if TYPE_CHECKING:
    from scipy import sparse

PARTS = ("uri", "host", "path", "query")
COUNTED_CHARACTERS = {
    "#": "hashes",
    "/": "slashes",
    ".": "dots",
    "?": "question_marks",
    "-": "hyphens",
    "_": "underscores",
    "%": "percent_signs",
    "=": "equals_signs",
    ":": "colons",
    "$": "dollar_signs",
}
TOKEN_LENGTHS = (2, 10)
NGRAM_LENGTHS = range(3, 8)

# Each count's part and character, or "" for the length. The names are those of the paper's Table 4.
COUNTS = {
    f"count({character}, {part})" if character else f"len({part})": (part, character)
    for part in PARTS
    for character in ("", *COUNTED_CHARACTERS)
}

SCHEME = r"^[A-Za-z][A-Za-z0-9+.-]*://"
WORD = r"[a-z0-9]+"
# Matches nearly all hosts, and only those that are valid and already canonical.
CANONICAL_HOST = r"(?:[a-z0-9-]{1,40}\.){1,5}[a-z]{2,8}"
_CANONICAL_HOST = re.compile(CANONICAL_HOST)


def split_uris(uris: pl.Series) -> pl.DataFrame:
    """Return `uris` with a column for each of `PARTS`. Accepts any text, and a missing part is empty."""
    address = pl.col("uri").str.replace(SCHEME, "").str.splitn("#", 2).struct[0].str.splitn("?", 2)
    host_and_path = pl.col("address").struct[0]
    host = host_and_path.str.splitn("/", 2).struct[0]
    parts = uris.to_frame("uri").with_columns(address=address).with_columns(host=host)
    query = pl.col("address").struct[1].fill_null("")
    return parts.select("uri", "host", path=host_and_path.str.strip_prefix(pl.col("host")), query=query)


def compute_counts(parts: pl.DataFrame, names: Iterable[str] = COUNTS) -> pl.DataFrame:
    """Return a column for each of `names`, which are keys of `COUNTS`."""
    return parts.select(_build_count_expression(parts, *COUNTS[name]).alias(name) for name in names)


def _build_count_expression(parts: pl.DataFrame, part: str, character: str) -> pl.Expr:
    if (column := _get_count_column(part, character)) in parts:
        return pl.col(column)
    text = pl.col(part).str
    return text.count_matches(character, literal=True) if character else text.len_chars()


def _get_count_column(part: str, character: str) -> str:
    return f"{part}_{COUNTED_CHARACTERS.get(character, 'length')}"


def extract_features(uris: pl.Series) -> pl.DataFrame:
    """Return the columns of the table `uri_features`, with `uri` for `uri_r`."""
    parts = split_uris(uris)
    hosts = parts["host"].unique()
    return parts.with_columns(
        pl.col("host").replace_strict(hosts, _get_suffixes(hosts), default=None).alias("public_suffix"),
        *(_build_count_expression(parts, *counted).alias(_get_count_column(*counted)) for counted in COUNTS.values()),
        *(_filter_tokens(extract_words(parts, part)).alias(_get_term_column("token", part)) for part in PARTS),
    )


def _filter_tokens(words: pl.Series) -> pl.Series:
    return words.list.filter(pl.element().str.len_bytes().is_between(*TOKEN_LENGTHS))


def _get_term_column(kind: str, part: str) -> str:
    """Return the stored column for terms of `kind` in `part`, or "" for n-grams, which are not stored."""
    return {"suffix": "public_suffix", "token": f"{part}_tokens".removeprefix("uri_")}.get(kind, "")


@lru_cache(maxsize=2**16)
def parse_site(host: str) -> tuple[str, str]:
    """Return the canonical form of `host` and its registered domain, both empty if it is invalid."""
    if _CANONICAL_HOST.fullmatch(host):
        name = host.removeprefix("www.") if host.count(".") > 1 else host
        return name, load_public_suffixes().privatesuffix(name) or name
    uri = f"http://{host}"
    return (get_host(uri) or "").removeprefix("www."), get_domain(uri) or ""


def get_public_suffix(host: str) -> str:
    """Return the public suffix of `host`, such as `co.uk`, or "" for an IP address or an invalid host."""
    suffix = parse_site(host)[1].partition(".")[2]
    return "" if suffix[-1:].isdigit() else suffix


@dataclass(frozen=True)
class RoutingTermKind:
    """`split` cuts a URI part into a list of segments, and `extract_terms` replaces each segment by its terms.

    The latter takes and returns a frame of `row` and `term`. `models/single_uri.py` has the equivalents for one URI.
    """

    split: Callable[[pl.DataFrame, str], pl.Series]
    extract_terms: Callable[[pl.DataFrame], pl.DataFrame]
    is_segment_a_term: bool = False
    """If set, segments are looked up in a vocabulary directly, without `extract_terms`."""


def extract_words(parts: pl.DataFrame, part: str) -> pl.Series:
    """Return the lowercase ASCII alphanumeric runs of `part`, without the scheme, as in Table 4."""
    text = parts[part].str.replace(SCHEME, "") if part == "uri" else parts[part]
    return text.str.to_lowercase().str.extract_all(WORD)


def extract_hosts(parts: pl.DataFrame, part: str) -> pl.Series:
    return parts.select(pl.concat_list("host")).to_series()


def extract_suffixes(hosts: pl.DataFrame) -> pl.DataFrame:
    return hosts.with_columns(term=_get_suffixes(hosts["term"])).drop_nulls()


def _get_suffixes(hosts: pl.Series) -> pl.Series:
    return pl.Series([get_public_suffix(host) or None for host in hosts.to_list()], dtype=pl.String)


def extract_tokens(words: pl.DataFrame) -> pl.DataFrame:
    return words.filter(pl.col("term").str.len_bytes().is_between(*TOKEN_LENGTHS))


def extract_ngrams(words: pl.DataFrame, *, n: int) -> pl.DataFrame:
    word = pl.col("term").str
    slices = words.with_columns(start=pl.int_ranges(word.len_bytes().cast(pl.Int32) - n + 1))
    return slices.explode("start").drop_nulls().select("row", word.slice("start", n))


TERM_KINDS: dict[str, RoutingTermKind] = {
    "suffix": RoutingTermKind(extract_hosts, extract_suffixes),
    **{f"{n}-gram": RoutingTermKind(extract_words, partial(extract_ngrams, n=n)) for n in NGRAM_LENGTHS},
    "token": RoutingTermKind(extract_words, extract_tokens, is_segment_a_term=True),
}


@dataclass(frozen=True, eq=False)
class RoutingVocabulary:
    """Terms of one kind from one part of the URI. Term `i` is column `i` of the matrix."""

    kind: str
    part: str
    terms: pl.Series

    @classmethod
    def fit_transform(cls, parts: pl.DataFrame, kind: str, part: str = "uri") -> tuple[Self, sparse.csr_array]:
        """Return the sorted vocabulary of all terms in `parts`, and its matrix."""
        matrix, terms = _build_term_matrix(parts, kind, part, None)
        return cls(kind, part, terms), matrix

    def transform(self, parts: pl.DataFrame) -> sparse.csr_array:
        """Return a binary (URI, term) matrix for `parts`."""
        return _build_term_matrix(parts, self.kind, self.part, self.terms)[0]

    def sum_weights(self, parts: pl.DataFrame, weights: Floats) -> Floats:
        """Return `transform(parts) @ weights` without SciPy, whose import is slow."""
        kind = TERM_KINDS[self.kind]
        rows, columns = _match_terms(kind.extract_terms(_explode_lists(kind.split(parts, self.part))), self.terms)
        cells = np.sort(rows.astype(np.intp) * len(self) + columns)  # `np.unique` takes 20 times as long.
        rows, columns = np.divmod(cells[np.diff(cells, prepend=-1) > 0], len(self))
        sums: Floats = np.array([np.bincount(rows, column.take(columns), len(parts)) for column in weights.T]).T
        return sums

    def select(self, columns: Integers) -> Self:
        return replace(self, terms=self.terms.gather(columns))

    def __len__(self) -> int:
        return len(self.terms)

    def to_state(self) -> dict[str, Any]:
        return {"kind": self.kind, "part": self.part, "terms": self.terms.to_list()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["kind"], state["part"], pl.Series("term", state["terms"], dtype=pl.String))


def _build_term_matrix(
    parts: pl.DataFrame, kind: str, part: str, terms: pl.Series | None
) -> tuple[sparse.csr_array, pl.Series]:
    if kind not in TERM_KINDS:
        raise InputError(t"There is no kind of term called {kind!r}. Choose from {', '.join(TERM_KINDS)}.")
    if part not in PARTS:
        raise InputError(t"A URI has no part called {part!r}. Choose from {', '.join(PARTS)}.")
    term_kind, uri_count = TERM_KINDS[kind], len(parts)
    is_stored = (column := _get_term_column(kind, part)) in parts
    pairs = _explode_lists(
        parts.select(pl.concat_list(column)).to_series() if is_stored else term_kind.split(parts, part)
    )
    if is_stored or (term_kind.is_segment_a_term and terms is not None):
        matrix, terms = _build_incidence_matrix(pairs, uri_count, terms)
    else:  # The terms are extracted once for each distinct segment.
        uri_segments, segments = _build_incidence_matrix(pairs, uri_count, None)
        segment_pairs = term_kind.extract_terms(segments.to_frame("term").with_row_index("row"))
        segment_terms, terms = _build_incidence_matrix(segment_pairs, len(segments), terms)
        matrix = uri_segments @ segment_terms
    matrix.data[:] = 1
    return matrix, terms


def _explode_lists(lists: pl.Series) -> pl.DataFrame:
    """Return a frame of each `term` in `lists`, with the index of its list as `row`."""
    return lists.cast(pl.List(pl.String)).to_frame("term").with_row_index("row").explode("term").drop_nulls()


def _match_terms(pairs: pl.DataFrame, terms: pl.Series) -> tuple[Integers, Integers]:
    """Return the `row` of each of `pairs` whose `term` is in `terms`, and its index there."""
    matches = pairs.join(terms.to_frame("term").with_row_index("column"), on="term", maintain_order="left")
    return matches["row"].cast(pl.Int32).to_numpy(), matches["column"].cast(pl.Int32).to_numpy()


def _build_incidence_matrix(
    pairs: pl.DataFrame, row_count: int, terms: pl.Series | None
) -> tuple[sparse.csr_array, pl.Series]:
    """Return the (row, term) count matrix and the terms. `terms` defaults to all that occur in `pairs`."""
    from scipy import sparse  # Not at the top, since `sum_weights` needs no matrix and the import is slow.

    if terms is None:
        terms = pairs["term"].unique().sort()
    rows, columns = _match_terms(pairs, terms)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(row_count, len(terms))), terms
