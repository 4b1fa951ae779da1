"""Removes pywb's fuzzy matches: captures of the requested host and path with a different query."""

import re
from collections.abc import Sequence
from functools import partial
from urllib.parse import unquote_plus

import polars as pl

from archivesift.memento.memento_list import MAX_INLINE_MEMENTOS, MEMENTOS_PER_FRAME, MementoList
from archivesift.memento.timemaps import Memento
from archivesift.memento.uris import get_uri_key

_ORIGINAL_URI = re.compile(r"/[0-9]{14}(?:[a-z]{2}_)?/(.+)")
# Wayback and pywb omit these from their index keys, so such captures are exact matches.
_SESSION_PARAMETER = re.compile(r"(?:jsessionid|phpsessid|sid)=[0-9a-z]{32}|(?:aspsessionid[a-z]{8}|cfid|cftoken)=.*")
_MAX_DECODING_PASSES = 3


def drop_fuzzy_matches(mementos: Sequence[Memento], uri_r: str) -> Sequence[Memento]:
    """Return `mementos` without the fuzzy matches of `uri_r`. A URI-M that embeds no original URI is kept."""
    if isinstance(mementos, MementoList) and len(mementos) > MAX_INLINE_MEMENTOS:
        if "?" not in uri_r and not mementos.has_substring("?"):  # Much faster than extracting each original URI.
            return mementos
        original_uris = _list_original_uris(mementos)
    else:
        original_uris = {_get_original_uri(memento) for memento in mementos}
    if not (fuzzy_uris := set(filter(partial(_is_fuzzy_match, uri_r), original_uris))):
        return mementos
    return [memento for memento in mementos if _get_original_uri(memento) not in fuzzy_uris]


def _get_original_uri(memento: Memento) -> str:
    return match[1] if (match := _ORIGINAL_URI.search(memento.uri_m)) else ""


def _list_original_uris(mementos: MementoList) -> set[str]:
    original_uri = pl.col("uri_m").str.extract(_ORIGINAL_URI.pattern).drop_nulls().unique()
    starts = range(0, len(mementos), MEMENTOS_PER_FRAME)
    frames = (mementos.to_frame(start, min(start + MEMENTOS_PER_FRAME, len(mementos))) for start in starts)
    return {uri for frame in frames for uri in frame.select(original_uri).to_series()}


def _is_fuzzy_match(uri_r: str, original_uri: str) -> bool:
    if original_uri == uri_r:
        return False
    (location, parameters), (other_location, other_parameters) = _canonicalize(uri_r), _canonicalize(original_uri)
    return location == other_location and parameters != other_parameters


def _canonicalize(uri: str) -> tuple[str, set[str]]:
    """Return the host and path of `uri`, and its query parameters, ignoring case, escapes and session ids."""
    location, _, query = (get_uri_key(uri) or "").partition("?")
    for _ in range(_MAX_DECODING_PASSES):
        location, query = unquote_plus(location), unquote_plus(query)
    parameters = {pair.rstrip("=") for pair in query.lower().split("&") if not _SESSION_PARAMETER.fullmatch(pair)}
    return location.lower().rstrip("/"), parameters - {""}
