"""Converts the text of one link to the URI that an archive would hold, and records each change."""

import html
import re
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote

from archivesift.aggregator.lookup.lookup_service import normalize_uri
from archivesift.files.text import PERCENT
from archivesift.memento.datetimes import parse_timestamp
from archivesift.memento.uris import MAX_URI_CHARACTERS, get_host, load_public_suffixes, unwrap_uri

INVISIBLE_CHARACTERS = "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
COMMON_TLDS = "com|org|net|gov|edu|int|mil|info|io"

_MAX_UNWRAPPINGS = 4
_INVISIBLE = re.compile(f"[{INVISIBLE_CHARACTERS}]")
_LOOKALIKES = str.maketrans("\u2010\u2011\u2212\u02dc\u223c", "---~~")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
# `html.unescape` alone would also replace the parameter in `?a=1&copy=2`.
_ENTITY = re.compile(r"&(?:amp;)*(?:amp|#\d{2,3}|#x[0-9a-f]{2});", re.I)
_TEX_ESCAPE = re.compile(r"\{\\([_%&#~$])\}|\\([_%&#~$])(?:\{\})?")
_SCHEME = re.compile(r"(?:https?|ftp):/", re.I)
_DOI = re.compile(r"(?:doi:?\s*|(?:https?://)?(?:dx\.|www\.)?doi\.org/)*(10\.\d{4,9}(?:/|%2F).+)", re.I)
_MEMENTO = re.compile(
    r"(?:https?://)?(?:(?:web|wayback)\.archive\.org/web/(\d{0,14})\*?(?:[a-z]{2}_)?/"
    r"|[^/?#]+/(?:[\w.-]+/){0,3}(\d{14})(?:[a-z]{2}_)?/(?=https?(?::|%3A)))(.+)",
    re.I,
)
_PROXY_LOGIN = re.compile(
    r"https?://(?:[^/?#]+/login|[^/?#]*proxy[^/?#]*/\w*|go\.openathens\.net/redirector/[^?#]*)"
    r"\?(?:[^#]*?&)??q?url=(https?(?::|%3A).+)",
    re.I,
)
_PROXY_HOST = re.compile(
    r"(https?://)(?:0-)?([\w.-]+?)\.(?:[\w-]*proxy[\w-]*|ezp[\w-]*|[\w-]+\.idm)(?:\.[\w-]+){2,}(?::\d+)?([/?#].*)?",
    re.I,
)
_PROXIED_HOST = re.compile(rf".+\.(?:{COMMON_TLDS}|[a-z]{{2}})", re.I)


class Link(NamedTuple):
    uri_r: str
    fragment: str | None
    cleanings: tuple[str, ...]
    memento_datetime: datetime | None
    """The timestamp of the URI-M that `uri_r` was extracted from."""


def clean_link(text: str, cleanings: tuple[str, ...] = ()) -> Link | None:
    """Return the link that is the whole of `text`, or None. `cleanings` are those already applied to `text`."""
    if len(text) > MAX_URI_CHARACTERS:
        return None
    text, applied, memento_datetime = escape_undecodable(text.strip()), list(cleanings), None
    for _ in range(_MAX_UNWRAPPINGS):
        previous_text = text
        if match := _MEMENTO.fullmatch(text):
            text, memento_datetime = unwrap_uri(match[3]), parse_timestamp(match[1] or match[2] or "")
            applied.append("memento")
        for name, clean in _CLEANERS.items():
            if (cleaned := clean(text)) != text:
                text = cleaned
                applied.append(name)
        if text == previous_text:
            break
    text, _, fragment = unwrap_uri(text).partition("#")
    if not (uri_r := normalize_uri(text)) or not (_SCHEME.match(text) or _is_bare_link(text, uri_r)):
        return None
    return Link(uri_r, fragment or None, tuple(dict.fromkeys(applied)), memento_datetime)


def escape_undecodable(text: str) -> str:
    """Percent-encode the bytes that `surrogateescape` left in `text`."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors=PERCENT)


def _is_bare_link(text: str, uri_r: str) -> bool:
    """Return whether `text`, which has no scheme, is a link and not an abbreviation, file name or email address."""
    host, has_path = get_host(uri_r) or "", "/" in text
    if "." not in host or text.lower().startswith("mailto:") or ("@" in text and not has_path):
        return False
    tld = host.rpartition(".")[2]
    if host.startswith("www.") or tld.isdigit() or tld in ("test", "example") or (has_path and len(tld) == 2):
        return True
    return load_public_suffixes().publicsuffix(host, accept_unknown=False) is not None


def _remove_proxy(text: str) -> str:
    if match := _PROXY_LOGIN.fullmatch(text):
        return unwrap_uri(match[1])
    if match := _PROXY_HOST.fullmatch(text):
        # For HTTPS, EZproxy replaces dots with hyphens, and some versions double the host's own hyphens.
        host = match[2] if "." in match[2] else match[2].replace("-", ".").replace("..", "-")
        if _PROXIED_HOST.fullmatch(host):
            return match[1] + host + (match[3] or "")
    return text


def _normalize_doi(text: str) -> str:
    if not (match := _DOI.fullmatch(text)):
        return text
    return f"https://doi.org/{match[1] if '/' in match[1] else unquote(match[1])}"


_CLEANERS: dict[str, Callable[[str], str]] = {
    "hyphenation": lambda text: text.replace("\xad", ""),
    "invisible_characters": lambda text: _INVISIBLE.sub("", text),
    "typography": lambda text: text if text.isascii() else text.translate(_LOOKALIKES).translate(_LIGATURES),
    "escapes": lambda text: _TEX_ESCAPE.sub(r"\1\2", text) if "\\" in text else text,
    "entities": lambda text: _ENTITY.sub(lambda match: html.unescape(re.sub("(amp;)+", "amp;", match[0])), text),
    "proxy": _remove_proxy,
    "doi": _normalize_doi,
}
