"""Reading saved responses to TimeMap requests, with or without their HTTP headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from urllib.parse import unquote

from archivesift.errors import InputError
from archivesift.files.containers import Member, UnpackingError
from archivesift.files.text import decode_head, read_text
from archivesift.memento.datetimes import parse_datetime
from archivesift.memento.timemap_readers import TimeMapError, read_link_format
from archivesift.memento.timemaps import TimeMapReader
from archivesift.memento.uris import is_valid_uri, unwrap_uri
from archivesift.messages import SetOption
from archivesift.routing.loading.writer import INVALID_URI, Dump, DumpSettings, get_file_name

STATUS_LINE = re.compile(r"\s*(?:(?:#|GET ).*\n\s*){0,5}HTTP/\d(?:\.\d)? \d{3}")

_REQUEST = re.compile(r"\s*(?:# ?)?GET \S+?/((?:https?|ftp)(?:://|%3A)\S+)", re.I)
_HEADERS = re.compile(r"\s*(?:(?:#|GET ).*\n\s*){0,5}HTTP/\d(?:\.\d)? (\d{3}).*((?:\n[\w-]+:.*)*)")

MAX_TIMEMAP_BYTES = 3_000_000_000
MAX_TIMEMAP_ARCHIVES = 1000
_SIZE_CHECK_CHUNK_INDEX = 128

_FILE_SUFFIXES = re.compile(r"(\.(json|link|cdxj|txt|http|timemap|tm|gz))+$", re.I)


@dataclass(frozen=True)
class Response:
    body: Iterator[str]
    head_text: str
    """The start of the body."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    requested_uri: str | None = None
    """The URI-R, if the request line was saved too."""

    @property
    def date(self) -> datetime | None:
        timestamp = parse_datetime(self.headers.get("date", ""))
        return timestamp.replace(tzinfo=None) if timestamp else None

    @property
    def is_html(self) -> bool:
        text = self.head_text.strip()
        return bool(text) and ("html" in self.headers.get("content-type", "").lower() or text.startswith("<"))

    @property
    def is_partial(self) -> bool:
        """Whether its `X-Archives-*` headers show that the aggregator skipped an archive, or that one failed."""
        return any(self.headers.get(f"x-archives-{kind}") for kind in ("skipped", "failed"))

    def get_link(self, rel: str) -> str | None:
        """Return the target of `rel` in the Link header, or None."""
        links = read_link_format([self.headers.get("link", "")])
        return next((link.target for link in links if rel in link.rel.split()), None)


def read_response(chunks: Iterator[str]) -> Response:
    """Split any HTTP headers from the body in `chunks`. After redirects, the last headers apply."""
    text = next(chunks, "")
    request, status, headers, position = _REQUEST.match(text), 200, {}, 0
    while block := _HEADERS.match(text, position):
        fields = (line.partition(":") for line in block[2].split("\n"))
        status, headers = int(block[1]), {name.lower(): value.strip() for name, _, value in fields}
        position = block.end()
    head_text = text[position:].lstrip()
    if head_text.strip() == "404 page not found":  # MemGator's miss, saved without its headers.
        status = 404
    return Response(chain([head_text], chunks), head_text, status, headers, request[1] if request else None)


@dataclass
class _Holding:
    memento_count: int
    first_datetime: datetime
    last_datetime: datetime


def read_timemap(member: Member, dump: Dump) -> bool:
    """Read `member` into `dump`, and return whether it declares its URI. An invalid response is rejected."""
    loader = _ResponseLoader(member.source, dump)
    try:
        loader.read(read_response(_read_within_limit(member)))
    except InputError as error:
        reason = f"unknown: {error}".replace(member.source, "the file")
        if isinstance(error, UnpackingError):
            dump.record_damage(member.source, reason)
        dump.record_failure(member.source, reason, uri_r=loader.uri_r, content=decode_head(member))
    return bool(loader.declared_uri)


def _read_within_limit(member: Member) -> Iterator[str]:
    """Yield the text of `member`, or raise `TimeMapError` early if it exceeds `MAX_TIMEMAP_BYTES`.

    The check follows the first 32 MiB, which declare the URI. Small files thus skip its pass of decompression.
    """
    for index, chunk in enumerate(read_text(member, errors="percent")):
        if index == _SIZE_CHECK_CHUNK_INDEX and member.is_larger_than(MAX_TIMEMAP_BYTES):
            raise TimeMapError(t"it is larger than {MAX_TIMEMAP_BYTES:,} bytes")
        yield chunk


class _ResponseLoader:
    def __init__(self, source: str, dump: Dump) -> None:
        self._source, self._dump, self._settings = source, dump, dump.settings
        self.declared_uri: str | None = None

    @property
    def uri_r(self) -> str:
        return unwrap_uri(self.declared_uri or _parse_uri_from_name(self._source) or "")

    def read(self, response: Response) -> None:
        self.declared_uri = response.get_link("original") or response.requested_uri
        holdings, is_poll = self._read_body(response) if response.status == 200 else _read_failure(response)
        if response.is_partial and not holdings:
            raise TimeMapError("the aggregator did not hear from every archive")
        if is_valid_uri(self.uri_r):
            is_poll &= not response.is_partial
            _write_holdings(self.uri_r, holdings, response, self._dump, is_poll=is_poll)
        elif self.uri_r:
            self._dump.reject(self._source, INVALID_URI, self.uri_r)
        elif holdings:
            raise TimeMapError("it does not say which URI it is for")
        else:
            self._dump.reject(
                self._source, "it is a 404 that names no URI: only a list of asked URIs can make it a miss"
            )

    def _read_body(self, response: Response) -> tuple[dict[str, _Holding], bool]:
        """Return the holdings in `response`, and whether they are a complete poll of several archives."""
        timegate = (response.get_link("timegate") or "").removesuffix(self.declared_uri or "")
        # pywb's rows lack URI-Ms. Where the archive is known anyway, any prefix will do.
        timemap = TimeMapReader(response.body, timegate=timegate or ("/" if self._settings.archive_id else ""))
        try:
            holdings = _filter_holdings(_count_holdings(timemap, self._settings), self._settings)
        finally:
            if timemap.damaged_link_count:
                self._dump.record_damage(self._source, "the TimeMap is cut off or damaged")
            self.declared_uri = timemap.uri_r or self.declared_uri
        if timemap.is_mixed:
            raise TimeMapError("it holds the TimeMaps of several URIs: save each in a file of its own")
        if timemap.pages and not holdings:
            raise TimeMapError("it is an index of other TimeMaps")
        is_complete = not (timemap.pages or timemap.damaged_link_count)
        self._dump.counts.incomplete_timemap_count += not is_complete
        server = self._settings.archives.identify_archive(timemap.served_from or "")
        is_from_one_archive = server in self._settings.archives and set(holdings) == {server}
        return holdings, is_complete and not is_from_one_archive


def _read_failure(response: Response) -> tuple[dict[str, _Holding], bool]:
    if response.status != 404:
        raise TimeMapError(t"the answer was HTTP {response.status}")
    if response.is_html:  # pywb's response for an unknown collection, whatever the URI.
        raise TimeMapError("the answer was HTTP 404 with an HTML page")
    return {}, True


def _count_holdings(timemap: TimeMapReader, settings: DumpSettings) -> dict[str | None, _Holding]:
    holdings: dict[str | None, _Holding] = {}
    for timestamp, uri_m in timemap:
        archive_id = settings.archives.identify_archive(uri_m)
        if settings.archive_id and not (archive_id in settings.archives and settings.archive_id in settings.archives):
            archive_id = settings.archive_id
        if holding := holdings.get(archive_id):
            holding.memento_count += 1
            holding.first_datetime = min(holding.first_datetime, timestamp)
            holding.last_datetime = max(holding.last_datetime, timestamp)
        elif len(holdings) < MAX_TIMEMAP_ARCHIVES:
            holdings[archive_id] = _Holding(1, timestamp, timestamp)
        else:
            raise TimeMapError(t"its mementos are on over {MAX_TIMEMAP_ARCHIVES:,} hosts")
    return holdings


def _filter_holdings(holdings: dict[str | None, _Holding], settings: DumpSettings) -> dict[str, _Holding]:
    """Drop `holdings` with no host and, if `settings.archive_id` is set, those of other listed archives."""
    selected = {name: holding for name, holding in holdings.items() if name and settings.archive_id in (name, None)}
    if holdings and not selected:
        raise TimeMapError(
            "its mementos are in another archive than the one given"
            if settings.archive_id
            else t"its mementos have no host: {SetOption('archive')}"
        )
    return selected


def _write_holdings(
    uri_r: str, holdings: dict[str, _Holding], response: Response, dump: Dump, *, is_poll: bool
) -> None:
    """Write the hits in `holdings` and, if `is_poll`, a poll that implies misses in the other archives."""
    settings = dump.settings
    polled_at = response.date if response.date and response.date <= settings.max_datetime else None
    row = {"uri_r": uri_r, "polled_at": polled_at}
    for archive_id, holding in holdings.items():
        dump.append(
            "dump_answers",
            **row,
            archive_id=archive_id,
            is_held=True,
            memento_count=holding.memento_count,
            first_datetime=holding.first_datetime.replace(tzinfo=None),
            last_datetime=holding.last_datetime.replace(tzinfo=None),
        )
    if settings.archive_id is None:
        dump.counts.unlisted_hosts |= {name for name in holdings if name not in settings.archives}
        if is_poll:
            dump.append("dump_polls", **row, is_complete=True)
    elif not holdings:
        dump.append("dump_answers", **row, archive_id=settings.archive_id, is_held=False, memento_count=0)
    dump.counts.accepted_count += 1


def _parse_uri_from_name(source: str) -> str | None:
    """Return the URI that is percent-encoded in the file name of `source`, or None."""
    name = _FILE_SUFFIXES.sub("", get_file_name(source))
    return unquote(name) if re.match(r"https?(%3A|:)%2F%2F", name, re.I) else None
