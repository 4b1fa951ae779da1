"""The 43 structural features of Caragea et al. (2016), under their CiteSeerX names.

PDF workers import this module, so it uses the standard library alone. A word is a run of characters
between white space, and blank lines are not lines. The `structural_features` view defines each feature.
"""

import re
import string
from collections import Counter
from collections.abc import Iterator

Features = dict[str, float]


class _Phrase:
    """Matches whole words. `str.find` locates the fixed prefix, twice as fast as a regular expression."""

    def __init__(self, prefix: str, suffix_pattern: str = "") -> None:
        self._prefix, self._pattern = prefix, re.compile(rf"\b{prefix}{suffix_pattern}\b")

    def iter_offsets(self, text: str) -> Iterator[int]:
        offset = -1
        while (offset := text.find(self._prefix, offset + 1)) >= 0:
            if self._pattern.match(text, offset):
                yield offset

    def find_first(self, text: str) -> int | None:
        return next(self.iter_offsets(text), None)


_POSITION_PHRASES = {
    "abstract": _Phrase("abstract"),
    "intro": _Phrase("introduction"),
    "concl": _Phrase("conclusion", "s?"),
    "ack": _Phrase("acknowledg", "e?ments?"),
    "references": _Phrase("references"),
    "thisPaper": _Phrase("this paper"),
    "thisBook": _Phrase("this book"),
    "thisThesis": _Phrase("this thesis"),
}
_PRESENCE_PHRASES = {
    "chapter": _Phrase("chapter"),
    "thisChapter": _Phrase("this chapter"),
    "thisDocument": _Phrase("this document"),
    "thisSection": _Phrase("this section"),
    "researchInterests": _Phrase("research interests"),
    "researchExperience": _Phrase("research experience"),
    "education": _Phrase("education"),
    "publications": _Phrase("publications"),
}
_CITATION = re.compile(r"\[\d{1,3}(?: ?[,;\u2013-] ?\d{1,3})*\]")
_COMMON_BYTES = (string.ascii_lowercase + string.digits + " \n").encode()
_CAPITALS, _PUNCTUATION = string.ascii_uppercase.encode(), string.punctuation.encode()


def compute_structural_features(text: str, *, size_bytes: int, page_count: int) -> Features:
    """Return the features of `text`, in the order of `FEATURE_NAMES`. A division by zero gives 0."""
    words = text.split()
    normalized_text = " ".join(words).lower()
    lines = list(filter(None, map(str.strip, text.splitlines())))
    citation_count = len(_CITATION.findall(normalized_text))
    return {
        "fileSize": size_bytes / 1024,
        "pgCount": page_count,
        "strLength": len(text),
        "numLines": len(lines),
        "numTok": len(words),
        "avgNumWordsPerPage": _divide(len(words), page_count),
        "avgNumLinesPerPage": _divide(len(lines), page_count),
        "avgNumWordsPerLine": _divide(len(words), len(lines)),
        "refCount": citation_count,
        "refRatio": _divide(citation_count, len(words)),
        **_compute_character_features(text, len(words)),
        **_compute_line_features(lines),
        **_compute_phrase_features(normalized_text, len(words)),
    }


def _compute_character_features(text: str, word_count: int) -> Features:
    # ASCII is counted by deleting it, which leaves few characters to count one by one.
    uncommon = text.encode(errors="ignore").translate(None, _COMMON_BYTES)
    uncapitalised = uncommon.translate(None, _CAPITALS)
    remainder = uncapitalised.translate(None, _PUNCTUATION)
    char_counts = Counter(remainder.decode()).items()
    capital_count = len(uncommon) - len(uncapitalised) + sum(n for char, n in char_counts if char.isupper())
    symbol_count = len(uncapitalised) - len(remainder)
    symbol_count += sum(n for char, n in char_counts if not (char.isalnum() or char.isspace()))
    return {
        "spcRatio": _divide(text.count(" "), len(text)),
        "symbolRatio": _divide(symbol_count, len(text)),
        "ucaseRatio": _divide(capital_count, word_count),
    }


def _compute_line_features(lines: list[str]) -> Features:
    lengths = list(map(len, lines))
    initials = [line[0] for line in lines]
    return {
        "lnratio": _divide(min(lengths, default=0), max(lengths, default=0)),
        "ucaseStart": _divide(sum(map(str.isupper, initials)), len(lines)),
        "symbolStart": _divide(len(lines) - sum(map(str.isalnum, initials)), len(lines)),
    }


def _compute_phrase_features(normalized_text: str, word_count: int) -> Features:
    indices = _find_word_indices(normalized_text)
    features: Features = {"tokBeforeRef": indices.get("references", 0)}
    for name in _POSITION_PHRASES:
        features[name] = int(name in indices)
        features[f"positionOf{name[0].upper()}{name[1:]}"] = _divide(indices.get(name, 0), word_count)
    has_both = "ack" in indices and "intro" in indices
    features["AckBeforeIntro"] = int(has_both and indices["ack"] < indices["intro"])
    features["AckAfterIntro"] = int(has_both and indices["ack"] > indices["intro"])
    return features | {
        name: int(phrase.find_first(normalized_text) is not None) for name, phrase in _PRESENCE_PHRASES.items()
    }


def _find_word_indices(normalized_text: str) -> dict[str, int]:
    """Return the word index of each of `_POSITION_PHRASES` in `normalized_text`.

    The first occurrence counts, but the last for "references", which contents and prose mention earlier.
    """
    offsets = {name: phrase.find_first(normalized_text) for name, phrase in _POSITION_PHRASES.items()}
    if offsets["references"] is not None:
        offsets["references"] = max(_POSITION_PHRASES["references"].iter_offsets(normalized_text))
    return {name: normalized_text.count(" ", 0, offset) for name, offset in offsets.items() if offset is not None}


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


FEATURE_NAMES = tuple(compute_structural_features("", size_bytes=0, page_count=0))
