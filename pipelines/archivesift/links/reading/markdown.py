"""Reads the links of a CommonMark document, outside code and images."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline

from archivesift.links.reading.citations import Citation, Span, clean_target, iter_citations
from archivesift.links.reading.html import read_html

ANNOTATION_PREFIX = " ([archived]("

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\r?\n\w[\w-]* ?[:=].*?\n(?:\1|\.\.\.)[ \t]*\r?$", re.S | re.M)
_Rule = Callable[[StateInline, bool], bool]


class _SpanParser:
    """markdown-it reports no positions within a block, so its inline rules are wrapped to record them."""

    def __init__(self) -> None:
        self.parser = MarkdownIt("commonmark").disable("inline")
        self.environment: dict[str, Any] = {}
        self._content, self._spans = "", list[Span]()
        rules: dict[str, _Rule] = {
            "link": rules_inline.link,
            "autolink": rules_inline.autolink,
            "image": rules_inline.image,
            "backticks": rules_inline.backtick,
            "html_inline": rules_inline.html_inline,
        }
        for name, rule in rules.items():
            self.parser.inline.ruler.at(name, self._wrap_rule(rule))

    def find_spans(self, content: str) -> list[Span]:
        self._content, self._spans = content, []
        self.parser.inline.parse(content, self.parser, self.environment, [])
        return sorted(self._spans, key=lambda span: span.start)

    def _wrap_rule(self, rule: _Rule) -> _Rule:
        def record_span(state: StateInline, is_silent: bool) -> bool:
            start, token_count = state.pos, len(state.tokens)
            is_match = rule(state, is_silent)
            if is_match and not is_silent and state.src is self._content:
                hrefs = (str(token.attrs["href"]) for token in state.tokens[token_count:] if token.type == "link_open")
                self._spans.append(_build_span(state.src, start, state.pos, next(hrefs, None)))
            return is_match

        return record_span


def _build_span(content: str, start: int, end: int, target: str | None) -> Span:
    if content.startswith(ANNOTATION_PREFIX, max(start - 2, 0)):
        return Span(start, end, None)
    if not target and content[start : start + 3].lower() in ("<a ", "<a\n"):
        closing_offset = content.find("</a>", end, end + 2000)
        anchor = next(read_html(content[start:end]), None)
        return Span(
            start, closing_offset + len("</a>") if closing_offset >= 0 else end, anchor.text if anchor else None
        )
    return Span(start, end, target)


def read_markdown(source: str) -> Iterator[Citation]:
    """Yield the citations in `source`. Those in front matter and HTML blocks have no insertion offset."""
    line_offsets = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", source)), len(source)]
    body_offset = match.end() if (match := _FRONT_MATTER.match(source)) else 0
    span_parser, cited_uris = _SpanParser(), set[str]()
    for token in span_parser.parser.parse(source, span_parser.environment):
        line_index = token.map[0] if token.map else 0
        if token.type == "html_block":
            yield from (item._replace(insertion_offset=None) for item in read_html(token.content, line_index + 1))
        elif token.type == "inline":
            for citation in _read_block(source, line_offsets, line_index, token.content, span_parser):
                cited_uris.add(citation.link.uri_r)
                is_in_body = (citation.insertion_offset or 0) > body_offset
                yield citation if is_in_body else citation._replace(insertion_offset=None)
    for reference in span_parser.environment.get("references", {}).values():
        if (link := clean_target(reference["href"])) and link.uri_r not in cited_uris:
            yield Citation(link, reference["href"], f"line {reference['map'][0] + 1}")


def _read_block(
    source: str, line_offsets: list[int], first_line_index: int, content: str, span_parser: _SpanParser
) -> Iterator[Citation]:
    # Each line of `content` is a part of its source line, without list markers, quote markers and indentation.
    content_offsets, shifts = [0], list[int | None]()
    for line_index, line in enumerate(content.split("\n"), start=first_line_index):
        offset = source.rfind(line.strip(), line_offsets[line_index], line_offsets[line_index + 1])
        shifts.append(offset - content_offsets[-1] - (len(line) - len(line.lstrip())) if offset >= 0 else None)
        content_offsets.append(content_offsets[-1] + len(line) + 1)
    for match, citation in iter_citations(content, span_parser.find_spans(content), ""):
        shift = shifts[bisect_right(content_offsets, match.end) - 1]
        is_annotated = content.startswith(ANNOTATION_PREFIX, match.end)
        yield citation._replace(
            location=f"line {first_line_index + bisect_right(content_offsets, match.start)}",
            insertion_offset=None if shift is None or is_annotated else match.end + shift,
        )
