"""Selects a PDF's publisher from its imprint, its letterhead, and the issuing body of its group."""

import re
from collections.abc import Iterator, Sequence

from archivesift.deposit.records import word_lists
from archivesift.deposit.records.extraction_input import ExtractionInput, FieldCandidate
from archivesift.deposit.records.letters import RECIPIENT_LABEL
from archivesift.deposit.records.lines import PrintedLine
from archivesift.deposit.records.organizations import (
    ADDRESS,
    PUBLISHED_BY_CONFIDENCE,
    TOP_LEVEL_WORDS,
    is_proper_name,
    iter_imprint_publishers,
    parse_organization_name,
    strip_name_affixes,
)
from archivesift.deposit.records.word_lists import compute_acronym, normalize_text, tokenize_text

MIN_RIVAL_CONFIDENCE = 0.5
"""A printed organization with this confidence outranks a group's issuing body that the PDF does not name."""
SITE_ORGANIZATION_CONFIDENCE = 0.7

_DOCUMENT_TYPES = word_lists.GENRES - word_lists.to_word_set("policy budget audit survey standards")


def find_publisher(
    document: ExtractionInput, title: Sequence[PrintedLine], *, has_authors: bool
) -> FieldCandidate | None:
    """Return the issuing body of the PDF's group, unless its pages name another publisher."""
    imprints = list(iter_imprint_publishers(document.all_lines))
    candidates = [*imprints, *_iter_first_page_organizations(document, title, has_authors)]
    printed = max(candidates, key=lambda candidate: candidate.confidence, default=None)
    if document.issuer and not (printed and _is_rival(printed, document.issuer.value, document, imprints)):
        return document.issuer
    if printed:
        printed = printed._replace(value=strip_name_affixes(_add_parent_organization(printed.value, document)))
    common = _find_site_organization(document)
    if (
        common
        and printed
        and f" {normalize_text(common.value)} " in f" {normalize_text(printed.value)} "
        and ", " in printed.value
    ):
        return printed
    return common if common and not (printed and _is_rival(printed, common.value, document, imprints)) else printed


def _is_rival(
    printed: FieldCandidate, issuer: str, document: ExtractionInput, imprints: Sequence[FieldCandidate]
) -> bool:
    """Return whether the organization `printed` is the publisher of `document` rather than `issuer`."""
    words, issuer_words = set(tokenize_text(printed.value)), set(tokenize_text(issuer))
    is_variant = words <= issuer_words or issuer_words <= words or compute_acronym(issuer) in words
    if is_variant or printed.confidence < MIN_RIVAL_CONFIDENCE:
        return False
    if printed.confidence >= PUBLISHED_BY_CONFIDENCE or not document.is_printed(issuer):
        return True
    if printed in imprints:
        return not document.is_in_letterhead(issuer)
    return printed.confidence > MIN_RIVAL_CONFIDENCE and not TOP_LEVEL_WORDS.isdisjoint(issuer_words)


def _find_site_organization(document: ExtractionInput) -> FieldCandidate | None:
    """Return the first of `document.site_organizations` in its letterhead, or else anywhere on its pages."""
    printed = [name for name in document.site_organizations if document.is_printed(name)]
    if not printed:
        return None
    name = next(filter(document.is_in_letterhead, printed), printed[0])
    start = " ".join(tokenize_text(name)[:2])
    line = next((line for line in document.lines if start in normalize_text(line.text)), document.lines[0])
    confidence = SITE_ORGANIZATION_CONFIDENCE if document.is_in_letterhead(name) else 0.4
    return FieldCandidate(_add_parent_organization(name, document), line.origin, confidence)


def _add_parent_organization(name: str, document: ExtractionInput) -> str:
    """Extend `name` to the form "Department of Economics, Valley University", if the first page has that form."""
    pattern = re.compile(rf"(?i:{re.escape(name)}), ([^,;.]+)")
    for line in document.first_page_lines:
        match = pattern.search(line.text)
        if match and is_proper_name(match[1]) and not word_lists.ORGANIZATION_WORDS.isdisjoint(tokenize_text(match[1])):
            return match[0]
    return name


def _iter_first_page_organizations(
    document: ExtractionInput, title: Sequence[PrintedLine], has_authors: bool
) -> Iterator[FieldCandidate]:
    page = document.first_page_lines
    is_cover = len(page) < 20
    for index, line in enumerate(page[: None if is_cover else 8]):
        if RECIPIENT_LABEL.match(line.text):
            return
        if line in title or not (name := _parse_letterhead_name(page, index, has_authors)):
            continue
        words = set(tokenize_text(name))
        is_above = bool(title) and (line.page, line.number) < (title[0].page, title[0].number)
        # Below an author's name, an organization is more often an affiliation than the publisher.
        confidence = 0.65 if is_above else (0.3 if is_cover else 0.15) if has_authors else 0.5
        confidence -= 0.03 * bool(words & TOP_LEVEL_WORDS) + 0.2 * bool(words & _DOCUMENT_TYPES)
        yield FieldCandidate(name, line.origin, confidence)


def _parse_letterhead_name(page: Sequence[PrintedLine], index: int, has_authors: bool) -> str | None:
    """Return the organization at line `index`. A first line above an address needs no word such as "Office"."""
    if name := parse_organization_name(page[index : index + 3]):
        return name
    is_above_address = not index and not has_authors and len(page) > 1 and ADDRESS.match(page[1].text)
    return page[0].text.strip(" ,") if is_above_address and is_proper_name(page[0].text) else None
