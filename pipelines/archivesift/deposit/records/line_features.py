"""Features of lines and names for the title and author models: position, font and word classes, but no words."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from archivesift.deposit.records import word_lists as words
from archivesift.deposit.records.dates import YEAR
from archivesift.deposit.records.extraction_input import ExtractionInput
from archivesift.deposit.records.lines import PrintedLine
from archivesift.deposit.records.name_parser import BYLINE, Name, find_wrapped_name, parse_names
from archivesift.deposit.records.word_lists import normalize_text, tokenize_text

FIRST_LINES = 25
"""After this many lines of a page, only large lines, or short ones on the first page, are candidates."""

NUMBERING = re.compile(
    r"(?i)\b(?:no|nr|n[°º]|number|vol|volume|issue|version|rev|page|paper|pp)\b\.?:? ?#?\d|^\S*\d\S*$"
)
_ADDRESS = re.compile(r"@|www\.|https?:|\.(?:gov|org|com|edu)\b")
_SECTION = re.compile(r"(?:\d+(?:\.\d+)*[.)]?|[IVX]+\.|[•●▪■*-])\s")
_LABEL = re.compile(r"(?i)(?:title|subject|re)\s*:")
_MAILBOX = re.compile(r"(?:\{[^{}]{0,200}\}|[\w.-]{1,40})(?= ?@)")
_MISSING = math.nan
_CACHED_LINE_COUNT = 1024
"""Lines recur in the PDFs of one template, and when one PDF is examined again without its cover."""


class LineTraits(NamedTuple):
    """A line's lexical features. They are also features of the adjacent lines."""

    word_count: float
    name_fraction: float
    """The fraction of its characters in names that have an initial or a known given name."""
    organization_word_count: float
    is_heading: float
    has_role: float
    has_byline: float
    has_address: float
    has_year: float
    is_prose: float
    is_unfinished: float


_MISSING_TRAITS = LineTraits(*[_MISSING] * len(LineTraits._fields))


class LineFeatures:
    """The features of one PDF's first pages. `rows` has one row for each line in `candidates`."""

    def __init__(self, lines: Sequence[PrintedLine], document: ExtractionInput) -> None:
        self.lines = lines
        self._metadata_title = f" {normalize_text(document.metadata_title or '')} "
        self._metadata_authors = set(tokenize_text(document.metadata_author or ""))
        text = "\n".join(line.text for line in document.all_lines)
        self._lowercase_words = {word.rstrip(".,;:") for word in set(text.split()) if word.islower()}
        addresses = " ".join(line.text for line in document.lines if "@" in line.text)
        self._mailboxes = normalize_text(" ".join(_MAILBOX.findall(addresses)))
        self._text = text.casefold()
        self._word_counts = Counter(document.normalized_text.split())
        self._repeated_lines = document.repeated_lines
        self._pages = {page: list(page_lines) for page, page_lines in groupby(lines, lambda line: line.page)}
        type_sizes = Counter[tuple[float, str]]()
        for line in lines:
            type_sizes[line.size, line.font] += len(line.text)
        self.body_size, self._body_font = max(type_sizes, key=type_sizes.__getitem__, default=(_MISSING, ""))
        self._sizes = {
            page: sorted({line.size for line in page_lines if _has_words(line)}, reverse=True) or [page_lines[0].size]
            for page, page_lines in self._pages.items()
        }
        self._pages_by_text = defaultdict(set)
        for line in lines:
            self._pages_by_text[line.text.casefold()].add(line.page)
        self.blocks = _find_blocks(lines)
        self._traits: dict[int, LineTraits] = {}
        self.names: dict[int, Sequence[Name]] = {}
        self.candidates = [index for index, line in enumerate(lines) if self._is_candidate(line)]
        self.rows = self._build_rows()

    def get_traits(self, index: int) -> LineTraits:
        if not 0 <= index < len(self.lines):
            return _MISSING_TRAITS
        if index not in self._traits:
            is_wrapped = index + 1 < len(self.lines) and is_continued(self.lines[index], self.lines[index + 1])
            following = self.lines[index + 1].text if is_wrapped else None
            self._traits[index], self.names[index] = _analyze_line(self.lines[index].text, following)
        return self._traits[index]

    def build_name_rows(self, title: range) -> list[tuple[int, Name, list[float]]]:
        """Return the line index, name and feature row of each candidate name outside the lines `title`."""
        return [
            (index, name, [*row, *self._compare_with_title(index, title), *self._compute_name_features(name, index)])
            for index, row in zip(self.candidates, self.rows, strict=True)
            if index not in title
            for name in self.names[index]
        ]

    def _is_candidate(self, line: PrintedLine) -> bool:
        if line.text.startswith("arXiv:"):
            return False
        is_first_page = line.page == self.lines[0].page
        if line.number <= (FIRST_LINES if is_first_page else FIRST_LINES // 2) or line.size > 1.2 * self.body_size:
            return True
        return is_first_page and (line.top < 0.3 or (len(line.text) < 60 and line.text.istitle()))

    def _build_rows(self) -> list[list[float]]:
        rows, running_counts = [], [0.0, 0.0, 0.0]
        for index in self.candidates:
            traits = self.get_traits(index)
            neighbours = (*self.get_traits(index - 1), *self.get_traits(index + 1), *self.get_traits(index + 2)[1:4])
            line_features = (*self._compute_layout_features(index), *self._compute_text_features(index))
            rows.append([*line_features, *traits, *neighbours, *running_counts])
            running_counts = [
                running_counts[0] + traits.is_prose,
                running_counts[1] + traits.is_heading,
                running_counts[2] + (traits.name_fraction > 0.4),
            ]
        return rows

    def _compute_layout_features(self, index: int) -> list[float]:
        line, block = self.lines[index], self.blocks[index]
        page, sizes = self._pages[line.page], self._sizes[line.page]
        return [
            *(line.page - self.lines[0].page, line.number, len(page), line.top, line.right - line.left),
            sum(other.top < line.top for other in page) if line.top == line.top else line.number - 1,
            abs((line.left + line.right) / 2 - 0.5),
            line.size / self.body_size,
            line.size / sizes[0],
            line.size / max(sizes[0] for sizes in self._sizes.values()),
            sum(size > 1.04 * line.size for size in sizes) if line.font else _MISSING,
            *(line.is_bold, line.is_italic, line.font != self._body_font),
            *(index - block.start, len(block), sum(len(self.lines[position].text) for position in block)),
            *self._compare_with_line(line, index - 1),
            *self._compare_with_line(line, index + 1),
            self.get_traits(block.stop).name_fraction if len(block) < 6 else _MISSING,
        ]

    def _compare_with_line(self, line: PrintedLine, index: int) -> list[float]:
        if not 0 <= index < len(self.lines) or (other := self.lines[index]).page != line.page:
            return [_MISSING] * 3
        return [(other.top - line.top) / line.height, other.size / line.size, other.font == line.font]

    def _compute_text_features(self, index: int) -> list[float]:
        text = self.lines[index].text
        phrase, (long_words, character_features, word_features) = normalize_text(text), _analyze_words(text)
        return [
            *character_features,
            sum(word in self._lowercase_words for word in long_words) / len(long_words) if long_words else _MISSING,
            *word_features,
            len(self._pages_by_text[text.casefold()]),
            sum(self._word_counts[word] > 1 for word in long_words) / len(long_words) if long_words else _MISSING,
            phrase in self._repeated_lines,
            len(phrase) / len(self._metadata_title) if phrase and f" {phrase} " in self._metadata_title else 0.0,
        ]

    def _compare_with_title(self, index: int, title: range) -> list[float]:
        if not title:
            return [_MISSING] * 7
        line, last = self.lines[index], self.lines[title[-1]]
        between = [self.get_traits(position) for position in range(title.stop, min(index, title.stop + 20))]
        return [
            *(index - title[-1], line.page - last.page, line.top - last.top, line.size / last.size),
            sum(traits.is_prose + traits.is_heading for traits in between),
            sum(traits.has_role for traits in between),
            sum(traits.has_byline for traits in between),
        ]

    def _compute_name_features(self, name: Name, index: int) -> list[float]:
        parts, line = name.parts, self.lines[index]
        long_words = [part for part in parts if len(part) > 2] or parts
        peers = [position for position in self.candidates if position != index and self.lines[position][6:] == line[6:]]
        return [
            *(len(parts), name.has_initial, name.is_inverted, name.is_complete, name.text.isupper()),
            parts[0] in words.GIVEN_NAMES,
            sum(part in self._lowercase_words for part in long_words) / len(long_words),
            not words.LOCATION_WORDS.isdisjoint(parts),
            parts[-1] in words.GIVEN_NAMES,
            any(part[:6] in self._mailboxes for part in long_words),
            parts[-1] in self._metadata_authors,
            self._text.count(parts[-1]),
            len(self.names[index]),
            self.names[index].index(name),
            sum(len(other.text) for other in self.names[index])
            / len(line.text.partition("\t")[0] if "@" in line.text else line.text),
            sum(self.get_traits(position).name_fraction > 0.4 for position in peers) / len(peers)
            if peers
            else _MISSING,
            bool(
                re.search(r"(?:ing|tion|tions|ment|ity|ics|ence|ences|ogy|ies|ems|ical|ional|ware)\b", " ".join(parts))
            ),
        ]


@lru_cache(_CACHED_LINE_COUNT)
def _analyze_line(text: str, following: str | None) -> tuple[LineTraits, Sequence[Name]]:
    """Return the traits and names of the line `text`. `following` is the line that continues it, if any."""
    line_words, tokens = tokenize_text(text), text.split()
    is_prose = len(tokens) > 7 and sum(map(str.islower, tokens)) > 0.6 * len(tokens)
    names = [] if is_prose and not BYLINE.match(text) else parse_names(text)
    if names and following is not None and (wrapped := find_wrapped_name(text, following)):
        names = [*(name for name in names if not wrapped.text.startswith(name.text)), wrapped]
    likely = (name for name in names if name.has_initial or name.parts[0] in words.GIVEN_NAMES)
    traits = LineTraits(
        word_count=len(line_words),
        name_fraction=sum(len(name.text) for name in likely) / len(text),
        organization_word_count=len(words.ORGANIZATION_WORDS.intersection(line_words)),
        is_heading=not words.HEADINGS.isdisjoint(line_words[:3])
        and (len(line_words) < 5 or line_words[0] == "abstract"),
        has_role=not words.ROLES.isdisjoint(line_words) or text.lower().startswith("to:"),
        has_byline=bool(BYLINE.search(text)),
        has_address=bool(_ADDRESS.search(text)),
        has_year=bool(YEAR.search(text)),
        is_prose=is_prose,
        is_unfinished=text.endswith((":", ",", "-", "–", "\xad", "&")) or "".join(line_words[-1:]) in words.STOP_WORDS,
    )
    return traits, names


@lru_cache(_CACHED_LINE_COUNT)
def _analyze_words(text: str) -> tuple[Sequence[str], Sequence[float], Sequence[float]]:
    """Return the long words of the line `text`, and two runs of features that depend on nothing else."""
    line_words, tokens = tokenize_text(text), text.split()
    count = max(len(line_words), 1)
    long_words = [word for word in line_words if len(word) > 3 and word not in words.STOP_WORDS]
    character_features = (
        len(text),
        sum(map(str.isupper, text)) / len(text),
        sum(map(str.isdigit, text)) / len(text),
        sum(token[0].isupper() for token in tokens) / len(tokens),
        sum(word in words.STOP_WORDS for word in line_words) / count,
    )
    word_features = (
        *(text[0].islower(), text.endswith("."), text.count(","), "\t" in text, ":" in text[:-1]),
        not words.GENRES.isdisjoint(line_words),
        sum(word in words.COMMON_WORDS for word in line_words) / count,
        not words.LOCATION_WORDS.isdisjoint(line_words),
        not words.ORGANIZATION_WORDS.isdisjoint(line_words[:1] + line_words[-1:]),
        *(bool(NUMBERING.search(text)), bool(_SECTION.match(text)), bool(_LABEL.match(text))),
    )
    return long_words, character_features, word_features


def _has_words(line: PrintedLine) -> bool:
    return sum(map(str.isalpha, line.text[:20])) >= 4


def is_continued(line: PrintedLine, following: PrintedLine) -> bool:
    """Return whether `following` is directly below `line`, in the same font size and weight."""
    is_alike = abs(following.size / line.size - 1) < 0.06 and following.is_bold == line.is_bold
    return is_alike and following.page == line.page and 0 < following.top - line.top < 2.1 * line.height


def _find_blocks(lines: Sequence[PrintedLine]) -> list[range]:
    """Return, for each of `lines`, the index range of its block of continued lines."""
    starts = [
        position
        for position in range(len(lines))
        if not position or not is_continued(lines[position - 1], lines[position])
    ]
    runs = map(range, starts, [*starts[1:], len(lines)], strict=False)
    return [run for run in runs for _ in run]
