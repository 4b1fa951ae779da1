"""Phrase features (cues): regular expressions that indicate a document's kind, whatever its site or subject.

The patterns are English, except those for punctuation and numbers. They match lower-case text.
`benchmarks/kind_wording.py` defines them, and `kinds.json` stores them.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from archivesift.arrays import Scores
from archivesift.documents.features.terms import READABLE_TEXT, join_ends

PREFIX_CHARACTERS, BODY_CHARACTERS, SUFFIX_CHARACTERS = 500, 12_000, 3_000
BODY = join_ends(READABLE_TEXT, BODY_CHARACTERS, SUFFIX_CHARACTERS).str.to_lowercase()


def compute_cue_matrix(documents: pl.DataFrame, patterns: Sequence[str]) -> Scores:
    """Return two columns for each of `patterns`: its presence in the prefix, and its frequency in the text.

    The frequency is a log rate, so that it is nearly independent of the document's length.
    """
    body = documents.select(BODY.str.replace_all("\r", "", literal=True)).to_series()
    prefix = body.str.head(PREFIX_CHARACTERS)
    # An ASCII-only word boundary keeps the regex engine on its fast path for non-ASCII text.
    patterns = [pattern.replace(r"\b", r"(?-u:\b)") for pattern in patterns]
    is_in_prefix = np.column_stack([prefix.str.contains(pattern) for pattern in patterns])
    counts = np.column_stack([body.str.count_matches(pattern) for pattern in patterns])
    return np.hstack([is_in_prefix, np.log1p(counts * compute_rate_scales(body)) / 2])


def compute_rate_scales(texts: pl.Series) -> Scores:
    """Return a column of factors that convert counts in `texts` to smoothed counts per 5,000 characters."""
    return np.asarray(5000 / (texts.str.len_chars().to_numpy()[:, None] + 1000.0))
