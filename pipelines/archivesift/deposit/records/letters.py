"""Recognizes letters, circulars and memoranda, and finds a title that a label or a letter's form marks."""

import re
from collections.abc import Sequence
from itertools import pairwise

from archivesift.deposit.records.line_features import is_continued
from archivesift.deposit.records.lines import COVER_LINE_COUNT, PrintedLine, count_lowercase_words
from archivesift.deposit.records.word_lists import HEADINGS, STOP_WORDS, tokenize_text

HEAD_LINE_COUNT = 45
MAX_SUBJECT_LINES = 5

_SUBJECT_WORDS = "subject|subj?|re|betreff|betr|betrifft|betreft|onderwerp|asunto|assunto|oggetto|ärende|emne|concerne"
SUBJECT_LABEL = re.compile(
    rf"(?i)^(?:(?:{_SUBJECT_WORDS})\.?\s*:|objet\s*:|(?-i:Objet|OBJET|SUBJECT)\s(?=(?-i:[A-Z]))|subject\t)\s*"
)
TITLE_LABEL = re.compile(r"(?i)^(?:(?:project|document|report) )?(?:title|titre|titel|título)\s*:\s*")
RECIPIENT_LABEL = re.compile(r"(?i)to\s?:|(?:prepared|submitted|presented) (?:for|to)|memorandum|dear |à$")
"""The organizations after such a line are recipients, not issuers."""
_SALUTATION = re.compile(
    r"(?i:dear) [A-Z].{0,50}|(?i:(?:madame|monsieur)(?:,? .{0,40})?,|sehr geehrte.{0,50}|to whom it may concern.?)"
)
_HEADER = re.compile(
    r"(?i)(?:to|from|cc|date|(?:our |your )?r[eé]f(?:erence)?|de|à|an|von|para)\.?\s*:"
    r"|memo(?:randum)?\b|circula(?:r|ire)\b|(?:madame|monsieur|affaire suivie)\b|[\w -]{3,25}, (?:le|den|a) \d"
)
_REFERENCE_HEADER = re.compile(
    r"(?i)(?:to|from|date|(?:our |your )?r[eé]f(?:erence)?|\w+(?=\sno\b))\.?(?:\sno\.?)?\s*:"
)
_REFERENCE_LIST = re.compile(r"Réf(?:érences?|s)?\.?[ :;–-]+[A-Z][a-zé]{2}")
_BIBLIOGRAPHIC_FIELD = re.compile(r"(?i)(?:\w+ )?(?:date|version|status|authors?|editors?|publisher|year)\s*:\s*\w")
_FIELD = re.compile(r"[^\W\d][\w .]{0,20}?\s?:|(?:R[eé]f|P\.? ?J)\b|[-–•] |[-_]{5}")


def is_letter(lines: Sequence[PrintedLine]) -> bool:
    """Return whether the first page of `lines` has a salutation, or a subject line among a letter's headers."""
    head = _get_head_lines(lines)
    return any(_SALUTATION.fullmatch(line.text) for line in head) or _find_subject_label(head) is not None


def find_subject(lines: Sequence[PrintedLine]) -> range | None:
    """Return the indices of a letter's subject: a labelled line, or the heading after its salutation or headers."""
    head = _get_head_lines(lines)
    if (start := _find_subject_label(head)) is not None:
        start = next((index for index, line in enumerate(head) if TITLE_LABEL.match(line.text)), start)
        is_label_alone = not TITLE_LABEL.sub("", SUBJECT_LABEL.sub("", head[start].text))
        return (
            _extend_subject(lines, start + 1) if is_label_alone and head[start + 1 :] else _extend_subject(lines, start)
        )
    salutation = next((index for index, line in enumerate(head) if _SALUTATION.fullmatch(line.text)), len(head))
    start = next((index for index in range(salutation + 1, len(head)) if not head[index].is_in_margin), None)
    if start is None:
        start = _find_heading_after_headers(head)
    return _extend_subject(lines, start) if start is not None and _is_heading(head[start]) else None


def find_title_field(lines: Sequence[PrintedLine]) -> range | None:
    """Return the indices of the value of "Title:" in a block of fields such as "Date:" and "Version:"."""
    head = _get_head_lines(lines)[:COVER_LINE_COUNT]
    start = next((index for index, line in enumerate(head) if TITLE_LABEL.match(line.text)), None)
    if start is None or not any(_BIBLIOGRAPHIC_FIELD.match(line.text) for line in head[max(0, start - 4) : start + 5]):
        return None
    if not (value := TITLE_LABEL.sub("", head[start].text)) and head[start + 1 :]:
        start += 1
        value = head[start].text
    is_filled = len(re.findall(r"[^\W\d_]{2,}", value)) > 1 and "__" not in value and not re.search(r":(?:\t|$)", value)
    return _extend_subject(lines, start) if is_filled else None


def _find_heading_after_headers(head: Sequence[PrintedLine]) -> int | None:
    """Return the index of the first heading after headers such as "Ref:" and "Date:", if body text follows it."""
    body = next((index for index, line in enumerate(head) if count_lowercase_words(line.text) > 5), 0)
    headers = [index for index, line in enumerate(head[:body]) if _REFERENCE_HEADER.match(line.text)]
    if len(headers) < 2 or body - headers[-1] > 2 * MAX_SUBJECT_LINES:
        return None
    largest_size = max(line.size for line in head[: headers[-1]])
    start = next((index for index in range(headers[-1] + 1, body) if _is_heading(head[index])), None)
    return None if start is None or largest_size > 1.3 * head[start].size or _FIELD.match(head[start].text) else start


def _is_heading(line: PrintedLine) -> bool:
    is_section = not HEADINGS.isdisjoint(tokenize_text(line.text)[:2]) and len(line.text) < 30
    return (line.is_bold or line.text.isupper()) and len(line.text) > 8 and not is_section


def _get_head_lines(lines: Sequence[PrintedLine]) -> list[PrintedLine]:
    return [line for line in lines[:HEAD_LINE_COUNT] if line.page == lines[0].page]


def _find_subject_label(head: Sequence[PrintedLine]) -> int | None:
    index = next((index for index, line in enumerate(head) if SUBJECT_LABEL.match(line.text)), None)
    if index is None:
        return _find_line_above_references(head)
    has_header = any(_HEADER.match(line.text) or _SALUTATION.fullmatch(line.text) for line in head[: index + 5])
    return index if has_header and sum(len(line.text) > 80 for line in head[:index]) < 5 else None


def _find_line_above_references(head: Sequence[PrintedLine]) -> int | None:
    """Return the index of a French letter's subject, which precedes its references. OCR may omit its label."""
    for index, (line, following) in enumerate(pairwise(head)):
        if _REFERENCE_LIST.match(following.text) and not _FIELD.match(line.text) and len(line.text.split()) > 2:
            return index if sum(bool(_HEADER.match(above.text)) for above in head[:index]) > 1 else None
    return None


def _extend_subject(lines: Sequence[PrintedLine], start: int) -> range:
    stop = start + 1
    while stop < min(len(lines), start + MAX_SUBJECT_LINES) and _is_wrapped(lines[start], *lines[stop - 1 : stop + 1]):
        stop += 1
    return range(start, stop)


def _is_wrapped(first: PrintedLine, line: PrintedLine, following: PrintedLine) -> bool:
    """Return whether `following` continues the subject that starts at `first` and has reached `line`."""
    if _FIELD.match(following.text) or _SALUTATION.fullmatch(following.text) or following.page != line.page:
        return False
    is_uppercase = line.text.isupper() and not re.search(r"[a-z]{3}", following.text)
    is_unfinished = following.text[0].islower() or line.text.rpartition(" ")[2].lower() in STOP_WORDS
    if not line.font:
        return is_uppercase or is_unfinished
    is_indented = following.left > first.left + 0.02 and following.top - line.top < 1.7 * line.height
    is_same_case = line.text.isupper() == following.text.isupper()
    is_bold_block = line.is_bold and is_same_case and ": " not in following.text
    return is_continued(line, following) and (is_uppercase or is_unfinished or is_indented or is_bold_block)
