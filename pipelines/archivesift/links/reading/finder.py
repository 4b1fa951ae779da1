"""Finds the links in prose and in a sheet's cell, in time linear in the length of the text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from archivesift.links.reading.cleaning import COMMON_TLDS, INVISIBLE_CHARACTERS, Link, clean_link

MAX_JOINED_LINES = 8

_START = re.compile(
    r"(?:https?|ftp):\s{0,2}//?|(?<![a-z0-9@./-])(?:www\d?\.|(?:doi:? ?)?10\.\d{4,9}/"
    rf"|(?:[a-z0-9-]{{1,63}}\.){{1,5}}(?:(?:{COMMON_TLDS}|eu)(?:\.[a-z]{{2}})?|(?:ac|co)\.[a-z]{{2}})/)"
    r"|(?<=doi:)10\.\d{4,9}/",
    re.I,
)
# A second link can follow a separator without a space. The angle brackets are those of a SICI in a DOI.
_BODY = re.compile(
    r"(?:(?![,;]https?://|\]\(|\)\()[^\s<>\"|`“”«»—…。，、；（）「」\x00-\x1f\x7f]|<\d+:[^\s<>]{1,60}>)*+", re.I
)
_LINE_BREAK = re.compile(r"[ \t]{0,4}\r?\n[ \t]{0,8}")
_EXTENSION = r"\.(?:pdf|[sx]?html?|php|aspx?|jsp|cfm|docx?|xlsx?|pptx?|txt|csv|xml|zip)"
_COMPLETE_END = re.compile(rf"(?:{_EXTENSION}\.?|[,;)\]]\.?|/\.)$", re.I)
_INCOMPLETE_END = re.compile(r"(?:[-_=?&%~#+]|:/{0,2}|\bwww\.|://[\w-]+\.?|doi\.org/|\b10\.(?:\d{4,9}/?)?)$", re.I)
_COMPLETE_HOST = re.compile(rf"://[^/]+\.(?:{COMMON_TLDS})$", re.I)
_URI_SYNTAX = re.compile(rf"[/_=%]|{_EXTENSION}|\w-\w+-\w|[a-z0-9]\.[a-z0-9]{{2}}|^\.\w", re.I)
_NOT_CONTINUATION = re.compile(r"[(\[]|and/or|\d{1,2}/\d{1,2}/\d{2,4}\W*$|\d{1,3}\.(?:\d\.?)?$|doi:", re.I)
_ABBREVIATED_TITLE = re.compile(r"/wiki/.*(?:_(?:Inc|Jr|Sr|Co|Ltd|Corp)|\.[A-Z])\.$")
_FILE_NAME_WITH_SPACES = re.compile(rf"\S+/[^/\s]*[^/\s.,;:](?: [\w().%&/-]+){{1,20}}{_EXTENSION}(?:#\S*)?", re.I)
_PUNCTUATED_QUERY = re.compile(r'\?(?:$|.*(?:\+|["|<>]\w|[*!]$))')
_OPENING_BRACKETS = {")": "(", "]": "[", "}": "{"}
_PUNCTUATION = ".,;:!?'’*\\([{" + INVISIBLE_CHARACTERS


class LinkMatch(NamedTuple):
    start: int
    end: int
    link: Link


def find_links(text: str, *, is_wrapped: bool = False) -> Iterator[LinkMatch]:
    """Yield the links in `text`, in order. If `is_wrapped`, a link can continue on the next line."""
    position = 0
    while start := _START.search(text, position):
        position = _find_body_end(text, start.end())
        for _ in range(MAX_JOINED_LINES if is_wrapped else 0):
            if (end := _find_continuation_end(text, start.start(), position)) is None:
                break
            position = end
        is_emphasized = text[start.start() - 1 : start.start()] == "_"
        candidate = text[start.start() : position]
        trimmed = _trim_punctuation(candidate, _PUNCTUATION + "_" * is_emphasized)
        cleanings = ("line_break",) * ("\n" in trimmed) + ("punctuation",) * (trimmed != candidate)
        if len(trimmed) > len(start[0]) - start[0].endswith("/") and (
            link := clean_link("".join(trimmed.split()), cleanings)
        ):
            yield LinkMatch(start.start(), start.start() + len(trimmed), link)


def find_cell_links(cell: str) -> list[LinkMatch]:
    """Return the links in `cell`, which may also be a bare host, or a URI with spaces in its file name."""
    cell = cell.rstrip()
    matches = list(find_links(cell, is_wrapped=True))
    if len(matches) > 1:
        return [_add_cleaning(match, "split") for match in matches]
    if matches and matches[0][:2] == (0, len(cell)):
        return matches
    if link := _clean_whole_cell(cell, matches[0] if matches else None):
        return [LinkMatch(0, len(cell), link)]
    is_surrounded = any(char.isalnum() for match in matches for char in cell[: match.start] + cell[match.end :])
    return [_add_cleaning(match, "surrounding_text" if is_surrounded else "punctuation") for match in matches]


def _clean_whole_cell(cell: str, match: LinkMatch | None) -> Link | None:
    parts = cell.split()
    if match is None:
        trimmed = _trim_punctuation(cell.lstrip("<([\"'“").rstrip('>"”'), _PUNCTUATION)
        return clean_link(trimmed, ("punctuation",) * (trimmed != cell)) if len(parts) == 1 else None
    if match.start or _COMPLETE_END.search(cell[max(match.end - 8, 0) : match.end]):
        return None
    if len(parts) == 1:  # In a list of URIs, a query can contain characters that end a link in prose.
        return clean_link(cell) if _PUNCTUATED_QUERY.search(cell[:500]) else None
    if len(parts) == 2 and "\n" in cell and re.fullmatch(r"[a-z0-9][\w./-]*\w", parts[1]):
        return clean_link("".join(parts), ("line_break",))
    return clean_link(cell, ("spaces",)) if len(cell) < 500 and _FILE_NAME_WITH_SPACES.fullmatch(cell) else None


def _add_cleaning(match: LinkMatch, name: str) -> LinkMatch:
    return match._replace(link=match.link._replace(cleanings=tuple(dict.fromkeys((name, *match.link.cleanings)))))


def _find_body_end(text: str, position: int) -> int:
    body = _BODY.match(text, position)
    return body.end() if body else position


def _find_continuation_end(text: str, start: int, end: int) -> int | None:
    """Return the end of the next line's first token, if it continues the link `text[start:end]`."""
    if not (line_break := _LINE_BREAK.match(text, end)):
        return None
    tail_end = _find_body_end(text, line_break.end())
    head, tail = text[max(start, end - 80) : end], text[line_break.end() : tail_end]
    if not tail or re.match(r"\d*(?:https?|ftp):", tail, re.I):
        return None
    if _INCOMPLETE_END.search(head):
        return tail_end
    if _COMPLETE_END.search(head) or _NOT_CONTINUATION.match(tail) or "@" in tail:
        return None
    if _START.match(tail):
        return tail_end if re.search(r"/(?:doi|article|abs|pdf)/$", head) else None
    if _COMPLETE_HOST.search(head):
        return tail_end if tail[0] in "/." else None
    is_last_token = tail[-1] in ".)," or text[tail_end : tail_end + 1] in "\r\n>"
    is_path_segment = head[-1] in "/." and is_last_token and re.match(r"[a-z]|\w*\d\w{3}", tail)
    return tail_end if is_path_segment or _URI_SYNTAX.search(tail[:200]) else None


def _trim_punctuation(candidate: str, punctuation: str) -> str:
    """Return `candidate` without trailing `punctuation` and unbalanced closing brackets."""
    counts, end = Counter(candidate if candidate[-1:] in punctuation + ")]}" else ""), len(candidate)
    while end:
        char = candidate[end - 1]
        is_unbalanced = char in _OPENING_BRACKETS and counts[char] > counts[_OPENING_BRACKETS[char]]
        if not (is_unbalanced or char in punctuation or char.isspace()):
            break
        counts[char] -= 1
        end -= 1
    return candidate[: end + 1] if _ABBREVIATED_TITLE.search(candidate[: end + 1][-300:]) else candidate[:end]
