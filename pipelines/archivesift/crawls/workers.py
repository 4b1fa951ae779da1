"""The worker pool for loading, the tasks that it runs, and the timing of commits.

Locally and on Dask, a task's thread only supervises: the work runs in that thread's `SubprocessWorker`.
"""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from archivesift.crawls.extraction.pdf import extract_row
from archivesift.crawls.extraction.result import OCR_FAILURE_PREFIX, Extraction, PdfLimits, Status
from archivesift.crawls.sources.fetch import Fetcher, Location
from archivesift.crawls.sources.files import SourceError
from archivesift.crawls.sources.html import ParsedPage, parse_page
from archivesift.crawls.sources.readers import scan_source
from archivesift.crawls.sources.scan_result import RecordLocator, ScanResult
from archivesift.crawls.subprocess_worker import (
    CrashError,
    ResourceLimits,
    SubprocessWorker,
    WorkerKilledError,
    apply_limits,
    is_memory_limit_available,
)
from archivesift.errors import ArchivesiftError, InputError, reraise_system_error
from archivesift.messages import OptionName

JOBS_QUEUED_PER_WORKER = 16
"""Enough to keep every worker busy during an fsync, and few enough to bound memory."""

_thread_state = threading.local()

BATCH_SECONDS = 20.0
BATCH_BYTES = 12 << 20

Row = dict[str, Any]

PAGE_LIMITS = ResourceLimits(timeout_seconds=30)
MIN_LIMITED_PAGE_BYTES = 1 << 17
"""Applying limits costs a message to the parent, and smaller pages cannot stall the parser."""


class PendingPage(NamedTuple):
    """A page to parse for its issuer, and for the links whose key is in `target_keys`."""

    address: str
    locator: RecordLocator
    url: str
    target_keys: list[int]
    page_id: int
    captured_at: datetime | None
    has_tags_stored: bool
    has_issuer_stored: bool
    host: str
    path: str


def get_thread_worker() -> SubprocessWorker:
    """Return the calling thread's worker, which is reused between tasks."""
    if not hasattr(_thread_state, "worker"):
        _thread_state.worker = SubprocessWorker()
    worker: SubprocessWorker = _thread_state.worker
    return worker


@dataclass(frozen=True)
class Workers:
    """An executor, and a function that returns how many tasks it can currently run at once."""

    executor: Executor
    count_slots: Callable[[], int]
    jobs_per_slot: int = JOBS_QUEUED_PER_WORKER

    def run[Job, Result](
        self, task: Callable[..., Result], jobs: Iterable[Job], *args: Any
    ) -> Iterator[tuple[Job, Result]]:
        """Yield each of `jobs` with `task(job, *args)`, in completion order, with a bounded queue."""
        pending, running = iter(jobs), dict[Future[Result], Job]()
        try:
            while True:
                free_slots = self.jobs_per_slot * max(self.count_slots(), 1) - len(running)
                running |= {self.executor.submit(task, job, *args): job for job in islice(pending, max(free_slots, 0))}
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            for future in running:
                future.cancel()


@contextmanager
def start_local_workers(count: int | None = None) -> Iterator[Workers]:
    """Yield `count` local workers, by default one per core. No subprocess outlives the block."""
    worker_count = (os.process_cpu_count() or 1) if count is None else count
    if worker_count < 1:
        raise InputError(t"{OptionName('workers')} is {count}. It must be 1 or more.")
    subprocess_workers: list[SubprocessWorker] = []

    def start_thread() -> None:
        subprocess_workers.append(get_thread_worker())
        if sys.platform == "linux":  # The thread and its child then wake without preempting other work.
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    executor = ThreadPoolExecutor(worker_count, "load", initializer=start_thread)
    try:
        yield Workers(executor, lambda: worker_count)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for worker in subprocess_workers:
            worker.cancel()
        executor.shutdown()
        for worker in subprocess_workers:
            worker.close()


class CommitTimer:
    """Tracks the time and the bytes since the last commit."""

    def __init__(self) -> None:
        self._reset()

    def is_due(self, added_bytes: int) -> bool:
        """Add `added_bytes` to the buffered size, and return whether the caller must commit now."""
        self._size_bytes += added_bytes
        if self._size_bytes < BATCH_BYTES and time.monotonic() - self._started_at < BATCH_SECONDS:
            return False
        self._reset()
        return True

    def _reset(self) -> None:
        self._started_at, self._size_bytes = time.monotonic(), 0


def scan_files(files: list[tuple[str, int]], limits: PdfLimits, with_links: bool) -> list[ScanResult | SourceError]:
    """Scan `files`, which are pairs of address and size. An unreadable file gives its error."""
    results: list[ScanResult | SourceError] = []
    for (address, _), result in _map_in_subprocess(_scan_file, files, limits, with_links):
        if isinstance(result, MemoryError):
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM), address)
        if isinstance(result, ScanResult | SourceError):
            results.append(result)
        else:
            results.append(SourceError(t"Reading {address} failed ({result})."))
    return results


def parse_pages(pages: list[PendingPage]) -> list[ParsedPage | SourceError]:
    """Fetch and parse `pages`. An unreadable page gives its error, and one that times out has no links."""
    results: list[ParsedPage | SourceError] = []
    for page, result in _map_in_subprocess(_fetch_and_parse_page, pages):
        if isinstance(result, WorkerKilledError | MemoryError):
            results.append(SourceError(t"{page.address} was not parsed: the worker was killed or ran out of memory."))
        else:
            results.append(result if isinstance(result, ParsedPage | SourceError) else ParsedPage(None, [], []))
    return results


def extract_pdfs(locations: list[Location], limits: PdfLimits, ocr_language: str | None) -> list[Row | SourceError]:
    """Fetch and extract `locations`, with OCR if `ocr_language` is set. An unreadable one gives its error."""
    rows: list[Row | SourceError] = []
    for location, result in _map_in_subprocess(_fetch_and_extract_pdf, locations, limits, ocr_language):
        if isinstance(result, dict | SourceError):
            rows.append(result)
            continue
        if _is_system_failure(result, limits):
            rows.append(SourceError(t"{location.address}: the worker was killed or ran out of memory."))
            continue
        status, problem = _classify_failure(result, limits)
        # If OCR fails, keep the result of the plain extraction.
        text_row = extract_pdfs([location], limits, None)[0] if ocr_language else None
        if isinstance(text_row, dict):
            text_row |= {"is_ocr": True, "ocr_page_count": 0, "problem": f"{OCR_FAILURE_PREFIX} {problem}"}
        rows.append(text_row or _build_failure_row(location, status, problem))
    return rows


def _map_in_subprocess[Result, Item](
    function: Callable[..., Result], items: list[Item], *args: Any
) -> Iterator[tuple[Item, Result | Exception]]:
    """Pair each of `items` with the result of `function` in the subprocess, or with the error that it caused."""
    results: list[Result | Exception] = []
    crash_index = None
    while len(results) < len(items):
        try:
            for result in get_thread_worker().stream(_process_items, function, items[len(results) :], args):
                results.append(result)
        except CrashError as error:
            # Retry each item once, so that an external kill is not attributed to it.
            if crash_index == len(results):
                results.append(error)
            else:
                crash_index = len(results)
        except (TimeoutError, MemoryError) as error:
            results.append(error)
    return zip(items, results, strict=False)


def _is_system_failure(error: Exception, limits: PdfLimits) -> bool:
    is_memory_restricted = isinstance(error, MemoryError) and not is_memory_limit_available(limits.max_memory_bytes)
    return is_memory_restricted or isinstance(error, WorkerKilledError)


def _classify_failure(error: Exception, limits: PdfLimits) -> tuple[Status, str]:
    if isinstance(error, TimeoutError):
        return "timed_out", f"It took over {limits.timeout_seconds:g} seconds to read."
    if isinstance(error, MemoryError):
        return "too_large", f"It needs over {limits.max_memory_bytes:,} bytes of memory."
    return "damaged", f"It crashed its reader ({error})."


def _build_failure_row(location: Location, status: Status, problem: str) -> Row:
    return {"sha256": location.sha256, **Extraction(status, location.size_bytes, problem=problem).to_document_row()}


# The functions below run in the subprocess.


def _process_items[Result](
    function: Callable[..., Result], items: list[Any], args: tuple[Any, ...]
) -> Iterator[Result | Exception]:
    for item in items:
        try:
            yield function(item, *args)
        except MemoryError:
            yield MemoryError()
        except Exception as error:  # A parser error in one file must not end the run.
            reraise_system_error(error)
            yield SourceError(error.message) if isinstance(error, ArchivesiftError) else CrashError(repr(error))


def _scan_file(file: tuple[str, int], limits: PdfLimits, with_links: bool) -> ScanResult:
    return scan_source(*file, limits.max_bytes, with_links=with_links)


def _fetch_and_parse_page(page: PendingPage) -> ParsedPage:
    body, content_type = _get_fetcher().fetch_page(page.address, page.locator, page.url)
    with apply_limits(PAGE_LIMITS) if len(body) > MIN_LIMITED_PAGE_BYTES else nullcontext():
        return parse_page(body, content_type, page.url, frozenset(page.target_keys))


def _fetch_and_extract_pdf(location: Location, limits: PdfLimits, ocr_language: str | None) -> Row:
    if location.size_bytes > limits.max_bytes:
        return _build_failure_row(location, "too_large", f"It is larger than the limit of {limits.max_bytes:,} bytes.")
    if location.is_truncated:
        return _build_failure_row(location, "truncated", "The crawl or archive holds only its beginning.")
    try:
        data = _get_fetcher().fetch_pdf(location)  # Before the limits apply, so that slow storage causes no timeout.
    except MemoryError:
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM), location.address) from None
    with apply_limits(ResourceLimits(limits.timeout_seconds, limits.max_memory_bytes)):
        return extract_row(data, limits, ocr_language, sha256=location.sha256)


@cache
def _get_fetcher() -> Fetcher:
    return Fetcher()
