"""MemGator's routes and LANL's prediction route. Each handler's docstring is its OpenAPI description."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import replace

from aiohttp.web import Response
from cachetools import LRUCache

from archivesift.aggregator.lookup.lookup_service import Aggregator, LookupResult
from archivesift.aggregator.server import requests, responses
from archivesift.aggregator.server.requests import Request
from archivesift.aggregator.server.route_table import LOOKUP_HEADERS, Route
from archivesift.memento.client.failures import ArchiveRequestError
from archivesift.memento.memento_list import MAX_INLINE_MEMENTOS, MementoList
from archivesift.memento.timemap_writers import FORMATS, Listing, write_timemap

RESPONSE_CACHE_BYTES = 32_000_000
BYTES_PER_KEY = 1_000
MIN_STREAMED_MEMENTOS = 20_000


class MementoRoutes:
    def __init__(self, aggregator: Aggregator) -> None:
        self._aggregator = aggregator
        self._base_url = aggregator.settings.base_url
        # Serialized TimeMaps, or packed lists for streamed ones, with their memento counts and their hits' poll times.
        self._response_cache: LRUCache[Hashable, tuple[bytes, int, dict[str, float]]] = LRUCache(
            RESPONSE_CACHE_BYTES, getsizeof=lambda value: len(value[0]) + BYTES_PER_KEY
        )

    def list_routes(self) -> list[Route]:
        mementos = {
            "/{datetime}/{uri_r}": (self.get_redirect, 302),
            "/proxy/{datetime}/{uri_r}": (self.get_proxy, 200),
            "/{format}/{datetime}/{uri_r}": (self.get_description, 200),
        }
        return [
            Route("/timemap/{format}/{uri_r}", self.get_timemap, LOOKUP_HEADERS),
            Route("/timegate/{uri_r}", self.get_timegate, ("Accept-Datetime", *LOOKUP_HEADERS), 302),
            *(
                Route(prefix + path, handler, LOOKUP_HEADERS, status)
                for prefix in ("/memento", "/api")
                for path, (handler, status) in mementos.items()
            ),
            Route("/prediction/json/{uri_r}", self.get_prediction),
        ]

    async def get_timemap(self, request: Request) -> Response:
        """All mementos that the archives list, merged, sorted and without duplicates."""
        uri_r, format = request.parameters["uri_r"], request.parameters["format"].lower()
        base_url = requests.get_base_url(request, self._base_url)
        result = await self._aggregator.look_up(uri_r, **self._parse_preferences(request))
        headers = responses.build_provenance_headers(result)
        if not (hits := result.hits):
            return responses.build_not_found_response(result, {"X-Memento-Count": "0", **headers})
        media_type, _ = FORMATS[format]

        def serialize_timemap() -> tuple[bytes, int]:
            mementos = result.merge_mementos()
            return b"".join(write_timemap(format, uri_r, base_url, mementos)), len(mementos)

        def pack_mementos() -> tuple[bytes, int]:
            mementos = MementoList.from_mementos(result.merge_mementos())
            return mementos.packed or b"", len(mementos)

        if max(hit.memento_count for hit in hits) < MIN_STREAMED_MEMENTOS:
            body, count = await self._get_or_compute(serialize_timemap, result, format, base_url)
            return responses.build_response(body, media_type, {"X-Memento-Count": str(count), **headers})
        packed, count = await self._get_or_compute(pack_mementos, result)
        chunks = write_timemap(format, uri_r, base_url, MementoList(packed, count))
        headers["X-Memento-Count"] = str(count)
        return responses.build_response(responses.stream_in_thread(chunks), media_type, headers)

    async def get_timegate(self, request: Request) -> Response:
        """Redirect to the memento closest to Accept-Datetime, or to the latest (RFC 7089)."""
        result, listing = await self._negotiate(request, needs_neighbours=True)
        headers = responses.build_provenance_headers(result) | {"Vary": "accept-datetime, Prefer"}
        if listing is None:
            return responses.build_not_found_response(result, {"Link": f'<{result.uri_r}>; rel="original"', **headers})
        return responses.build_redirect_response(listing.closest.uri_m, responses.build_link_header(listing) | headers)

    async def get_redirect(self, request: Request) -> Response:
        """Redirect to the memento closest to the datetime."""
        result, listing = await self._negotiate(request)
        if listing is None:
            return responses.build_not_found_response(result, responses.build_provenance_headers(result))
        return responses.build_redirect_response(listing.closest.uri_m, responses.build_provenance_headers(result))

    async def get_description(self, request: Request) -> Response:
        """The memento closest to the datetime, with the first, previous, next and last."""
        result, listing = await self._negotiate(request, needs_neighbours=True)
        if listing is None:
            return responses.build_not_found_response(result, responses.build_provenance_headers(result))
        media_type, write = FORMATS[request.parameters["format"].lower()]
        return responses.build_response(write(listing), media_type, responses.build_provenance_headers(result))

    async def get_proxy(self, request: Request) -> Response:
        """The content of the closest memento, as it was captured, in a sandbox."""
        result, listing = await self._negotiate(request)
        if listing is None:
            return responses.build_not_found_response(result, responses.build_provenance_headers(result))
        closest, client = listing.closest, self._aggregator.poller.client
        source_ids = (hit.archive_id for hit in result.hits if closest in hit.unpack_mementos())
        source_id = await run_in_thread_if_large(lambda: next(source_ids), result)
        try:
            response = await client.fetch_memento(closest.uri_m, source_archive_id=source_id)
        except ArchiveRequestError as failure:
            result.failed[source_id] = failure
            summary = f"The closest memento, {closest.uri_m}, could not be fetched"
            headers = responses.build_provenance_headers(result)
            return responses.build_failure_response(summary, {source_id: failure}, headers)
        return responses.build_proxy_response(response, listing, responses.build_provenance_headers(result))

    async def get_prediction(self, request: Request) -> Response:
        """The archives to ask in one round, most probable first, in LANL's format. None is contacted."""
        uri_r, endpoints = request.parameters["uri_r"], self._aggregator.poller.client.endpoints
        selected = [endpoints[name] for name in self._aggregator.selector.predict_archives(uri_r) if name in endpoints]
        memento_info = [
            {
                "archive_id": endpoint.archive_id,
                "timegate_uri": endpoint.timegate and responses.redact_url(endpoint.timegate) + uri_r,
                "timemap_uri": endpoint.timemap and responses.redact_url(endpoint.timemap) + uri_r,
                "memento_compliant": "yes" if endpoint.is_native else "no",
            }
            for endpoint in selected
        ]
        return responses.build_json_response({"original_uri": uri_r, "memento_info": memento_info})

    async def _get_or_compute(
        self, compute: Callable[[], tuple[bytes, int]], result: LookupResult, *variant: str
    ) -> tuple[bytes, int]:
        key, poll_times = (result.uri_r, variant), {hit.archive_id: hit.polled_at for hit in result.hits}
        if (cached := self._response_cache.get(key)) and cached[2] == poll_times:
            return cached[:2]
        content, memento_count = await run_in_thread_if_large(compute, result)
        if len(content) < RESPONSE_CACHE_BYTES / 2:
            self._response_cache[key] = content, memento_count, poll_times
        return content, memento_count

    def _parse_preferences(self, request: Request) -> requests.Preferences:
        return requests.parse_preferences(request, self._aggregator.poller.client.endpoints)

    async def _negotiate(
        self, request: Request, *, needs_neighbours: bool = False
    ) -> tuple[LookupResult, Listing | None]:
        base_url, accept_datetime = requests.get_base_url(request, self._base_url), requests.parse_datetime(request)
        result = await self._aggregator.look_up(
            request.parameters["uri_r"],
            accept_datetime=accept_datetime,
            needs_neighbours=needs_neighbours,
            **self._parse_preferences(request),
        )
        if not (hits := result.hits):
            return result, None
        listing = await run_in_thread_if_large(
            lambda: result.find_neighbours(accept_datetime, base_url=base_url), result
        )
        # A TimeGate's result may lack the neighbours unless they were required.
        if not needs_neighbours and any(hit.is_partial for hit in hits):
            listing = replace(listing, indices={"closest": listing.indices["closest"]})
        return result, listing


async def run_in_thread_if_large[T](function: Callable[[], T], result: LookupResult) -> T:
    """Call `function`, in a thread if `result` has enough mementos to block the event loop."""
    is_large = sum(entry.memento_count for entry in result.entries) > MAX_INLINE_MEMENTOS
    return await asyncio.to_thread(function) if is_large else function()
