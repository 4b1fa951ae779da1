"""TimeMaps (RFC 7089, section 5) in any syntax, read in one pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import NamedTuple
from urllib.parse import urljoin

import webencodings

from archivesift.files.escapes import PERCENT
from archivesift.files.text import MAX_LINE_CHARACTERS, LongLineError
from archivesift.memento.datetimes import resolve_memento_datetime
from archivesift.memento.timemap_readers import CAPTURE, FUZZY_MATCH, TRUNCATED, Link, TimeMapError, detect_syntax
from archivesift.memento.uris import get_uri_key

MAX_PAGES = 100_000
MAX_DAMAGED_LINKS = 1000

_PREFIX_CHARACTERS = 2**14
_CLOCK_SKEW = timedelta(days=1)


class Memento(NamedTuple):
    """Sorts by datetime, which is aware UTC."""

    datetime: datetime
    uri_m: str


@dataclass(frozen=True)
class TimeMap:
    uri_r: str | None
    mementos: list[Memento]
    """Distinct, in input order."""
    pages: list[str]
    """The URLs of further pages, or the entries of an index TimeMap."""
    damaged_link_count: int
    """If it is not 0, mementos may be missing."""


def parse_timemap(body: bytes, *, charset: str | None = None, base: str = "", timegate: str = "") -> TimeMap:
    """Parse `body`, or raise `TimeMapError`. A TimeMap with no mementos and no pages is a miss.

    `charset` is the label in its Content-Type. As in dumps, an invalid byte becomes a percent escape.
    """
    chunks = (body[start : start + 2**18] for start in range(0, len(body), 2**18))
    text, _ = webencodings.iter_decode(chunks, webencodings.lookup(charset or "") or "utf-8", errors=PERCENT)
    reader = TimeMapReader(text, base=base, timegate=timegate)
    mementos = list(reader)
    return TimeMap(reader.uri_r, mementos, reader.pages, reader.damaged_link_count)


class TimeMapReader:
    """Yields each distinct memento once. The attributes are complete after iteration.

    `base` is the TimeMap's URL, for relative links. `timegate` is the prefix of URI-Ms for pywb's rows.
    """

    def __init__(self, chunks: Iterable[str], *, base: str = "", timegate: str = "") -> None:
        self._chunks, self._base, self._timegate = iter(chunks), base, timegate
        self._latest = datetime.now(UTC) + _CLOCK_SKEW
        self._timemaps: dict[str, None] = {}
        self._self_urls = {base}
        self.uri_r: str | None = None
        self.served_from: str | None = None
        """The address of the TimeMap or of its TimeGate, if it gives one."""
        self.damaged_link_count = 0
        self.is_mixed = False
        """Whether it names several resources as the original, as TimeMaps joined into one file do."""

    @property
    def pages(self) -> list[str]:
        self_keys = {_strip_scheme(url) for url in self._self_urls}
        return [url for url in self._timemaps if _strip_scheme(url) not in self_keys]

    def __iter__(self) -> Iterator[Memento]:
        seen: set[int] = set()  # Hashes take a fifth of the memory of the mementos.
        link = TRUNCATED
        for link in self._iter_links():
            memento = self._process_link(link)
            if memento and (fingerprint := hash(memento)) not in seen:
                seen.add(fingerprint)
                yield memento
        is_complete = link is FUZZY_MATCH or (self.uri_r and link is not TRUNCATED)
        if not seen and (self.damaged_link_count or not (is_complete or self._timemaps)):
            raise TimeMapError("it is cut off or damaged before its first memento")

    def _iter_links(self) -> Iterator[Link]:
        prefix = ""
        while len(prefix) < _PREFIX_CHARACTERS and (chunk := next(self._chunks, None)) is not None:
            prefix += chunk
        if not (read := detect_syntax(prefix[:_PREFIX_CHARACTERS])):
            raise TimeMapError(describe_non_timemap(prefix))
        try:
            yield from read(chain([prefix], self._chunks))
        except LongLineError as error:
            raise TimeMapError(t"it has a line of over {MAX_LINE_CHARACTERS:,} characters") from error

    def _process_link(self, link: Link) -> Memento | None:
        relations = link.rel.split()
        if "original" in relations:
            self.uri_r = self.uri_r or link.target
            self.is_mixed |= link.target != self.uri_r and get_uri_key(link.target) != get_uri_key(self.uri_r)
        if link.rel == CAPTURE and self._timegate:
            return self._build_memento(self._timegate + link.target, link.datetime)
        if "memento" in relations and link.target:
            return self._build_memento(self._resolve_url(link.target), link.datetime)
        if not relations or link.rel == CAPTURE or "memento" in relations:
            self._count_damaged_link()
        else:
            self._record_link(self._resolve_url(link.target), relations, link.media_type)
        return None

    def _build_memento(self, uri_m: str, declared_datetime: str) -> Memento | None:
        if captured_at := resolve_memento_datetime(declared_datetime, uri_m, latest=self._latest):
            return Memento(captured_at, uri_m)
        self._count_damaged_link()
        return None

    def _record_link(self, url: str, relations: list[str], media_type: str) -> None:
        if "self" in relations or "timegate" in relations:
            self.served_from = self.served_from or url
        if "self" in relations:
            self._self_urls = {self._base, url}
        elif {"timemap", "next"} & set(relations) and (not media_type or "link-format" in media_type):
            self._timemaps[url] = None
            if len(self._timemaps) > MAX_PAGES:
                raise TimeMapError(t"it lists over {MAX_PAGES:,} other TimeMaps")

    def _count_damaged_link(self) -> None:
        self.damaged_link_count += 1
        if self.damaged_link_count > MAX_DAMAGED_LINKS:
            raise TimeMapError(t"over {MAX_DAMAGED_LINKS:,} of its links cannot be read")

    def _resolve_url(self, target: str) -> str:
        if target.startswith(("http://", "https://")):
            return target
        if target.startswith("//"):
            return f"{'https' if self._base.startswith('https') else 'http'}:{target}"
        # `urljoin` would merge the slashes of the URI-R inside a URI-M, so it gets only the first segment.
        first, slash, remainder = target.partition("/")
        try:
            return target if ":" in first or not self._base else urljoin(self._base, first + slash) + remainder
        except ValueError:
            return target


def describe_non_timemap(prefix: str) -> str:
    """Return a clause that describes the text that starts with `prefix`."""
    if not prefix.strip():
        return "it is empty"
    return "it is an HTML page" if prefix.lstrip().startswith("<") else "it is not a TimeMap"


def _strip_scheme(url: str) -> str:
    return url.partition("//")[2]
