"""Measures the evidence for each kind in a document's own words: what it calls itself, and its stock phrases.

Every kind gets the same measures, so the model of kinds can give a measure one weight for all kinds. It then recognizes
a kind of which it has few examples. `benchmarks/kind_wording.py` defines the words, and `kinds.json` stores them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from archivesift.arrays import Scores
from archivesift.documents.features.phrase_features import BODY, PREFIX_CHARACTERS, compute_rate_scales
from archivesift.documents.features.terms import READABLE_TEXT

_NOUN_PHRASE_END = r"[^\w ]|\d|(?i)(?-u:\b)(on|of|for|to|from|by|no|and|in|de|du|sur|zur|zum|sobre|om)(?-u:\b)"


@dataclass(frozen=True)
class KindWording:
    """Lower-case words that indicate one kind. `names` are what such a document is called."""

    names: list[str]
    phrases: list[str]


def compute_kind_evidence(documents: pl.DataFrame, wordings: Sequence[KindWording]) -> Scores:
    """Return an array of shape (document_count, measure_count, len(wordings)).

    In a title, a name counts only at the end of a noun phrase: a "Report Writing Guide" is a guide, and a "Report on
    Forms" a report first.
    """
    zones = documents.select(
        title=_mark_noun_phrases(pl.col("title").cast(pl.String).str.to_lowercase().str.replace_all("_", " ")),
        opening=_mark_noun_phrases(READABLE_TEXT.str.head(PREFIX_CHARACTERS)),
        body=_separate_words(BODY),
    )
    names, scales = [wording.names for wording in wordings], compute_rate_scales(zones["body"])
    capitalized = [[case(name) for name in group for case in (str.title, str.upper, str.capitalize)] for group in names]
    self_references = [[f"this {name}" for name in group] for group in names]
    in_opening = _find_terms(zones["opening"], capitalized, _mark_noun_phrases)
    phrases = _find_terms(zones["body"], [wording.phrases for wording in wordings], _separate_words)

    def count_matches(matches: pl.DataFrame) -> Scores:
        counts = np.zeros((len(documents), len(wordings)))
        np.add.at(counts, (matches["row"].to_numpy(), matches["kind"].to_numpy()), 1)
        return counts

    measures = [
        count_matches(_find_terms(zones["title"], names, _mark_noun_phrases)) > 0,
        count_matches(in_opening) > 0,
        count_matches(in_opening.unique("row", keep="first")),
        np.log1p(count_matches(_find_terms(zones["body"], self_references, _separate_words))),
        np.log1p(count_matches(_find_terms(zones["body"], names, _separate_words)) * scales) / 2,
        # The number of distinct phrases grows with about the square root of the length.
        np.log1p(count_matches(phrases.unique()) * np.sqrt(scales)),
    ]
    return np.stack(measures, axis=1)


def _separate_words(text: pl.Expr) -> pl.Expr:
    """Return `text` with one space around each word, and no punctuation."""
    return (" " + text + " ").str.replace_all(r"\W{2,}|[^\w ]", " ")


def _mark_noun_phrases(text: pl.Expr) -> pl.Expr:
    """Return `text` with one space around each word, and "|" wherever a noun phrase can end."""
    return (" " + text + "\n").str.replace_all(_NOUN_PHRASE_END, " | ").str.replace_all(" {2,}", " ")


def _find_terms(
    texts: pl.Series, terms_by_kind: Sequence[Iterable[str]], normalize: Callable[[pl.Expr], pl.Expr]
) -> pl.DataFrame:
    """Return the `row`, `term` and `kind` index of each match, in reading order. `normalize` has produced `texts`."""
    terms = pl.DataFrame(
        [(term, kind) for kind, group in enumerate(terms_by_kind) for term in group],
        schema={"term": pl.String, "kind": pl.UInt32},
        orient="row",
    )
    terms = terms.with_columns(term=normalize(pl.col("term"))).unique(maintain_order=True)
    matches = texts.str.extract_many(terms["term"].unique().implode(), overlapping=True).to_frame("term")
    return matches.with_row_index("row").explode("term").join(terms, on="term", maintain_order="left_right")
