"""The three syntaxes of a TimeMap (link format, JSON and CDXJ), each streamed into plain links.

The link format is parsed here because the packages for Link headers take 12 s for 20,000 links.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import ijson

from archivesift.errors import InputError
from archivesift.files.text import split_lines

MAX_LINK_CHARACTERS = 2**16
MAX_JSON_DEPTH = 16


class TimeMapError(InputError):
    """The text is not a TimeMap, so the archive's holdings are unknown."""


class Link(NamedTuple):
    target: str
    rel: str
    """Relation types in lower case, with spaces between."""
    datetime: str = ""
    media_type: str = ""


DAMAGED = Link("", "")
"""The sentinel for text that cannot be parsed."""

TRUNCATED = Link("", "truncated")
"""The last link of a TimeMap that may be truncated. Such a TimeMap without mementos is not a miss."""

FUZZY_MATCH = Link("", "fuzzy")
"""A row of pywb's TimeMaps with `is_fuzzy`. pywb sends them only if it has no capture of the URI itself."""

CAPTURE = "capture"
"""The relation of a row of pywb's TimeMaps, whose target is `TIMESTAMP/URI-R` and not yet a URI-M."""

# A target ends at the ">" that a ";" follows, because archives leave quotes, commas and even ">" in URIs.
_TARGET = re.compile(r"<([^\n]*?)>\s*(?=;)")
_PARAMETERS = re.compile(r'[^",<]*(?:"[^"\\\n]*(?:\\.[^"\\\n]*)*"[^",<]*)*(?=[,<]|\Z)')
_CANONICAL_MEMENTO = re.compile(r'<([^>\n]*)>; ?rel="memento"; ?datetime="([^"\\\n]*)"\s*,\s*')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"\\]*(?:\\.[^"\\]*)*)"|([^;"]*))')
_SEPARATORS = re.compile(r"[\s,]*")
_NEXT_LINK = re.compile(r"[,\n] ?<")


def read_link_format(chunks: Iterable[str]) -> Iterator[Link]:
    """Parse `chunks` as RFC 6690 links or a Link header. Parsing resumes after a damaged link."""
    text, position = "", 0
    for chunk in chain(chunks, [None]):
        text, position = text[position:] + (chunk or ""), 0
        # Until the last chunk, leave enough text unparsed for a complete link.
        end = len(text) if chunk is None else len(text) - MAX_LINK_CHARACTERS
        while position < end:
            if match := _CANONICAL_MEMENTO.match(text, position, position + MAX_LINK_CHARACTERS):
                yield Link(match[1], "memento", match[2])
                position = match.end()
            else:
                link, position = _parse_next_link(text, position)
                yield from [link] if link else ()
    if text.rstrip().endswith(","):  # The Internet Archive's complete TimeMaps end so too.
        yield TRUNCATED


def _parse_next_link(text: str, position: int) -> tuple[Link | None, int]:
    if (separators := _SEPARATORS.match(text, position)) and separators.end() > position:
        return None, separators.end()
    limit = position + MAX_LINK_CHARACTERS
    next_link = _NEXT_LINK.search(text, position + 1, limit)
    # The target must end before the next link starts, which also bounds a failing search.
    target = _TARGET.match(text, position, next_link.start() + 1 if next_link else limit)
    match = _PARAMETERS.match(text, target.end(), limit) if target else None
    if not target or not match or match.end() == limit:
        return DAMAGED, next_link.end() - 1 if next_link else min(limit, len(text))
    # RFC 8288: of a parameter given twice, the first counts.
    parameters = {name.lower(): quoted or unquoted for name, quoted, unquoted in reversed(_PARAMETER.findall(match[0]))}
    rel, declared_datetime, media_type = (parameters.get(name, "").strip() for name in ("rel", "datetime", "type"))
    return Link(target[1].strip(), rel.lower(), declared_datetime, media_type) if rel else DAMAGED, match.end()


def read_json(chunks: Iterable[str]) -> Iterator[Link]:
    """Read the JSON of LANL's aggregator and of MemGator."""
    keys: list[str] = []
    objects: list[dict[str, str]] = []
    has_list = False
    try:
        for event, value in _iter_json_events(chunks):
            if event == "map_key":
                keys[-1] = value
                has_list |= keys == ["mementos"]
            elif event == "string" and keys:
                if len(keys) == 1 and keys[0] in _JSON_RELATIONS:
                    yield Link(value, _JSON_RELATIONS[keys[0]])
                elif keys[-1] in ("uri", "datetime"):
                    objects[-1][keys[-1]] = value
            elif event == "start_map":
                keys.append("")
                objects.append({})
            elif event == "end_map":
                keys.pop()
                yield from _iter_json_links(keys, objects.pop())
    except ijson.JSONError, ValueError, ArithmeticError:
        yield DAMAGED
    yield from () if has_list else [TRUNCATED]


_JSON_RELATIONS = {"original_uri": "original", "self": "self", "timegate_uri": "timegate"}


def _iter_json_links(keys: list[str], fields: dict[str, str]) -> Iterator[Link]:
    target = fields.get("uri", "")
    if keys == ["mementos", "closest"]:
        yield DAMAGED  # A Memento API response omits most mementos.
    if keys[:1] == ["mementos"] and (target or keys[1:] == ["list"]):
        yield Link(target, "memento", fields.get("datetime", "")) if target else DAMAGED
    elif keys[:1] in (["timemap_index"], ["pages"]) and target:
        yield Link(target, "timemap")


def _iter_json_events(chunks: Iterable[str]) -> Iterator[tuple[str, Any]]:
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, use_float=True, multiple_values=True)
    depth = pending_characters = 0
    for chunk in chain(chunks, [None]):
        try:
            parser.close() if chunk is None else parser.send(chunk.encode(errors="replace"))
        finally:
            for event in events:
                depth += _DEPTH_CHANGES.get(event[0], 0)
                if depth > MAX_JSON_DEPTH:
                    raise TimeMapError(t"its JSON is nested over {MAX_JSON_DEPTH} deep")
                yield event
        pending_characters = 0 if events else pending_characters + len(chunk or "")
        if pending_characters > MAX_LINK_CHARACTERS:
            raise TimeMapError(t"it has a value of over {MAX_LINK_CHARACTERS:,} characters")
        events.clear()


_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def read_cdxj(chunks: Iterable[str]) -> Iterator[Link]:
    """Read MemGator's CDXJ, and the index rows, as CDXJ or JSON Lines, that pywb serves as a TimeMap."""
    for line in filter(str.strip, split_lines(chunks, "The TimeMap")):
        key, brace, remainder = line.partition("{")
        try:
            fields = json.loads(brace + remainder)
        except ValueError, RecursionError:
            fields = {}
        # JSON can encode a lone surrogate, which cannot be stored or sent.
        texts = {k: v.encode(errors="replace").decode() for k, v in fields.items() if isinstance(v, str)}
        yield from _iter_cdxj_links(key.split(), texts)


def _iter_cdxj_links(key: list[str], fields: dict[str, str]) -> Iterator[Link]:
    timestamp = key[-1] if key else fields.get("timestamp", "")
    if key and key[0].startswith(("!", "@")):
        relations = {"uri": "self"} if key[0][1:] == "id" else _JSON_RELATIONS
        yield from (Link(fields[name], rel) for name, rel in relations.items() if name in fields)
    elif fields.get("is_fuzzy") == "1":
        yield FUZZY_MATCH
    elif "uri" in fields:
        yield Link(fields["uri"], "memento", fields.get("datetime", timestamp))
    elif "url" in fields:
        yield Link(f"{timestamp}/{fields['url']}", CAPTURE, timestamp)
    else:
        yield DAMAGED


LinkReader = Callable[[Iterable[str]], Iterator[Link]]

LINK_READERS: dict[re.Pattern[str], LinkReader] = {
    re.compile(r"[\s,]*<[^\n]{0,8192}?>\s*;\s*\w+\s*="): read_link_format,
    re.compile(r'\s*(?:[!@]\w+ [\[{]|(?:\S+ )?\d{14,17} \{|\{"urlkey")'): read_cdxj,
    re.compile(r'\s*\{(?s:.*?)"(?:mementos"\s*:\s*[{\[]|timemap_index"|timegate_uri")'): read_json,
}
"""Each syntax's reader, by the pattern that matches its start."""


def detect_syntax(prefix: str) -> LinkReader | None:
    return next((reader for pattern, reader in LINK_READERS.items() if pattern.match(prefix)), None)
