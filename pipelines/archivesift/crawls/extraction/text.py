"""Normalizes pdfium's text, and computes its MinHash signature.

The signature is a one-permutation MinHash (Li, Owen and Zhang, 2012) of three-word shingles, with one byte per bin. The
fraction of equal bins estimates Jaccard similarity. Signatures are stored, so changing the method would separate new
PDFs from their older near-duplicates.
"""

import re
import string
import unicodedata
import zlib

import numpy as np

# pdfium joins a word that was hyphenated across lines, and marks the break with U+0002 or U+FFFE.
_SOFT_HYPHENS = ("\x02", "\ufffe", "\xad")
_LIGATURES = {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st"}
_CONTROLS = bytes(code for code in [*range(32), 127] if code != ord("\n"))
_CONTROLS_TO_SPACES = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))
_HIGH_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]")

SIGNATURE_BYTES = 128
MIN_WORDS = 20
"""Shorter texts, such as a title block or stamp, match by accident."""

_PUNCTUATION_TO_SPACES = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)
_EMPTY = np.iinfo(np.uint64).max


def clean_text(raw: str) -> str:
    """Return the page text `raw` in NFC, without soft hyphens, ligatures or controls other than newlines."""
    text = raw.replace("\r\n", "\n")
    for hyphen in _SOFT_HYPHENS:
        text = text.replace(hyphen, "")
    # Translating UTF-8 bytes is many times faster than `str.translate` or a regular expression.
    encoded = text.encode(errors="ignore").translate(_CONTROLS_TO_SPACES)
    text = _HIGH_CONTROLS.sub(b" ", encoded).decode().replace("\uffff", " ")
    if b"\xef\xac" in encoded:  # The UTF-8 prefix of every ligature.
        for ligature, letters in _LIGATURES.items():
            text = text.replace(ligature, letters)
    return unicodedata.normalize("NFC", text)


def compute_minhash(text: str) -> bytes | None:
    """Return the signature of `text`, or None if it has fewer than `MIN_WORDS` words."""
    words = text.encode().lower().translate(_PUNCTUATION_TO_SPACES).split()
    if len(words) < MIN_WORDS:
        return None
    word_hashes = np.fromiter(map(zlib.crc32, words), dtype=np.uint64, count=len(words))
    shingles = (
        word_hashes[:-2] * _MULTIPLIERS[0] + word_hashes[1:-1] * _MULTIPLIERS[1] + word_hashes[2:] * _MULTIPLIERS[2]
    )
    shingles = (shingles ^ (shingles >> 32)) * _MULTIPLIERS[0]
    shingles ^= shingles >> 32
    minimums = np.full(SIGNATURE_BYTES, _EMPTY, dtype=np.uint64)
    np.minimum.at(minimums, (shingles >> 8).astype(np.intp) % SIGNATURE_BYTES, shingles)
    # Densification: an empty bin copies the next filled one.
    filled_bins = np.flatnonzero(minimums != _EMPTY)
    source_bins = filled_bins[np.searchsorted(filled_bins, np.arange(SIGNATURE_BYTES)) % len(filled_bins)]
    return minimums[source_bins].astype(np.uint8).tobytes()
