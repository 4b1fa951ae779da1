"""Language codes. Records use ISO 639-1 where it has a code, and MARC and MODS use ISO 639-2."""

from contextlib import suppress

from iso639 import Lang
from iso639.exceptions import DeprecatedLanguageValue, InvalidLanguageValue


def parse_language_code(text: str) -> str | None:
    """Return the code for `text`: any ISO 639 code, a tag such as en-GB, or an English name."""
    language = _find_language(text)
    return language.pt1 or language.pt2b or language.pt3 or None if language else None


def get_marc_language(code: str | None) -> str | None:
    language = _find_language(code or "")
    return language.pt2b or None if language else None


def get_language_name(code: str | None) -> str | None:
    language = _find_language(code or "")
    return language.name if language else None


def _find_language(text: str) -> Lang | None:
    for variant in (text.lower().replace("_", "-").partition("-")[0], text, text.title()):
        with suppress(InvalidLanguageValue, DeprecatedLanguageValue):
            return Lang(variant)
    return None
