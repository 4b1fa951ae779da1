"""Builds HTTP responses with MemGator's headers and the `X-Archives-*` headers."""

import asyncio
import html
import json
import logging
import math
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from functools import cache
from importlib.metadata import version
from urllib.parse import quote, urljoin, urlsplit

from aiohttp.web import Response

from archivesift.aggregator.lookup.lookup_service import LookupResult, normalize_uri
from archivesift.memento.client.failures import HELD_BACK_REASONS, ArchiveRequestError, FailureReason
from archivesift.memento.client.http_request import ArchiveResponse
from archivesift.memento.timemap_writers import Listing, iter_links

log = logging.getLogger(__name__)

TEXT = "text/plain; charset=utf-8"
HTML = "text/html; charset=utf-8"
CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "Link, Location, X-Memento-Count, Server, Memento-Datetime, "
    "Retry-After, X-Archives-Asked, X-Archives-Cached, X-Archives-Failed, X-Archives-Skipped, X-Archives-Throttled",
}
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
# The page gets its own origin, runs no script, form or refresh, and loads nothing from the live web.
SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'self' data: 'unsafe-inline'", **NO_SNIFFING}

_SCHEMES = ("", "http", "https", "ftp")
_THROTTLED_REASONS = HELD_BACK_REASONS | {FailureReason.TOO_MANY_REQUESTS}
_REPLAY_PREFIX = re.compile(r"[^?#]*?/([0-9]{14})(?:[a-z]{2}_)?/(?=https?:/)", re.IGNORECASE)
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))


@cache
def get_server_name() -> str:
    return f"archivesift/{version('archivesift')}"


def build_response(
    body: bytes | str | AsyncIterator[bytes], media_type: str, headers: Mapping[str, str], status: int = 200
) -> Response:
    """Return a response with `headers` as single-line ASCII values. Names keep their case, as in MemGator."""
    escaped = {name: _escape_header_value(value) for name, value in {"Content-Type": media_type, **headers}.items()}
    content = body.encode(errors="replace") if isinstance(body, str) else body
    return Response(body=content, status=status, headers={"Server": get_server_name(), **CORS, **escaped})


async def stream_in_thread(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    """Yield `chunks`. Each is produced in a thread, after the client has received the previous one."""
    iterator = iter(chunks)
    try:
        while (chunk := await asyncio.to_thread(next, iterator, None)) is not None:
            yield chunk
    except Exception:
        log.exception("A streamed response failed.")
        raise  # aiohttp closes the connection without the last chunk, so the client sees the truncation.


def _escape_header_value(value: str) -> str:
    return value if value.isascii() and value.isprintable() else quote(value, _PRINTABLE, errors="replace")


def build_text_response(text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return build_response(f"{text}\n", TEXT, {**NO_SNIFFING, **(headers or {})}, status)


def build_json_response(document: Mapping[str, object]) -> Response:
    return build_response(json.dumps(document, indent=2) + "\n", "application/json", {})


def build_provenance_headers(result: LookupResult) -> dict[str, str]:
    throttled_ids = [name for name, failure in result.failed.items() if failure.reason in HELD_BACK_REASONS]
    headers = {
        "Vary": "Prefer",
        "X-Archives-Asked": ", ".join(name for name in result.asked if name not in throttled_ids),
        "X-Archives-Cached": ", ".join(result.cached),
        "X-Archives-Failed": ", ".join(result.failed),
        "X-Archives-Skipped": ", ".join(result.skipped),
        "X-Archives-Throttled": ", ".join(throttled_ids),
    }
    return headers | {"Cache-Control": "no-store"} if result.failed else headers


def build_not_found_response(result: LookupResult, headers: Mapping[str, str]) -> Response:
    if not result.is_unknown:
        return build_text_response("404 page not found", 404, headers)
    return build_failure_response("No memento was found, but some archives gave no answer", result.failed, headers)


def build_failure_response(
    summary: str, failures: Mapping[str, ArchiveRequestError], headers: Mapping[str, str]
) -> Response:
    lines = [f"{summary}:", *(f"{name}: {failure.reason}" for name, failure in failures.items())]
    retry_delays = [failure.retry_seconds for failure in failures.values() if failure.retry_seconds is not None]
    retry_header = {"Retry-After": str(math.ceil(min(*retry_delays, 86_400)))} if retry_delays else {}
    return build_text_response("\n".join(lines), get_failure_status(failures), {**headers, **retry_header})


def get_failure_status(failures: Mapping[str, ArchiveRequestError]) -> int:
    reasons = {failure.reason for failure in failures.values()}
    if reasons <= _THROTTLED_REASONS:
        return 503
    return 504 if reasons <= _THROTTLED_REASONS | {FailureReason.TIMEOUT} else 502


def build_redirect_response(uri_m: str, headers: Mapping[str, str]) -> Response:
    body = f'<a href="{html.escape(uri_m)}">Found</a>.\n\n'
    return build_response(body, HTML, {"Location": uri_m, **headers}, 302)


def build_link_header(listing: Listing) -> dict[str, str]:
    return {"Link": ", ".join(iter_links(listing))}


def build_proxy_response(response: ArchiveResponse, listing: Listing, headers: Mapping[str, str]) -> Response:
    """Relay the status, content type and body of `response`, without its cookies or other headers."""
    captured_at = response.headers["Memento-Datetime"]
    headers = {**headers, "Memento-Datetime": captured_at, **build_link_header(listing), **SANDBOX}
    if 300 <= response.status < 400 and (location := _rewrite_location(response, listing)):
        headers["Location"] = location
    media_type = response.headers.get("Content-Type", "application/octet-stream")
    return build_response(response.body, media_type, headers, response.status if 200 <= response.status < 600 else 502)


def _rewrite_location(response: ArchiveResponse, listing: Listing) -> str | None:
    """Return the proxy's URL for the target of the captured redirect `response`, never a URL on the live web.

    Return None if the target is no valid URI-R, or is `listing.uri_r`, which would be a redirect loop.
    """
    location = response.headers.get("Location", "").partition("#")[0]
    timestamp = f"{listing.closest.datetime:%Y%m%d%H%M%S}"
    if prefix := _REPLAY_PREFIX.match(location):  # The archive has rewritten the header to a URI-M.
        timestamp, location = prefix[1], location[prefix.end() :]
    try:
        target = normalize_uri(urljoin(listing.uri_r, location)) if urlsplit(location).scheme in _SCHEMES else None
    except ValueError:
        return None
    if target in (None, listing.uri_r):
        return None
    return f"{listing.base_url}/memento/proxy/{timestamp}/{target}"


def redact_url(url: str) -> str:
    """Return `url` without query parameters, which may be secret. A final `name=` for the URI-R is kept."""
    path, _, query = url.partition("?")
    last = query.rpartition("&")[2]
    return f"{path}?{last}" if re.fullmatch(r"\w+=", last) else path
