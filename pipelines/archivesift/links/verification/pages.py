"""Extracts from an HTML page the text and markers that the rules examine."""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_to_unicode

MAX_TITLE_CHARACTERS = 300
SHINGLE_WORDS = 3

# Chinese, Japanese and Thai have no spaces, so two of their characters count as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W{_UNSPACED}]+")
_REFRESH_TARGET = re.compile(r"""\s*\d{1,2}\s*[;,]\s*url\s*=\s*['"]?([^'"]+)""", re.I)
_NAVIGATION = "nav, aside, footer, select, [role=navigation], [role=contentinfo], [role=complementary]"


@dataclass(frozen=True)
class Page:
    """All text is in lower case, with single spaces."""

    title: str
    headings: tuple[str, ...]
    """The first `h1` elements, or else the first `h2`."""
    main_text: str
    """The text outside navigation and links."""
    word_count: int
    """The number of words in `main_text`."""
    shingles: frozenset[int]
    """Hashes of the visible text's word sequences, and of the embedded resources' URLs."""
    markup: str
    has_password_field: bool
    """Whether one is outside the navigation."""
    has_embedded_content: bool
    refresh_target: str | None

    def compute_similarity(self, other: Page) -> float:
        """Return the Jaccard similarity of the two pages' `shingles`."""
        return len(self.shingles & other.shingles) / max(len(self.shingles | other.shingles), 1)


def is_html(content_type: str, body: bytes) -> bool:
    if body.startswith(b"%PDF-"):
        return False
    return "html" in content_type.lower() or body[:1024].lstrip().lower().startswith((b"<!doctype html", b"<html"))


def parse_page(content_type: str, body: bytes) -> Page:
    markup = html_to_unicode(content_type, body)[1]
    tree = LexborHTMLParser(markup)
    title = _normalize_text(node.text()) if (node := tree.css_first("title")) else ""
    refreshes = (_REFRESH_TARGET.match(meta.attrs.get("content") or "") for meta in tree.css("head > meta[http-equiv]"))
    refresh_target = next((match[1].strip() for match in refreshes if match), None)
    tree.strip_tags(["head", "script", "style", "template", "svg", "noscript"])
    sources = [node.attrs.get("src") or "" for node in tree.css("img, frame, iframe, embed, video, source")]
    words = _WORD.findall(_extract_text(tree))
    sequences = zip(*(words[offset:] for offset in range(SHINGLE_WORDS)), strict=False)
    headings = [_normalize_text(node.text(separator=" ")) for node in tree.css("h1")[:3] or tree.css("h2")[:1]]
    has_embedded_content = tree.css_first("frame, iframe, embed, object, video, audio") is not None
    _remove_elements(tree, _NAVIGATION)
    has_password_field = tree.css_first("input[type=password i]") is not None
    _remove_elements(tree, "a[href]")
    main_text = _extract_text(tree)
    return Page(
        title=title[:MAX_TITLE_CHARACTERS],
        headings=tuple(heading[:MAX_TITLE_CHARACTERS] for heading in headings),
        main_text=main_text,
        word_count=len(_WORD.findall(main_text)),
        shingles=frozenset(map(hash, [*sequences, *sources])),
        markup=markup.lower(),
        has_password_field=has_password_field,
        has_embedded_content=has_embedded_content,
        refresh_target=refresh_target,
    )


def _remove_elements(tree: LexborHTMLParser, selector: str) -> None:
    for node in reversed(tree.css(selector)):  # Descendants are removed before their ancestors.
        node.decompose()


def _extract_text(tree: LexborHTMLParser) -> str:
    return _normalize_text(tree.body.text(separator=" ")) if tree.body else ""


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().replace("\u2019", "'").split())
