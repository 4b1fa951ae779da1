"""Collects what one PDF, and what a site's web pages, say about who issues them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from archivesift.deposit.records import organizations
from archivesift.deposit.records.extraction_input import LETTERHEAD_CHARACTERS
from archivesift.deposit.records.letters import RECIPIENT_LABEL
from archivesift.deposit.records.lines import COVER_LINE_COUNT, PrintedLine, count_lowercase_words, split_plain_lines
from archivesift.deposit.records.name_parser import parse_names
from archivesift.deposit.records.organizations import is_organization_name, strip_name_affixes
from archivesift.deposit.records.word_lists import (
    COMMON_WORDS,
    GENRES,
    GIVEN_NAMES,
    ROLES,
    normalize_text,
    to_word_set,
    tokenize_text,
)

HEAD_LINE_COUNT = 12
MAX_SCANNED_CHARACTERS = 2500
"""The length of running text that is searched for new names."""

_DOMAIN = re.compile(r"(?:www\.|@|://)((?:[a-z0-9-]{1,40}\.){1,4})[a-z]{2,}")
GENERIC_DOMAIN_LABELS = to_word_set("ac co com creativecommons doi dx edu github gmail gouv gov net org www")
_TITLE_SEPARATOR = re.compile(r"\s[-–—|:·•»]+\s|: ")
_ACADEMIC = re.compile(r"(?i)universi[dt]|college")


@dataclass(frozen=True)
class WorkEvidence:
    """What the first and last pages of one PDF say about its issuer."""

    directory: str
    prominent_names: frozenset[str]
    """The organizations in its letterhead, footer or imprint, or on its cover. Authors' affiliations are excluded."""
    mentioned_names: frozenset[str]
    people: frozenset[str]
    """The normalized names in its first lines, except those of office holders."""
    domain_labels: frozenset[str]
    text: str
    letterhead: str
    """These two are normalized, with a space at each end."""

    @classmethod
    def from_pages(cls, directory: str, pages: Sequence[str]) -> Self:
        page_lines = [lines for number, page in enumerate(pages, 1) if (lines := split_plain_lines(page, number))]
        first_lines = page_lines[0] if page_lines else []
        is_academic = any(_ACADEMIC.search(line.text) for line in first_lines[:HEAD_LINE_COUNT])
        people = {
            index: names
            for index, line in enumerate(first_lines[:HEAD_LINE_COUNT])
            if ROLES.isdisjoint(tokenize_text(line.text))
            and (names := _parse_people(line.text, is_academic=is_academic))
        }
        imprints = organizations.iter_imprint_publishers([line for lines in page_lines for line in lines])
        names = [*(imprint.value for imprint in imprints), *_iter_letterhead_names(first_lines)]
        texts, whole = [text for page in pages if (text := normalize_text(page))] or [""], "\n".join(pages)
        above_byline = normalize_text(" ".join(line.text for line in first_lines[: min(people, default=None)]))
        labels = {label for domain in _DOMAIN.findall(whole) for label in domain.split(".")[:-1]}
        return cls(
            directory=directory,
            prominent_names=frozenset(strip_name_affixes(name) for name in names if not is_person_name(name)),
            mentioned_names=frozenset(organizations.iter_mentioned_organizations(whole[:MAX_SCANNED_CHARACTERS])),
            people=frozenset(name for names in people.values() for name in names),
            domain_labels=frozenset(labels - GENERIC_DOMAIN_LABELS),
            text=f" {' '.join(texts)} ",
            letterhead=f" {above_byline[:LETTERHEAD_CHARACTERS]} {texts[0][-LETTERHEAD_CHARACTERS:]} ",
        )


def weigh_page_names(pages: Iterable[Mapping[str, str | None]]) -> dict[str, float]:
    """Return each name that the rows `pages` of `page_issuers` give to their site, with a weight up to 1."""
    weights: dict[str, dict[str, float]] = defaultdict(dict)
    title_parts, page_count = Counter[str](), 0
    for page in pages:
        page_count += 1
        parts = set(_TITLE_SEPARATOR.split(page["title"] or ""))
        title_parts.update(parts)
        for column, name, weight in _iter_page_names(page, parts):
            weights[strip_name_affixes(name)][column] = weight
    for name, count in title_parts.items():
        if count >= max(2, page_count / 2):
            weights[strip_name_affixes(name)]["title"] = 0.5
    return {name: min(1.0, sum(by_column.values())) for name, by_column in weights.items() if _is_site_name(name)}


def _iter_page_names(page: Mapping[str, str | None], title_parts: set[str]) -> Iterator[tuple[str, str, float]]:
    for column, weight in (("publisher", 0.7), ("site_name", 0.6), ("logo_text", 0.3)):
        for name in _TITLE_SEPARATOR.split(page[column] or ""):
            yield column, re.sub(r"(?i) (?:logo|home(?:page)?)$", "", name), weight
    if page["path"] == "/":
        yield from (("title", re.sub(r"(?i)^welcome to ", "", name), 0.4) for name in title_parts)
    footer = split_plain_lines(f"{page['copyright'] or ''}\n{page['footer'] or ''}", 1)
    yield from (("copyright", imprint.value, 0.6) for imprint in organizations.iter_imprint_publishers(footer))
    yield from (("footer", name, 0.3) for line in footer if (name := organizations.parse_organization_name([line])))


def _is_site_name(name: str) -> bool:
    words = tokenize_text(name)
    is_generic = all(word in COMMON_WORDS or word in GENRES or word in ("index", "welcome", "start") for word in words)
    return 0 < len(words) <= organizations.MAX_NAME_WORDS and not is_generic and not re.search(r"\.\w\w|/", name)


def _iter_letterhead_names(lines: Sequence[PrintedLine]) -> Iterator[str]:
    """Yield the organizations at the start or end of a first page."""
    people = [
        index for index, line in enumerate(lines[:COVER_LINE_COUNT]) if _parse_people(line.text, is_academic=False)
    ]
    is_cover = len(lines) < COVER_LINE_COUNT
    for index, line in enumerate(lines):
        if RECIPIENT_LABEL.match(line.text):
            return
        is_edge = index < HEAD_LINE_COUNT // 2 or index >= len(lines) - 3
        is_affiliation = any(0 <= index - person_index <= 4 for person_index in people)
        if is_affiliation or not (is_cover or is_edge):
            continue
        if (name := organizations.parse_organization_name(lines[index : index + 3], is_lenient=True)) or (
            index + 1 < len(lines) and (name := _parse_two_line_name(line.text, lines[index + 1].text))
        ):
            yield name


def _parse_two_line_name(text: str, following: str) -> str | None:
    """Return the name `text` if `following` is an address, or both lines if only together they name an organization."""
    if organizations.ADDRESS.match(following):
        return (
            text.strip(" ,") if organizations.is_proper_name(text) and GENRES.isdisjoint(tokenize_text(text)) else None
        )
    joined = f"{text} {following}"
    is_name = len(joined) < 50 and is_organization_name(joined, is_lenient=True)
    return joined if is_name and not is_organization_name(following) else None


def _parse_people(text: str, *, is_academic: bool) -> list[str]:
    """Return the normalized names in `text`. Beside a university, a name needs no initial or known given name."""
    if len(text) > 100 or count_lowercase_words(text) > 3:
        return []
    names = (
        name.parts
        for name in parse_names(text)
        if name.has_initial or name.parts[0] in GIVEN_NAMES or (is_academic and name.text == text)
    )
    return [f"{parts[0]} {parts[-1]}" for parts in names if parts[:2] != ["u", "s"]]


def is_person_name(name: str) -> bool:
    is_name = [parsed.text for parsed in parse_names(name)] == [name] and not is_organization_name(
        name, is_lenient=True
    )
    return is_name and (tokenize_text(name)[0] in GIVEN_NAMES or bool(re.search(r"(?<![\w.])[A-Z]\. ", name)))


def is_personal_site(works: Sequence[WorkEvidence], page_names: Mapping[str, float]) -> bool:
    """Return whether the site is named after a person, or one person is in the byline of half its works."""
    [(_, byline_count)] = Counter(name for work in works for name in work.people).most_common(1) or [("", 0)]
    site_name = max(page_names, key=page_names.__getitem__, default="")
    if is_organization_name(site_name, is_lenient=True):
        return False
    is_academic = sum(bool(_ACADEMIC.search(work.letterhead)) for work in works) > len(works) / 4
    is_named_after_person = is_person_name(site_name) or (
        is_academic and bool(_parse_people(site_name, is_academic=True))
    )
    return is_named_after_person or byline_count >= max(3, len(works) / 2)
