"""Parses a collecting policy into included and excluded document kinds and subjects.

Kinds are recognized in English only. Every other word is a subject, in any language.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from archivesift.documents.search.policy_parser import Item, parse_items
from archivesift.documents.search.policy_words import Role
from archivesift.errors import InputError

MAX_CHARACTERS = 10_000
EXAMPLE = "Reports about groundwater, but not minutes or forms."


@dataclass(frozen=True)
class Topics:
    kinds: list[str]
    subjects: list[str]


@dataclass(frozen=True)
class CollectingPolicy:
    included: Topics
    excluded: Topics
    exceptions: dict[str, list[str]] = field(default_factory=dict)
    """For an excluded kind, the subjects with which a PDF of that kind is included after all."""

    @property
    def is_empty(self) -> bool:
        return self.included == self.excluded == Topics([], [])

    def list_subjects(self) -> list[str]:
        """Return the distinct words and phrases to count in a text. An exception's words are counted singly."""
        words = [word for subjects in self.exceptions.values() for subject in subjects for word in subject.split()]
        return list(dict.fromkeys(self.included.subjects + self.excluded.subjects + words))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return `from_text(text)`. Raise `InputError` if `text` is too long, or names no subject and no kind."""
        check_text_length(text)
        if (policy := cls.from_text(text)).is_empty:
            raise InputError(t"The description names no subject and no kind of document. Write one such as: {EXAMPLE}")
        return policy

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Return the kinds and subjects that `text` includes and excludes. The result may be empty."""
        items, exceptions = _extract_exceptions(parse_items(text))
        included = _collect_topics(item for item in items if item.is_included)
        # Inclusion takes precedence: "Annual reports, not monthly reports" includes reports and excludes "monthly".
        excluded = _collect_topics((item for item in items if not item.is_included), included)
        exceptions = {kind: subjects for kind, subjects in exceptions.items() if kind not in included.kinds}
        excluded.kinds.extend(kind for kind in exceptions if kind not in excluded.kinds)
        return cls(Topics([], []) if _includes_everything(items) else included, excluded, exceptions)


def check_text_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(t"The text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")


def split_subjects(text: str) -> list[str]:
    """Return the distinct words and phrases of the list `text`, which commas, semicolons or line breaks separate."""
    check_text_length(text)
    subjects = (" ".join(part.split()).strip('"“”.') for part in re.split(r"[,;\n，、；،]", text.lower()))
    return list(dict.fromkeys(subject for subject in subjects if any(map(str.isalnum, subject))))


def _collect_topics(items: Iterable[Item], included: Topics | None = None) -> Topics:
    """Return the distinct topics of `items`. Pass `included` if they are excluded items, to omit its topics."""
    kinds, subjects = list[str](), list[str]()
    for item in items:
        item_kinds = [kind for kind in item.kinds if not (included and kind in included.kinds)]
        # "No blank forms" excludes forms, and not every PDF with the word "blank".
        item_subjects = item.topics if included and item_kinds else item.subjects
        kinds += item_kinds
        subjects += [subject for subject in item_subjects if not (included and subject in included.subjects)]
    return Topics(list(dict.fromkeys(kinds)), list(dict.fromkeys(subjects)))


def _extract_exceptions(items: list[Item]) -> tuple[list[Item], dict[str, list[str]]]:
    """Return the `items` that state no exception, and the subjects of the others by the kind that they apply to."""
    remaining, exceptions = list[Item](), dict[str, list[str]]()
    for item in items:
        kinds = _find_narrowed_kinds(item, items)
        subjects = [" ".join(words) for words in item.conditions or [item.subjects] if words]
        for kind in kinds if subjects else ():
            exceptions[kind] = list(dict.fromkeys([*exceptions.get(kind, ()), *subjects]))
        remaining += [] if kinds else [item]
    return remaining, exceptions


def _find_narrowed_kinds(item: Item, items: list[Item]) -> list[str]:
    """Return the kinds to which `item`, one of `items`, states an exception."""
    if not item.is_included:
        return []
    if item.conditions:  # "Minutes only if they concern zoning". Without another kind, that is the entire scope.
        return item.kinds if any(other.kinds and other.is_included and not other.conditions for other in items) else []
    if item.kinds:  # "No minutes, although Senate minutes are kept", but not "Technical reports. No audits".
        excluded = [other for other in items if not (other.is_included or other.subjects) and other.kinds == item.kinds]
        is_same = any(
            other.name == item.name or (item.is_inverted and other.clause is item.clause) for other in excluded
        )
        return item.kinds if is_same and item.subjects else []
    if not (item.is_inverted or Role.EXCEPTION in item.separators):
        return []
    index = item.clause.items.index(item)  # "No minutes, except those of the Senate" applies to the nearest kind.
    neighbours = [*item.clause.items[:index][::-1], *item.clause.items[index:]]
    return next((other.kinds for other in neighbours if other.kinds and not other.is_included), [])


def _includes_everything(items: list[Item]) -> bool:
    """Return whether the text opens as "everything except forms" does, so that later inclusions narrow nothing."""
    return len(items) > 1 and items[0].is_universal and items[0].is_included and not items[1].is_included
