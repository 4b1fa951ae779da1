"""Lists a URI's mementos through an archive's CDX API, which is Wayback's or pywb's."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote

import polars as pl

from archivesift.errors import InputError
from archivesift.files.escapes import PERCENT
from archivesift.memento import cdx
from archivesift.memento.archives import Endpoint
from archivesift.memento.client.capture_statuses import CaptureStatus, parse_capture_statuses
from archivesift.memento.client.failures import ArchiveRequestError, FailureReason
from archivesift.memento.client.fetch import INLINE_PARSE_BYTES, MAX_PAGES, ArchiveResult, escape_link_target, is_miss
from archivesift.memento.client.http_request import ArchiveRequester, ArchiveResponse
from archivesift.memento.datetimes import MIN_DATETIME
from archivesift.memento.timemaps import Memento

DEFAULT_PAGE_SIZE = 10_000  # Without `limit`, some servers truncate the response and send no resume key.

# Set by this client. The URL's other parameters, such as `filter` and `output`, are sent unchanged.
_RESERVED_PARAMETERS = {
    "",
    "url",
    "matchtype",
    "fl",
    "fields",
    "page",
    "resumekey",
    "showresumekey",
    "limit",
    "allowfuzzy",
}
_EMPTY_PAGE = cdx.parse_page("")


class CdxApi:
    def __init__(self, endpoint: Endpoint) -> None:
        path, _, query = endpoint.cdx.partition("?")
        parameters = [pair for pair in query.split("&") if pair.partition("=")[0].lower() not in _RESERVED_PARAMETERS]
        limit = re.search(r"(?:^|&)limit=([1-9][0-9]{0,8})(?:&|$)", query)
        self._page_size = int(limit[1]) if limit else DEFAULT_PAGE_SIZE
        parameters += ["matchType=exact", "allowFuzzy=false", f"limit={self._page_size}", "showResumeKey=true", "url="]
        self._prefix = f"{path}?{'&'.join(parameters)}"
        self._replay = endpoint.replay
        self._has_numbered_pages = True  # Until pywb repeats a page, as it does without a ZipNum index.

    async def fetch_mementos(self, requester: ArchiveRequester, uri_r: str) -> ArchiveResult:
        """Fetch every page of captures of `uri_r`. After a failure, the result has the earlier pages."""
        pages, failure = [_EMPTY_PAGE.rows], None
        try:
            await self._read_pages(requester, self._prefix + quote(uri_r.partition("#")[0], safe=""), pages)
        except ArchiveRequestError as error:
            failure = error.copy_without_traceback()
        rows = pl.concat(pages)
        mementos, is_damaged = await asyncio.to_thread(self._to_mementos, rows) if rows.height else ([], False)
        if is_damaged and not failure:
            reason = FailureReason.DAMAGED_LINKS if mementos else FailureReason.NOT_A_TIMEMAP
            failure = ArchiveRequestError(reason)
        return ArchiveResult(mementos, failure, requester.response_seconds)

    async def fetch_statuses(self, requester: ArchiveRequester, uri_r: str) -> dict[str, CaptureStatus]:
        """Return the statuses on the first page of captures of `uri_r`, by timestamp."""
        response = await requester.fetch_page(self._prefix + quote(uri_r.partition("#")[0], safe=""))
        return await asyncio.to_thread(parse_capture_statuses, response.body.decode("utf-8-sig", errors=PERCENT))

    async def _read_pages(self, requester: ArchiveRequester, location: str, pages: list[pl.DataFrame]) -> None:
        page = await _parse_response(await requester.fetch_page(location))
        page_number, page_location, first_rows = 0, location, page.rows
        for _ in range(1, MAX_PAGES):
            pages.append(page.rows)
            if page.resume_key:
                resume_key = quote(unquote(page.resume_key), safe="+")  # Wayback has escaped it already.
                page = await _parse_response(await requester.fetch_page(f"{location}&resumeKey={resume_key}"))
            elif page.rows.height == self._page_size:  # Truncated without a resume key, as by pywb.
                last_timestamp = page.rows["timestamp"][-1]
                if not last_timestamp or last_timestamp == page.rows["timestamp"][0]:
                    break
                page = await _parse_response(
                    await requester.fetch_page(f"{page_location}&from={quote(last_timestamp)}")
                )
                if page.rows.equals(pages[-1]):  # The server ignores `from`.
                    break
            elif page.is_pywb and self._has_numbered_pages:
                page_number += 1
                page_location = f"{location}&page={page_number}"
                page = await _fetch_numbered_page(requester, page_location)
                if page.rows.equals(first_rows):
                    self._has_numbered_pages = False
                    return
                first_rows = page.rows
            else:
                return
        raise ArchiveRequestError(FailureReason.TOO_MANY_PAGES)

    def _to_mementos(self, rows: pl.DataFrame) -> tuple[list[Memento], bool]:
        """Return the distinct mementos of `rows`, and whether any row is invalid."""
        captured_at = cdx.parse_timestamps(pl.col("timestamp")).dt.replace_time_zone("UTC")
        uri_m = pl.concat_str(pl.lit(self._replay), "timestamp", pl.lit("/"), "uri_r")
        latest = datetime.now(UTC) + timedelta(days=1)
        valid_rows = rows.select(captured_at=captured_at, uri_m=uri_m).drop_nulls()
        valid_rows = valid_rows.filter(pl.col("captured_at").is_between(MIN_DATETIME, latest))
        pairs = valid_rows.select(pl.col("captured_at").dt.epoch("s"), "uri_m").unique(maintain_order=True).iter_rows()
        mementos = [Memento(datetime.fromtimestamp(second, UTC), escape_link_target(uri)) for second, uri in pairs]
        return mementos, valid_rows.height < rows.height


async def _fetch_numbered_page(requester: ArchiveRequester, location: str) -> cdx.CdxPage:
    try:
        return await _parse_response(await requester.fetch_page(location))
    except ArchiveRequestError as failure:
        if failure.reason is FailureReason.REFUSED_URI:  # pywb answers 400 after the last page.
            return _EMPTY_PAGE
        raise


async def _parse_response(response: ArchiveResponse) -> cdx.CdxPage:
    if is_miss(response):
        return _EMPTY_PAGE
    text = response.body.decode("utf-8-sig", errors=PERCENT)
    try:
        if len(text) > INLINE_PARSE_BYTES:
            return await asyncio.to_thread(cdx.parse_page, text)
        return cdx.parse_page(text)
    except InputError as error:
        raise ArchiveRequestError(FailureReason.NOT_A_TIMEMAP) from error
