"""Queries an archive's TimeGate for the memento closest to a datetime (RFC 7089, section 4)."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from archivesift.memento.client.failures import ArchiveRequestError, FailureReason
from archivesift.memento.client.fetch import escape_link_target, is_miss
from archivesift.memento.client.http_request import MAX_REDIRECTS, ArchiveRequester, ArchiveResponse, resolve_url
from archivesift.memento.datetimes import resolve_memento_datetime
from archivesift.memento.timemap_readers import read_link_format
from archivesift.memento.timemaps import Memento

_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True)
class TimeGateResult:
    """The closest memento and the others that the Link header names, sorted. A miss has none."""

    mementos: list[Memento] = field(default_factory=list)
    has_neighbours: bool = False
    """Whether they include the first and the last memento, and the previous and next where those exist."""
    is_from_timegate: bool = True
    """False for a 404 without `Vary: accept-datetime`, which a wrong URL returns too."""
    timemap: str | None = None
    failure: ArchiveRequestError | None = None


async def query_timegate(requester: ArchiveRequester, location: str, accept_datetime: datetime) -> TimeGateResult:
    """Follow redirects from `location` until a response names the memento, without downloading it."""
    headers = {"Accept-Datetime": format_datetime(accept_datetime.astimezone(UTC), usegmt=True)}
    for _ in range(MAX_REDIRECTS + 1):
        response = await requester.send_request(location, headers, should_read_body=False)
        if result := _parse_response(response):
            is_frame = response.status == 200 and not response.is_memento
            return await _resolve_frame(requester, result) if is_frame else result
        if not response.is_redirect:
            return _parse_miss(response)
        location = resolve_url(response.headers["Location"], response.url)
    raise ArchiveRequestError(FailureReason.REDIRECT_LOOP)


async def _resolve_frame(requester: ArchiveRequester, frame: TimeGateResult) -> TimeGateResult:
    """Return the memento inside pywb's `frame`, which links to the requested URI even for a fuzzy match."""
    if len(frame.mementos) > 1 or "mp_/" not in frame.mementos[0].uri_m:
        return frame
    try:
        response = await requester.send_request(frame.mementos[0].uri_m, should_read_body=False)
    except ArchiveRequestError as failure:
        if failure.reason is FailureReason.OTHER_HOST:  # Behind a proxy, pywb may link to another host.
            return frame
        raise
    if response.status == 429:
        response.raise_for_status()
    return (_parse_response(response) if response.is_memento else None) or frame


def _parse_miss(response: ArchiveResponse) -> TimeGateResult:
    if response.status == 400:  # The cause may be the datetime, not the URI.
        raise ArchiveRequestError(FailureReason.ERROR_STATUS)
    response.raise_for_status()
    if response.status == 200 or not is_miss(response):
        raise ArchiveRequestError(FailureReason.NOT_A_TIMEGATE)
    return TimeGateResult(is_from_timegate=_is_timegate_response(response))


def _parse_response(response: ArchiveResponse) -> TimeGateResult | None:
    if not (response.is_memento or response.is_redirect or response.status == 200):
        return None
    links = list(read_link_format([response.headers.get("Link", "")]))
    by_relation: dict[str, Memento] = {}
    for link in links:
        relations = link.rel.split()
        if "memento" in relations and (memento := _build_memento(response, link.target, link.datetime)):
            by_relation |= dict.fromkeys(set(relations) - {"memento"} or {"memento"}, memento)
    if not (closest := _find_closest(response, by_relation)):
        return None
    first, last = by_relation.get("first"), by_relation.get("last")
    has_before = first is not None and ("prev" in by_relation or first.datetime == closest.datetime)
    has_after = last is not None and ("next" in by_relation or last.datetime == closest.datetime)
    timemap = next((resolve_url(link.target, response.url) for link in links if link.rel == "timemap"), None)
    return TimeGateResult(sorted({closest, *by_relation.values()}), has_before and has_after, timemap=timemap)


def _find_closest(response: ArchiveResponse, by_relation: dict[str, Memento]) -> Memento | None:
    if response.is_memento:
        target = response.headers.get("Content-Location") or str(response.url)
        memento = _build_memento(response, target, response.headers["Memento-Datetime"])
        return memento and next(
            (other for other in by_relation.values() if other.datetime == memento.datetime), memento
        )
    if not response.is_redirect:  # pywb's frame around a memento.
        return by_relation.get("memento")
    target = escape_link_target(resolve_url(response.headers["Location"], response.url))
    linked = next((memento for memento in by_relation.values() if memento.uri_m == target), None)
    # Any other redirect, such as one to a mirror, may have a timestamp in it that is no memento's.
    return linked or (_build_memento(response, target, "") if _is_timegate_response(response) else None)


def _build_memento(response: ArchiveResponse, target: str, declared_datetime: str) -> Memento | None:
    uri_m = escape_link_target(resolve_url(target, response.url))
    captured_at = resolve_memento_datetime(declared_datetime, uri_m, latest=datetime.now(UTC) + _CLOCK_SKEW)
    is_http = uri_m[:8].lower().startswith(("http://", "https://"))
    return Memento(captured_at.replace(microsecond=0), uri_m) if captured_at and is_http else None


def _is_timegate_response(response: ArchiveResponse) -> bool:
    return "accept-datetime" in response.headers.get("Vary", "").lower()
