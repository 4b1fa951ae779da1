"""Checks the captures of one URI at one archive, by their CDX status or by replaying them."""

import asyncio
from bisect import bisect_left
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

from archivesift.links.verification import rules
from archivesift.links.verification.pages import Page, is_html, parse_page
from archivesift.links.verification.verdicts import Verdict
from archivesift.memento.client.archive_client import RateLimitedClient
from archivesift.memento.client.capture_statuses import CaptureStatus
from archivesift.memento.client.failures import ArchiveRequestError, FailureReason
from archivesift.memento.client.http_request import MAX_REDIRECTS, REDIRECT_STATUSES
from archivesift.memento.client.replay import CaptureReplayer, ReplayedCapture, resolve_redirect_target
from archivesift.memento.timemaps import Memento
from archivesift.memento.uris import get_uri_key, is_valid_uri

MAX_FAILURES = 3
"""After this many failed checks, the archive gets no more replay requests for the URI."""

HomePageCache = MutableMapping[tuple[str, str, str], Page | None]
"""Home pages by archive id, URI-R and the month of the capture that they are compared with."""

_DOCUMENT_TYPES = ("application/pdf", "application/msword", "application/vnd.", "application/zip", "image/")
# For these reasons a home page is unavailable, although the archive works.
_NO_HOME_PAGE_REASONS = (FailureReason.REFUSED_URI, FailureReason.REDIRECT_LOOP, FailureReason.OTHER_HOST)


class CaptureCheck(NamedTuple):
    verdict: Verdict
    memento: Memento
    """The capture at which the redirects end."""


class _Destination(NamedTuple):
    """The end of a capture's redirects. `page` is None unless the capture is HTML."""

    capture: ReplayedCapture
    page: Page | None = None
    rejection: Verdict | None = None


class CaptureVerifier:
    """Each capture of `uri_r` is checked once, however many dates cite it."""

    def __init__(self, client: RateLimitedClient, archive_id: str, uri_r: str, home_pages: HomePageCache) -> None:
        self._client, self._archive_id, self._uri_r, self._home_pages = client, archive_id, uri_r, home_pages
        self._replayer = CaptureReplayer(client, archive_id)
        self._checks: dict[Memento, CaptureCheck] = {}
        self._destinations: dict[Memento, _Destination] = {}
        self._statuses: dict[str, CaptureStatus] | None = None
        self.failure_reasons: list[FailureReason] = []

    @property
    def request_count(self) -> int:
        return self._replayer.request_count + (self._statuses is not None)

    async def load_statuses(self) -> None:
        """Query the archive's CDX API, if it has one. Its rate is low, so call this only after a rejection."""
        endpoint = self._client.endpoints.get(self._archive_id)
        if self._statuses is None and endpoint and endpoint.cdx:
            self._statuses = {}
            with suppress(ArchiveRequestError):  # A replay gives the status too.
                self._statuses = await self._client.fetch_capture_statuses(self._archive_id, self._uri_r)

    def drop_error_captures(self, mementos: Sequence[Memento], indices: Sequence[int]) -> Sequence[int]:
        """Return the `indices` of `mementos` without those that the loaded statuses list as 4xx or 5xx."""
        if not self._statuses:
            return indices
        return [index for index in indices if self._classify_status(mementos[index]) is not Verdict.ERROR_STATUS]

    async def check_capture(self, memento: Memento, mementos: Sequence[Memento]) -> CaptureCheck:
        """Check `memento`, which is one of the archive's sorted `mementos`."""
        if verdict := self._classify_status(memento):
            return CaptureCheck(verdict, memento)
        if memento not in self._checks and len(self.failure_reasons) < MAX_FAILURES:
            try:
                self._checks[memento] = await self._check_by_replay(memento, mementos)
            except ArchiveRequestError as failure:
                self.failure_reasons.append(failure.reason)
                self._checks[memento] = CaptureCheck(Verdict.ARCHIVE_FAILED, memento)
        return self._checks.get(memento, CaptureCheck(Verdict.ARCHIVE_FAILED, memento))

    def _classify_status(self, memento: Memento) -> Verdict | None:
        if not (row := (self._statuses or {}).get(f"{memento.datetime:%Y%m%d%H%M%S}")):
            return None
        if row.status >= 400:
            return Verdict.ERROR_STATUS
        return Verdict.VERIFIED if row.status == 200 and row.media_type.startswith(_DOCUMENT_TYPES) else None

    async def _check_by_replay(self, memento: Memento, mementos: Sequence[Memento]) -> CaptureCheck:
        capture, page, rejection = await self._replay_memento(memento)
        if page and not rejection:
            if await self._is_home_copy(capture, page):
                rejection = Verdict.HOME_PAGE
            elif rules.is_wrong_type(page, capture.uri_r):
                rejection = Verdict.WRONG_TYPE
            elif rules.is_short(page) and await self._has_shrunk(page, mementos, bisect_left(mementos, memento)):
                rejection = Verdict.TOO_SMALL
        return CaptureCheck(rejection or Verdict.VERIFIED, capture.memento)

    async def _replay_memento(self, memento: Memento) -> _Destination:
        if memento not in self._destinations:
            capture = await self._replayer.replay_memento(memento, self._uri_r)
            self._destinations[memento] = await self._follow_redirects(capture, self._uri_r)
        return self._destinations[memento]

    async def _follow_redirects(self, capture: ReplayedCapture, cited_uri: str) -> _Destination:
        """Replay each redirect's target from the same archive. The live web is never contacted."""
        for _ in range(MAX_REDIRECTS + 1):
            response, page = capture.response, None
            if response.status in REDIRECT_STATUSES:
                reference = response.headers.get("Location", "")
            elif response.status >= 300:
                return _Destination(capture, rejection=Verdict.ERROR_STATUS)
            elif not is_html(content_type := response.headers.get("Content-Type", ""), response.body):
                return _Destination(capture, rejection=None if response.body else Verdict.TOO_SMALL)
            else:
                page = await asyncio.to_thread(parse_page, content_type, response.body)
                reference = (page.refresh_target or "") if rules.is_short(page) else ""
            target = resolve_redirect_target(capture, reference) if reference else None
            if page and (not target or get_uri_key(target) == get_uri_key(capture.uri_r)):
                rejection = rules.check_page(page, cited_uri) if response.body.strip() else Verdict.TOO_SMALL
                return _Destination(capture, page, rejection)
            if not target or not is_valid_uri(target):
                break
            if rejection := rules.check_redirect(cited_uri, target):
                return _Destination(capture, rejection=rejection)
            if not (next_capture := await self._replayer.replay_related(capture, target)):
                break
            capture = next_capture
        return _Destination(capture, rejection=Verdict.BROKEN_REDIRECT)

    async def _is_home_copy(self, capture: ReplayedCapture, page: Page) -> bool:
        if rules.is_home_uri(capture.uri_r):
            return False
        home_uri = urljoin(capture.uri_r, "/")
        key = (self._archive_id, home_uri, f"{capture.memento.datetime:%Y%m}")
        if key in self._home_pages:
            home_page = self._home_pages[key]
        else:
            home_page = self._home_pages[key] = await self._replay_home_page(capture, home_uri)
        return home_page is not None and rules.is_home_copy(page, home_page)

    async def _replay_home_page(self, capture: ReplayedCapture, home_uri: str) -> Page | None:
        """Return the page at `home_uri`, unless it redirects to an inner page, which may be the cited one."""
        try:
            if not (home_capture := await self._replayer.replay_related(capture, home_uri)):
                return None
            destination = await self._follow_redirects(home_capture, home_uri)
        except ArchiveRequestError as failure:
            if failure.reason in _NO_HOME_PAGE_REASONS:
                return None
            raise
        return destination.page if rules.is_home_uri(destination.capture.uri_r) else None

    async def _has_shrunk(self, page: Page, mementos: Sequence[Memento], index: int) -> bool:
        """Compare `page` with the previous and the first capture. A later one may be a new owner's."""
        for earlier_index in dict.fromkeys((index - 1, 0) if index else ()):
            _, earlier_page, rejection = await self._replay_memento(mementos[earlier_index])
            if earlier_page and not rejection and rules.has_shrunk(page, earlier_page):
                return True
        return False
