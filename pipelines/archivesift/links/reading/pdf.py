"""Finds the links in the text and the annotations of a PDF's pages, which the caller has extracted."""

import re
from collections.abc import Iterator, Sequence

from archivesift.links.reading.citations import Citation, clean_target, to_citations
from archivesift.links.reading.finder import find_cell_links, find_links

MAX_COMPARED_ANNOTATIONS = 200
"""On a page with more, a link in the text is matched only to an equal annotation."""


def read_pdf_pages(pages: Sequence[tuple[str, Sequence[str]]]) -> Iterator[Citation]:
    """Yield the distinct citations of each of `pages`, a pair of its text and its annotations' targets."""
    words = {word for text, _ in pages for word in re.findall(r"[a-z]+(?:-[a-z]+)?", text.lower())}
    for number, (page_text, targets) in enumerate(pages, start=1):
        text, location = _mark_soft_hyphens(page_text, words), f"page {number}"
        # Programs that detect links often include the final punctuation in the annotation.
        annotations = {
            _get_key(match.link.uri_r): Citation(match.link, target, location)
            for target in targets
            if clean_target(target)
            for match in find_cell_links(target.strip().replace(" ", "%20"))
        }
        citations: dict[str, Citation] = {}
        for citation in to_citations(text, list(find_links(text, is_wrapped=True)), location):
            key = _get_key(citation.link.uri_r)
            if key not in annotations and len(annotations) <= MAX_COMPARED_ANNOTATIONS:
                key = next((other for other in annotations if other.startswith(key)), key)
            citations.setdefault(key, annotations.get(key, citation)._replace(date=citation.date))
        yield from (citations | {key: item for key, item in annotations.items() if key not in citations}).values()


def _mark_soft_hyphens(text: str, words: set[str]) -> str:
    """Replace a hyphen at a line's end with a soft one, if `words` has the joined word but not the hyphenated one."""

    def replace_hyphen(match: re.Match[str]) -> str:
        left, right = match[1].lower(), match[2]
        is_soft = left + right in words and f"{left}-{right}" not in words
        return f"{match[1]}\xad{right}" if is_soft else match[0]

    return re.sub(r"(?<![A-Za-z])([A-Za-z]{2,}+)-\n([a-z]{2,})", replace_hyphen, text)


def _get_key(uri_r: str) -> str:
    """Return `uri_r` without the parts that typesetting changes: the scheme, `www.`, hyphens and a final slash."""
    return re.sub(r"^\w+://(?:www\.)?|-|/$", "", uri_r)
