"""Replays the start of a capture, and follows its archived redirects inside the archive."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urljoin

from archivesift.memento.client.archive_client import RateLimitedClient
from archivesift.memento.client.failures import ArchiveRequestError, FailureReason
from archivesift.memento.client.fetch import escape_link_target
from archivesift.memento.client.http_request import MAX_REDIRECTS, ArchiveResponse, resolve_url
from archivesift.memento.datetimes import resolve_memento_datetime
from archivesift.memento.timemaps import Memento

MAX_REPLAY_BYTES = 512 * 1024

_URI_M = re.compile(r"(?P<prefix>https?://.+?/)(?P<timestamp>[0-9]{14})(?:[a-z]{2}_)?/(?P<uri_r>.+)", re.I)


@dataclass(frozen=True)
class ReplayedCapture:
    """One capture, whose `response.body` has at most `MAX_REPLAY_BYTES`."""

    memento: Memento
    uri_r: str
    response: ArchiveResponse


class CaptureReplayer:
    """Replays captures that `archive_id` listed. A failure of the archive raises `ArchiveRequestError`."""

    def __init__(self, client: RateLimitedClient, archive_id: str) -> None:
        self._client, self._archive_id = client, archive_id
        self.request_count = 0

    async def replay_memento(self, memento: Memento, uri_r: str) -> ReplayedCapture:
        """Replay `memento` unmodified (`id_`), or rewritten if the archive has no such mode."""
        match = _URI_M.fullmatch(memento.uri_m)
        locations = [_format_uri_m(match, match["uri_r"], mode="id_")] if match else []
        for location in dict.fromkeys([*locations, memento.uri_m]):
            if capture := await self._fetch_capture(location, uri_r):
                is_same = capture.memento.datetime == memento.datetime
                return ReplayedCapture(memento, uri_r, capture.response) if is_same else capture
        raise ArchiveRequestError(FailureReason.REFUSED_URI)

    async def replay_related(self, capture: ReplayedCapture, uri_r: str) -> ReplayedCapture | None:
        """Replay the capture of `uri_r` closest to `capture` in the same archive. Return None if there is none."""
        if not (match := _URI_M.fullmatch(capture.memento.uri_m)):
            return None
        return await self._fetch_capture(_format_uri_m(match, uri_r, mode="id_"), uri_r)

    async def _fetch_capture(self, location: str, uri_r: str) -> ReplayedCapture | None:
        """Follow the archive's own redirects from `location`, but no archived one. Return None for a 404."""
        for _ in range(MAX_REDIRECTS + 1):
            self.request_count += 1
            response = await self._client.fetch_memento_start(
                location, source_archive_id=self._archive_id, max_body_bytes=MAX_REPLAY_BYTES
            )
            if response.is_memento:
                return _build_capture(response, uri_r)
            if response.status == 404:
                return None
            if not response.is_redirect:  # Without Memento-Datetime it is the archive's page, such as a bot check.
                raise ArchiveRequestError(FailureReason.ERROR_STATUS)
            location = resolve_url(response.headers["Location"], response.url)
        raise ArchiveRequestError(FailureReason.REDIRECT_LOOP)


def resolve_redirect_target(capture: ReplayedCapture, reference: str) -> str | None:
    """Return the URI-R to which `capture` redirects by `reference`, which the archive may have rewritten."""
    response_url = capture.response.url
    match = _URI_M.fullmatch(resolve_url(reference, response_url))
    is_rewritten = reference.startswith(("/", "http://", "https://")) and match and "://" in match["uri_r"][:8]
    try:
        return escape_link_target(match["uri_r"] if match and is_rewritten else urljoin(capture.uri_r, reference))
    except ValueError:
        return None


def _format_uri_m(match: re.Match[str], uri_r: str, *, mode: str, timestamp: str = "") -> str:
    return f"{match['prefix']}{timestamp or match['timestamp']}{mode}/{uri_r}"


def _build_capture(response: ArchiveResponse, uri_r: str) -> ReplayedCapture:
    uri_m = str(response.url)
    captured_at = resolve_memento_datetime(response.headers["Memento-Datetime"], uri_m, latest=datetime.now(UTC))
    if captured_at is None:
        raise ArchiveRequestError(FailureReason.ERROR_STATUS)
    if match := _URI_M.fullmatch(uri_m):  # pywb serves the closest capture under the requested timestamp.
        uri_m = _format_uri_m(match, match["uri_r"], mode="", timestamp=f"{captured_at:%Y%m%d%H%M%S}")
    return ReplayedCapture(Memento(captured_at, uri_m), uri_r, response)
