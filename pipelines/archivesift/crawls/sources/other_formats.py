"""Detects the formats that are listed but not extracted: Word, PowerPoint, Excel, OpenDocument and EPUB."""

import re
from collections.abc import Iterable

_ZIP = b"PK\x03\x04"
_LEGACY_OFFICE = (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", b"{\\rtf")

_MEMBERS = {"word": b"word/", "powerpoint": b"ppt/", "excel": b"xl/", "office": b"[Content_Types].xml"}
_MEDIA_TYPES = {"opendocument": b"application/vnd.oasis.opendocument.", "epub": b"application/epub+zip"}
_HINTS = {
    "word": re.compile(r"ms-?word|wordprocessingml|/rtf\b|\.(do[ct][xm]?|rtf)\b(?![./])"),
    "powerpoint": re.compile(r"powerpoint|presentationml|\.(pp[st]|pot)[xm]?\b(?![./])"),
    "excel": re.compile(r"ms-?excel|spreadsheetml|\.xl[st][xmb]?\b(?![./])"),
    "opendocument": re.compile(r"opendocument|\.o[dt][tspg]\b(?![./])"),
    "epub": re.compile(r"epub\+zip|\.epub\b(?![./])"),
}


def has_document_magic(prefix: bytes) -> bool:
    return prefix.startswith((_ZIP, *_LEGACY_OFFICE))


def detect_format(prefix: bytes, hints: str) -> str | None:
    """Detect a format from the bytes `prefix` and, if ambiguous, the file name or media type in `hints`."""
    if not has_document_magic(prefix):
        return None
    declared = (name for name, media_type in _MEDIA_TYPES.items() if prefix.startswith(b"mimetype" + media_type, 30))
    hinted = (name for name, hint in _HINTS.items() if hint.search(hints.lower()))
    is_office = prefix.startswith(_MEMBERS["office"], 30)
    by_members = (name for name, member in _MEMBERS.items() if is_office and member in prefix)
    return next(declared, None) or next(hinted, None) or next(by_members, None)


def detect_zip_format(prefix: bytes, members: Iterable[str]) -> str | None:
    """Return the document format of a zip file from the names of its `members`, or None."""
    top_level_names = {"".join(name.partition("/")[:2]).encode(errors="replace") for name in members}
    if _MEMBERS["office"] in top_level_names:
        return next(name for name, member in _MEMBERS.items() if member in top_level_names)
    if {b"mimetype", b"META-INF/"} <= top_level_names:
        return detect_format(prefix, "") or ("opendocument" if b"content.xml" in top_level_names else "epub")
    return None
