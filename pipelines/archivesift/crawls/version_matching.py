"""Decides from two texts whether they are versions of one work, or only share a template.

Both kinds of pair share most of their words. A revision changes or extends the prose. Documents from one template keep
the prose and replace the entities: names, numbers and dates.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal

from archivesift.crawls.extraction.result import PAGE_BREAK
from archivesift.crawls.token_diff import TokenMatcher

MIN_CONTAINMENT = 0.6
"""The fraction of the shorter text's three-word shingles that the longer one must contain."""
MIN_SCAN_CONTAINMENT = 0.4
MIN_WORDS = 20
MAX_CHARACTERS = 60_000
MAX_COVER_PAGES = 2
HEADING_WORDS = 60
"""The length of the prefix that gives a document's title, addressee and date."""
SHORT_DOCUMENT_WORDS = 400
MAX_MISREAD_FRACTION = 0.001
"""The fraction of words that can be extracted differently after another program resaves a PDF."""
STAMP_WORDS = 25
"""The length of a stamp, such as "Downloaded from …". Each page adds a few boundary shingles."""

TokenKind = Literal["date", "number", "name", "prose"]

_MAX_TRUNCATED_TOKENS = 12
"""The last tokens of a prefix that may differ from those of the whole text, if it ends within a date or version."""
_WORD = re.compile(r"[^\W_]+")
_HEADING_TOKEN = re.compile(r"@\w+|[^\W_]+")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?\b", r"(?:19|20)\d\d\b"
# The lookaheads list the first letters of the alternatives. They reject most words early, which is 3 times as fast.
_DATE = re.compile(
    r"\b(?=\d|[adfjmnostw][aceihopru][bcdegilmnprtuvy])"
    rf"(?:(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day,?\s+)?"
    rf"(?:{_MONTH}\s+{_DAY}|{_DAY}\.?\s+(?:of\s+)?{_MONTH})(?:,?\s*{_YEAR})?"
    rf"|{_YEAR}-\d\d-\d\d\b|\d\d?[/.-]\d\d?[/.-]{_YEAR}|\d\d?/\d\d?/\d\d\b"
    rf"|(?:(?:{_MONTH}|spring|summer|fall|autumn|winter),?\s+)?{_YEAR})",
    re.IGNORECASE,
)
_VERSION_STATEMENT = re.compile(
    r"\b(?=[\dv]|[acdeflmprstu][adehimnopr][acdefinprsuv])"
    rf"(?:(?:last\s+)?(?:revised|updated|amended|corrected|modified|reviewed|reissued|revision|rev\.)"
    rf"[\s:,]*(?:on\s+|in\s+)?{_DATE.pattern}"
    r"|(?:version|revision|draft|edition|rev\.?|ver\.?|v\.?)[ :]*\d+(?:\.\d+)*\b"
    r"|(?:\d+(?:st|nd|rd|th)|first|second|third|fourth|fifth)\s+(?:edition|revision|draft)\b"
    r"|(?:draft|final|revised|updated|amended|corrected|approved|unapproved|preliminary)\b)",
    re.IGNORECASE,
)
# In these genres, a different date means a different document.
_DATED_GENRE = re.compile(
    r"\b(?:agendas?|minutes|meeting|hearing|notice|dear|memo(?:randum)?|newsletter|bulletin|invoice|receipt"
    r"|release|issue|vol(?:ume)?|annual|quarter(?:ly)?|monthly|weekly|daily|fiscal|fy|budget|calendar"
    r"|schedule|exam|midterm|syllabus|tagesordnung|protokoll|sitzung|ordre du jour|séance|acta|sesión)\b"
    r"|^\s*(?:to|from):|\b\d\d?(?::\d\d)?\s*[ap]\.?m\b",
    re.IGNORECASE,
)
DRAFT_WORDS = "draft brouillon provisoire entwurf borrador rascunho bozza conceptversie utkast udkast luonnos"
_DRAFT_WORD = f"(?:{DRAFT_WORDS.title().replace(' ', '|')}|Embargo(?:ed)?|Sperrfrist)"
_DRAFT_MARK = re.compile(rf"\b{_DRAFT_WORD.upper()}\b|^\W*{_DRAFT_WORD}\b|\b{_DRAFT_WORD}\W*$", re.MULTILINE)
_VERSION_NUMBER = re.compile(r"(?i)\b(?:version|revision|edition|rev\.?)[ :]*(\d{1,3}(?:\.\d{1,3})*)\b")
_TRACKED_CHANGE = re.compile(r"\b(?:Deleted|Formatted|Inserted): |\bComment(?:ed)? \[\w+\]|Field Code Changed")


@dataclass(frozen=True)
class PdfText:
    """A PDF's text. OCR reads only a scan's first and last pages, so its other pages are empty."""

    pages: Sequence[str]
    is_ocr: bool = False

    @cached_property
    def text(self) -> str:
        return unicodedata.normalize("NFKC", "\n".join(self.pages)[:MAX_CHARACTERS])

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(self.text)

    @cached_property
    def vocabulary(self) -> set[str]:
        return set(map(str.lower, self.words))

    @cached_property
    def shingles(self) -> set[int]:
        words = _WORD.findall(self.text.lower())
        return set(map(hash, zip(words, words[1:], words[2:], strict=False)))

    @cached_property
    def heading_tokens(self) -> list[str]:
        """The first words, without version statements. A date is one token that starts with "@"."""
        tokens = _tokenize_heading(self.text[: 16 * HEADING_WORDS])
        if len(tokens) < 2 * HEADING_WORDS + _MAX_TRUNCATED_TOKENS:
            tokens = _tokenize_heading(self.text[: 30 * HEADING_WORDS])
        return tokens[: 2 * HEADING_WORDS]

    @cached_property
    def lowercase_heading_tokens(self) -> list[str]:
        return list(map(str.lower, self.heading_tokens))

    @cached_property
    def heading_matcher(self) -> TokenMatcher:
        return TokenMatcher(self.lowercase_heading_tokens)

    @cached_property
    def leading_pages(self) -> list[PdfText]:
        """Each page that can be the first after a cover sheet, as a text of its own."""
        return [PdfText(self.pages[start : start + 1]) for start in range(MAX_COVER_PAGES + 1)]

    @cached_property
    def token_counts(self) -> dict[str, Counter[str]]:
        """Word counts by `TokenKind`, without dates and versions, which a running header repeats."""
        words = Counter(_WORD.findall(_DATE.sub(" ", _VERSION_STATEMENT.sub(" ", self.text))))
        counts: dict[str, Counter[str]] = {kind: Counter() for kind in ("name", "number", "prose")}
        for word, count in words.items():
            kind = "prose" if word.isalpha() and word.lower() in words else _classify_token(word)
            counts[kind][word.lower()] += count
        return counts

    @property
    def is_dated_genre(self) -> bool:
        lines = [line for line in self.text[:1000].splitlines() if line.strip()][:15]
        titles = [" ".join(lines).split()[:12], *(words for words in map(str.split, lines) if len(words) < 9)]
        return any(_DATED_GENRE.search(" ".join(words)) for words in titles)

    @cached_property
    def is_identified_by_date(self) -> bool:
        has_day = any(word.count("_") >= 2 for word in self.heading_tokens[:HEADING_WORDS])
        return self.is_dated_genre or (has_day and len(self.words) < SHORT_DOCUMENT_WORDS)

    @property
    def has_tracked_changes(self) -> bool:
        return len(_TRACKED_CHANGE.findall(self.text)) >= 2

    @property
    def is_draft(self) -> bool:
        return bool(_DRAFT_MARK.search(self.text[:600]))

    @property
    def version_number(self) -> tuple[int, ...]:
        match = _VERSION_NUMBER.search(self.text[:2000])
        return tuple(map(int, match[1].split("."))) if match else ()

    @property
    def printed_date(self) -> tuple[int, int] | None:
        """The latest year and month in the heading or a "Revised …" statement. A missing month is 0."""
        dates = []
        date_texts = [*self.text[:2000].split()[:HEADING_WORDS], *_VERSION_STATEMENT.findall(self.text)]
        for date in _DATE.findall(" ".join(date_texts).lower()):
            if year := re.search(_YEAR, date):
                months = (number for number, name in enumerate(_MONTHS, start=1) if name in date)
                dates.append((int(year[0]), next(months, 0)))
        return max(dates, default=None)


def _tokenize_heading(text: str) -> list[str]:
    text = _VERSION_STATEMENT.sub(" ", text).replace("@", " ")
    return _HEADING_TOKEN.findall(_DATE.sub(lambda date: f" @{'_'.join(_WORD.findall(date[0].lower()))} ", text))


def is_same_work(first: PdfText, second: PdfText) -> bool:
    """Return whether `first` is a copy, scan or revision of `second`, with or without a cover sheet."""
    shorter, longer = sorted((first, second), key=lambda text: len(text.pages))
    is_scan = first.is_ocr or second.is_ocr
    longer = _strip_cover(longer, shorter)
    # The headings come first, since they separate documents of one template without reading the rest.
    for kind in _iter_heading_replacements(shorter, longer, is_scan=is_scan):
        if kind in ("name", "number") or (kind == "date" and shorter.is_identified_by_date):
            return False
    if not _has_text_overlap(shorter, longer, is_scan=is_scan) or _is_answer_key(shorter) != _is_answer_key(longer):
        return False
    return is_scan or not _has_different_entities(shorter, longer)


def is_copy(first: PdfText, second: PdfText) -> bool:
    """Return whether `first` and `second` differ only by a cover sheet, a stamp or scanning."""
    if not is_same_work(first, second):
        return False
    if first.is_ocr or second.is_ocr:
        return True
    original, copy = sorted((first, second), key=lambda text: (len(text.pages), len(text.words)))
    copy = _strip_cover(copy, original)
    if Counter(_VERSION_STATEMENT.findall(original.text)) != Counter(_VERSION_STATEMENT.findall(copy.text)):
        return False
    # A stamp lies between pages, so it breaks no shingle within one. The texts are truncated unevenly.
    pages = PAGE_BREAK.join(original.pages)[: MAX_CHARACTERS * 9 // 10].split(PAGE_BREAK)
    removed = set().union(*(PdfText([page]).shingles for page in pages)) - copy.shingles
    old, new = original.words, copy.words
    start = next((index for index in range(len(new) - len(old) + 1) if new[index : index + 8] == old[:8]), 0)
    added = PdfText([" ".join(new[start:])]).shingles - original.shingles
    return len(removed) <= MAX_MISREAD_FRACTION * len(old) and len(added) <= STAMP_WORDS + 8 * len(original.pages)


def _strip_cover(longer: PdfText, shorter: PdfText) -> PdfText:
    """Return `longer` without the extra leading pages that precede the first page of `shorter`."""
    if len(longer.pages) == len(shorter.pages):
        return longer
    first_page = shorter.leading_pages[0]
    starts = range(min(MAX_COVER_PAGES, len(longer.pages) - len(shorter.pages)) + 1)
    start = max(starts, key=lambda start: len(longer.leading_pages[start].shingles & first_page.shingles))
    return PdfText(longer.pages[start:], longer.is_ocr) if start else longer


def _has_text_overlap(first: PdfText, second: PdfText, *, is_scan: bool) -> bool:
    """Return whether the texts overlap and are similar in length, unlike a chapter and its book."""
    smaller, larger = sorted((first.shingles, second.shingles), key=len)
    if min(len(first.words), len(second.words)) < MIN_WORDS:
        return False
    if is_scan:
        is_similar_length = abs(len(first.pages) - len(second.pages)) <= MAX_COVER_PAGES
        # OCR can reorder a table, which keeps the words and breaks the shingles.
        smaller_vocabulary, larger_vocabulary = sorted((first.vocabulary, second.vocabulary), key=len)
        threshold = MIN_SCAN_CONTAINMENT / (
            2 if len(smaller_vocabulary & larger_vocabulary) >= 0.8 * len(smaller_vocabulary) else 1
        )
        return is_similar_length and len(smaller & larger) >= threshold * len(smaller)
    return len(larger) <= 2 * len(smaller) + HEADING_WORDS and len(smaller & larger) >= MIN_CONTAINMENT * len(smaller)


def _iter_heading_replacements(first: PdfText, second: PdfText, *, is_scan: bool) -> Iterator[TokenKind]:
    """Yield the kind of each token that has different values at the same position in the two headings."""
    left, right = first.lowercase_heading_tokens, second.lowercase_heading_tokens
    for old, new in second.heading_matcher.iter_replacements(left):
        if min(old.start, new.start) >= HEADING_WORDS:
            return
        kinds = _classify_unmoved_tokens(first.heading_tokens[old], right) & _classify_unmoved_tokens(
            second.heading_tokens[new], left
        )
        if _is_same_date(left[old], right[new]):
            kinds.discard("date")
        joined = "".join(left[old]), "".join(right[new])
        if is_scan and not _has_other_digits(left[old], right[new]):
            kinds &= _classify_missing_tokens(first.heading_tokens[old], second) & _classify_missing_tokens(
                second.heading_tokens[new], first
            )
            if SequenceMatcher(None, *joined).ratio() < 0.5:  # Otherwise OCR has misread it.
                yield from kinds
        elif joined[0] != joined[1]:
            yield from kinds


def _is_same_date(old: list[str], new: list[str]) -> bool:
    """Return whether one date only completes the other, as "4 March 2024" does a draft's "XX March 2024"."""
    dates = [set(word[1:].split("_")) for word in (*old, *new) if word.startswith("@")]
    return len(dates) == 2 and (dates[0] < dates[1] or dates[1] < dates[0])


def _classify_unmoved_tokens(words: list[str], others: list[str]) -> set[TokenKind]:
    """Return the kinds of `words`, ignoring those that also occur in `others`."""
    return {_classify_token(word) for word in words if word.lower() not in others or (word.isdigit() and not words[2:])}


def _classify_missing_tokens(words: list[str], other: PdfText) -> set[TokenKind]:
    """Return the kinds of the `words` that `other` lacks, ignoring OCR noise from logos and codes."""
    legible = (word for word in words if word.isalpha() or word.isdigit() or word.startswith("@"))
    return {_classify_token(word) for word in legible if word.lower() not in other.vocabulary}


def _has_other_digits(old: list[str], new: list[str]) -> bool:
    """Return whether `old` and `new` are equally many numbers or dates that differ, which OCR seldom causes."""
    numbers = [re.findall(r"(?<![^\W_])\d+(?![^\W_])", " ".join(words)) for words in (old, new)]
    are_numeric = all(word.isdigit() or word.startswith("@") for word in (*old, *new))
    return are_numeric and len(numbers[0]) == len(numbers[1]) and numbers[0] != numbers[1]


def _classify_token(word: str) -> TokenKind:
    if word.startswith("@"):
        return "date"
    if any(map(str.isdigit, word)):
        return "number"
    return "name" if word[0].isupper() else "prose"


def _is_answer_key(text: PdfText) -> bool:
    """Return whether `text` is titled as solutions, which do not supersede the blank exercise."""
    return bool({"Sol", "Solution", "Solutions", "Answers"} & {word.capitalize() for word in text.words[:15]})


def _has_different_entities(first: PdfText, second: PdfText) -> bool:
    """Return whether many names or numbers were replaced, and more of them than prose words."""
    left, right = first.token_counts, second.token_counts
    replaced = {kind: min((left[kind] - right[kind]).total(), (right[kind] - left[kind]).total()) for kind in left}
    entity_count = replaced["name"] + replaced["number"]
    if replaced["name"] >= 2 and not replaced["prose"]:
        return True
    is_significant = any(replaced[kind] >= max(3, 0.25 * left[kind].total()) for kind in ("name", "number"))
    return is_significant and entity_count > replaced["prose"]
