"""An LRU cache of page images, which are rendered in subprocesses with a timeout."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from queue import LifoQueue

from cachetools import LRUCache

from archivesift.crawls.extraction.result import DEFAULT_LIMITS
from archivesift.crawls.source_files import read_pdf, read_pdfs
from archivesift.crawls.subprocess_worker import CrashError, SubprocessWorker
from archivesift.errors import InputError
from archivesift.review.page_rendering import render_page
from archivesift.store.workspace import Workspace

PAGE_WIDTH = 1250
THUMBNAIL_WIDTH = 420
RENDER_TIMEOUT_SECONDS = 15
WORKER_COUNT = 2
MAX_CACHED_IMAGES = 500
MAX_CACHED_PDFS = 3

ImageKey = tuple[str, int, int]
"""A PDF's hash, a page number and a width in pixels."""


class PageImageCache:
    def __init__(self, workspace: Workspace, *, timeout_seconds: float = RENDER_TIMEOUT_SECONDS) -> None:
        self.timeout_seconds = timeout_seconds
        self._workspace = workspace
        self._read_pdf = lru_cache(MAX_CACHED_PDFS)(partial(read_pdf, workspace))
        self._executor = ThreadPoolExecutor(WORKER_COUNT, "page-images")
        self._sandboxes = [SubprocessWorker() for _ in range(WORKER_COUNT)]
        self._idle_sandboxes = LifoQueue[SubprocessWorker]()
        for sandbox in self._sandboxes:
            self._idle_sandboxes.put(sandbox)
        self._cache = LRUCache[ImageKey, Future[bytes]](MAX_CACHED_IMAGES)
        self._failed_sha256s: set[str] = set()
        self._lock = threading.Lock()

    def get_image(self, sha256: str, page: int, width: int) -> bytes:
        """Return `page` of the PDF `sha256` as a JPEG. Concurrent requests share one rendering."""
        key = (sha256, page, width)
        with self._lock:
            image = self._cache.get(key)
        if image:
            with suppress(Exception):  # Retry a cached failure: the source may be available again.
                return image.result()
        image = self._executor.submit(lambda: self._render_image(key, self._read_pdf(sha256)))
        self._cache_image(key, image)
        return image.result()

    def prefetch_thumbnails(self, sha256s: Iterable[str]) -> None:
        """Start rendering the thumbnails of `sha256s`, with one query to locate all the PDFs."""
        keys = [key for sha256 in sha256s if (key := (sha256, 1, THUMBNAIL_WIDTH)) not in self._cache]
        if images := {key: Future[bytes]() for key in keys}:
            for key, image in images.items():
                self._cache_image(key, image)
            task = self._executor.submit(self._render_thumbnails, images)
            task.add_done_callback(lambda _: [image.cancel() for image in images.values()])

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.cancel()
        self._executor.shutdown(cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.close()

    def _cache_image(self, key: ImageKey, image: Future[bytes]) -> None:
        with self._lock:
            self._cache[key] = image

    def _render_thumbnails(self, images: dict[ImageKey, Future[bytes]]) -> None:
        for sha256, data in read_pdfs(self._workspace, [sha256 for sha256, _, _ in images]):
            key = (sha256, 1, THUMBNAIL_WIDTH)
            with suppress(InputError):
                images[key].set_result(self._render_image(key, data))

    def _render_image(self, key: ImageKey, data: bytes) -> bytes:
        sha256, page, width = key
        if sha256 not in self._failed_sha256s:
            try:
                return self._render_in_sandbox(data, page, width)
            except TimeoutError, CrashError, MemoryError:
                self._failed_sha256s.add(sha256)  # Otherwise each page would block a worker.
        raise InputError("Rendering this PDF timed out or crashed. Open the PDF itself.")

    def _render_in_sandbox(self, data: bytes, page: int, width: int) -> bytes:
        sandbox = self._idle_sandboxes.get()
        try:
            image = sandbox.call(
                render_page,
                data,
                page,
                width,
                timeout_seconds=self.timeout_seconds,
                max_memory_bytes=DEFAULT_LIMITS.max_memory_bytes,
            )
        finally:
            self._idle_sandboxes.put(sandbox)
        if image is None:
            raise InputError(t"Page {page} cannot be rendered. The PDF may be locked or damaged.")
        return image
