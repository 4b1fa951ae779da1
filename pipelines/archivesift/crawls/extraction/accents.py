"""Composes accents with their letters. TeX draws an accent as a separate glyph, which pdfium extracts as one.

Only glyph positions distinguish such an accent from one typed as an apostrophe or quotation mark.
"""

import ctypes
import re
import unicodedata
from typing import Any

import pypdfium2.raw as pdfium

_COMBINING = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING))}]")
_DOTLESS = {"ı": "i", "ȷ": "j"}
_FILLER = "\xad"
"""Preserves the indices of the other characters, which `measure_page` needs. `clean_text` removes it."""


def compose_accents(text: str, text_page: Any) -> str:
    """Return `text`, pdfium's raw text of `text_page`, with overlapping accents and letters composed."""
    if not any(accent in text for accent in _COMBINING):  # Several times faster than the pattern.
        return text
    characters: list[str] = []
    for match in _ACCENT.finditer(text):
        accent_index = match.start()
        for letter_index in (accent_index + 1, accent_index - 1, accent_index + 2, accent_index - 2):
            if not 0 <= letter_index < len(text) or (
                abs(letter_index - accent_index) == 2 and text[(accent_index + letter_index) // 2] != " "
            ):
                continue
            letter = (characters or text)[letter_index]
            composed = unicodedata.normalize("NFC", _DOTLESS.get(letter, letter) + _COMBINING[match[0]])
            if (
                len(composed) == 1
                and letter.isalpha()
                and _is_accent_on_letter(text_page, text, accent_index, letter_index)
            ):
                characters = characters or list(text)
                for index in range(min(accent_index, letter_index), max(accent_index, letter_index) + 1):
                    characters[index] = composed if index == letter_index else _FILLER
                break
    return "".join(characters) or text


def _is_accent_on_letter(text_page: Any, text: str, accent_index: int, letter_index: int) -> bool:
    accent, letter = (_get_horizontal_span(text_page, text, at) for at in (accent_index, letter_index))
    return bool(accent and letter and letter[0] < (accent[0] + accent[1]) / 2 < letter[1])


def _get_horizontal_span(text_page: Any, text: str, text_index: int) -> tuple[float, float] | None:
    """Return the left and right edges of the character at `text_index`, or None if pdfium's differs."""
    index, box = pdfium.FPDFText_GetCharIndexFromTextIndex(text_page, text_index), pdfium.FS_RECTF()
    is_same = pdfium.FPDFText_GetUnicode(text_page, index) == ord(text[text_index])
    has_box = is_same and pdfium.FPDFText_GetLooseCharBox(text_page, index, ctypes.byref(box))
    return (box.left, box.right) if has_box else None
