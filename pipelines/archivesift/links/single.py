"""Looks up one URI as the server does, and serializes the result as MemGator's command does."""

import asyncio
import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial

from archivesift.aggregator.lookup import outbox
from archivesift.aggregator.lookup.lookup_service import Aggregator, LookupResult, normalize_uri
from archivesift.aggregator.lookup.poller import open_poller
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.errors import ArchivesiftError, InputError
from archivesift.files.dates import parse_date
from archivesift.links.configuration import create_selector, load_config
from archivesift.links.options import LookupOptions
from archivesift.links.resolver import is_near, merge_results
from archivesift.memento.datetimes import parse_timestamp
from archivesift.memento.timemap_writers import FORMATS, write_timemap
from archivesift.messages import Message, OptionName, Rerun, SetOption
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

DEFAULT_BASE_URL = "http://localhost:1208"  # MemGator's command links to this too.


def look_up_uri(workspace: Workspace, options: LookupOptions) -> Iterable[bytes]:
    """Return the TimeMap in chunks or, with `options.datetime`, the closest memento and its neighbours.

    A miss returns no chunks. Raise `ArchivesiftError` if nothing was found and an archive failed.
    """
    uri, format_name = options.uri or "", (options.format or "link").lower()
    if not (uri_r := normalize_uri(uri)):
        raise InputError(t"{uri[:200]!r} is not a valid URI. To look up a file of URIs, {SetOption('file')}.")
    if format_name not in FORMATS:
        raise InputError(t"{OptionName('format')} is {format_name!r}, not one of {', '.join(FORMATS)}.")
    accept_datetime = None if options.datetime is None else _parse_accept_datetime(options.datetime)
    config = load_config(workspace, options)
    try:
        result = asyncio.run(_run_lookup(workspace, config, uri_r, accept_datetime, options))
    finally:
        outbox.flush_attempts(workspace)
    _report_failures(result)
    base_url = (config.settings.base_url or DEFAULT_BASE_URL).rstrip("/")
    if not result.hits:
        return ()
    if accept_datetime:
        return [FORMATS[format_name][1](result.find_neighbours(accept_datetime, base_url=base_url)).encode()]
    return write_timemap(format_name, uri_r, base_url, result.merge_mementos())


def _parse_accept_datetime(date: str) -> datetime:
    if not (parsed := parse_timestamp(date) if date.isdigit() else parse_date(date)):
        raise InputError(t"{date[:80]!r} is not a datetime. Write YYYY[MM[DD[hh[mm[ss]]]]] or YYYY-MM-DD.")
    return parsed.replace(tzinfo=UTC)


async def _run_lookup(
    workspace: Workspace, config: AggregatorConfig, uri_r: str, accept_datetime: datetime | None, options: LookupOptions
) -> LookupResult:
    selector = create_selector(workspace, config, budget=options.budget)
    async with open_poller(workspace, config) as poller:
        aggregator = Aggregator(poller, selector)
        try:
            await poller.check_archives()
            look_up = partial(aggregator.look_up, uri_r, accept_datetime=accept_datetime, needs_neighbours=True)
            result = await look_up(is_thorough=options.is_exhaustive)
            if options.is_exhaustive and result.skipped and not _has_near_memento(result, accept_datetime):
                merge_results(result, await look_up(only_ids=result.skipped))
            return result
        finally:
            await aggregator.drain_requests(timeout_seconds=config.settings.deadline_seconds)


def _has_near_memento(result: LookupResult, accept_datetime: datetime | None) -> bool:
    closest = result.find_closest(accept_datetime or datetime.now(UTC))
    return closest is not None and is_near(closest.datetime, accept_datetime)


def _report_failures(result: LookupResult) -> None:
    failures = ", ".join(f"{name} ({failure.reason})" for name, failure in result.failed.items())
    if failures and not result.hits:
        raise ArchivesiftError(t"Nothing was found, but these archives failed: {failures}. {Rerun()} later.")
    if failures:
        log.warning(Message(t"These archives failed: {failures}."))
    if not result.hits and result.skipped:
        skipped, remedy = " ".join(result.skipped), SetOption("thorough", True)
        log.info(Message(t"The URI is unlikely to be archived. To ask the skipped archives ({skipped}), {remedy}."))
    elif not result.hits:
        log.info("Nothing was found.")
