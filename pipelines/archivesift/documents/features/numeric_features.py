"""Numeric features (traits) of a document's structure and layout, and their descriptions."""

import numpy as np
import polars as pl

from archivesift.arrays import Scores

CONTINUOUS_FEATURES = {
    "pgCount": ("few pages", "many pages"),
    "strLength": ("little text", "much text"),
    "numLines": ("few lines of text", "many lines of text"),
    "numTok": ("few words", "many words"),
    "avgNumWordsPerPage": ("few words on a page", "many words on a page"),
    "avgNumLinesPerPage": ("few lines on a page", "many lines on a page"),
    "avgNumWordsPerLine": ("few words on a line", "many words on a line"),
    "refCount": ("few or no citations", "many citations"),
    "refRatio": ("seldom cites", "cites often"),
    "spcRatio": ("long words", "short words"),
    "symbolRatio": ("little punctuation", "much punctuation"),
    "ucaseRatio": ("few capitals", "many capitals"),
    "lnratio": ("lines of very uneven length", "lines of even length"),
    "ucaseStart": ("few lines begin with a capital", "many lines begin with a capital"),
    "symbolStart": ("few bulleted lines", "many bulleted lines"),
    "page_width": ("narrow pages", "wide pages"),
    "page_height": ("short pages", "tall pages"),
    "column_count": ("few columns", "set in columns"),
    "line_width_share": ("narrow lines of text", "lines run across the page"),
    "centred_line_share": ("little centred text at the start", "opens with centred text"),
    "font_count": ("few typefaces", "many typefaces"),
    "font_size": ("small type", "large type"),
    "heading_size": ("a small heading", "a large heading"),
    "bold_share": ("little bold type", "much bold type"),
    "image_share": ("little room for pictures", "pictures fill much of the page"),
    "images_per_page": ("few or no pictures", "many pictures"),
    "paths_per_page": ("few tables or drawings", "many tables or drawings"),
    "annotations_per_page": ("few links or comments", "many links or comments"),
}
"""The descriptions of a low and of a high value of each feature."""
BINARY_FEATURES = {
    "abstract": "the word “abstract”",
    "intro": "the word “introduction”",
    "concl": "the word “conclusion”",
    "ack": "the word “acknowledgements”",
    "references": "the word “references”",
    "chapter": "the word “chapter”",
    "education": "the word “education”",
    "publications": "the word “publications”",
    "thisPaper": "the words “this paper”",
    "thisBook": "the words “this book”",
    "thisThesis": "the words “this thesis”",
    "thisChapter": "the words “this chapter”",
    "thisDocument": "the words “this document”",
    "thisSection": "the words “this section”",
    "researchInterests": "the words “research interests”",
    "researchExperience": "the words “research experience”",
    "AckBeforeIntro": "acknowledgements before the introduction",
    "AckAfterIntro": "acknowledgements after the introduction",
    "has_outline": "bookmarks",
    "has_form": "form fields",
    "is_tagged": "accessibility tags",
}
POSITION_FEATURES = {
    "positionOfAbstract": "abstract",
    "positionOfIntro": "intro",
    "positionOfConcl": "concl",
    "positionOfAck": "ack",
    "positionOfReferences": "references",
    "tokBeforeRef": "references",
    "positionOfThisPaper": "thisPaper",
    "positionOfThisBook": "thisBook",
    "positionOfThisThesis": "thisThesis",
}
"""Maps a word's position to its binary feature. Explanations sum the two contributions."""

TRAITS = (*CONTINUOUS_FEATURES, *BINARY_FEATURES, *POSITION_FEATURES)
"""File size is excluded, because it depends more on the scanner and the date than on the content."""

_COUNT_FEATURES = ("pgCount", "numTok", "refCount", "font_count")
"""The features whose description includes the value."""

_QUANTILE_LEVELS = np.linspace(0, 1, 101)


def build_trait_matrix(documents: pl.DataFrame, names: list[str]) -> Scores:
    return documents.select(pl.col(names).cast(pl.Float64).fill_nan(0).fill_null(0)).to_numpy()


def compute_quantiles(matrix: Scores) -> Scores:
    return np.quantile(matrix, _QUANTILE_LEVELS, axis=0, method="nearest").T


def compute_quantile_ranks(matrix: Scores, quantiles: Scores) -> Scores:
    """Return the rank of each value of `matrix` among the training `quantiles`, from -0.5 to 0.5.

    A value outside the training range is therefore clipped to it.
    """
    indices = [
        np.searchsorted(knots, values, "left") + np.searchsorted(knots, values, "right")
        for knots, values in zip(quantiles, matrix.T, strict=True)
    ]
    return np.asarray(np.column_stack(indices) / (2 * len(_QUANTILE_LEVELS)) - 0.5)


def describe_trait(trait: str, value: float, rank: float) -> str:
    """Return a description such as "many pages (48)". `rank` comes from `compute_quantile_ranks`."""
    if trait in BINARY_FEATURES:
        return f"{'has' if value else 'lacks'} {BINARY_FEATURES[trait]}"
    if trait in POSITION_FEATURES:
        return f"{BINARY_FEATURES[POSITION_FEATURES[trait]]} {'late' if rank > 0 else 'early'} in the text"
    low, high = CONTINUOUS_FEATURES[trait]
    description = high if rank > 0 else low
    return f"{description} ({value:,.0f})" if trait in _COUNT_FEATURES else description
