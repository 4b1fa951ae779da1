"""The state that all routes share: a cache of collections, synchronised with the warehouse."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from archivesift.crawls.workers import start_local_workers
from archivesift.deposit.records.extract_metadata import describe_pdfs
from archivesift.deposit.records.siblings import suggest_sibling_values
from archivesift.documents.labels.collections import get_corpora_by_collection, get_loaded_corpora, select_corpora
from archivesift.documents.labels.journal import Journal
from archivesift.documents.search.policy_store import save_policy
from archivesift.errors import InputError, log_background_error
from archivesift.messages import Message
from archivesift.review.collection.collection_state import CollectionState
from archivesift.review.export_plan_cache import ExportPlanCache
from archivesift.review.grid_orders import GridOrderCache
from archivesift.review.jobs import JobRunner
from archivesift.review.page_images import PageImageCache
from archivesift.store.definitions import load_query
from archivesift.store.layout import validate_name
from archivesift.store.workspace import TableVersion, Workspace

SYNC_INTERVAL_SECONDS = 2
IDLE_TIMEOUT_SECONDS = 4 * 3600
"""A collection that is unused for this long is evicted from memory."""
PDFS_READ_PER_SECOND = 1000


class UnknownCollectionError(InputError):
    pass


@dataclass(frozen=True)
class _TableVersions:
    """The versions of a collection's input tables. Compaction does not change them."""

    pdfs: TableVersion
    labels: TableVersion
    holds: TableVersion
    classifications: TableVersion
    loaded_corpora: set[str]

    @classmethod
    def from_workspace(cls, workspace: Workspace, collection: str, corpora: list[str]) -> _TableVersions:
        def get_version(*tables: str) -> TableVersion:
            return workspace.get_table_version(tables, collection=[collection], corpus=corpora)

        return cls(
            pdfs=get_version("documents", "captures", "clusters", "anchors", "languages"),
            labels=get_version("labels", "undone_uploads"),
            holds=get_version("holds"),
            classifications=get_version("classifications", "models"),
            loaded_corpora=get_loaded_corpora(workspace),
        )


@dataclass
class _CachedCollection:
    state: CollectionState
    versions: _TableVersions
    pdfs_changed_at: float | None = None
    used_at: float = field(default_factory=time.monotonic)


class ReviewService:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.journal = Journal(workspace)
        self.page_images = PageImageCache(workspace)
        self.grid_orders = GridOrderCache(workspace.cache / "grid")
        self.export_plans = ExportPlanCache(workspace)
        self._exit_stack, self._record_lock = ExitStack(), threading.Lock()
        self._record_workers = self._exit_stack.enter_context(start_local_workers(1))
        self.jobs = JobRunner(on_success=lambda: self.synchronise(is_urgent=True))
        self.sync_error: Message | None = None
        """The error of the last `synchronise`, which every page displays."""
        self._cached_status_counts = lru_cache(1)(self._query_status_counts)
        self._cache: dict[str, _CachedCollection] = {}
        self._lock = threading.RLock()
        self._decision_locks: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self._is_closing = threading.Event()
        self._thread = threading.Thread(target=self._synchronise_until_closed, name="synchronise", daemon=True)

    def start(self) -> None:
        self.journal.flush()
        self._thread.start()

    def close(self) -> None:
        self._is_closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self.journal.flush()
        self.page_images.close()
        with self._record_lock:
            self._exit_stack.close()
        for collection in list(self._cache):
            self._cache.pop(collection).state.stop()

    def extract_records(self, sha256s: set[str]) -> None:
        """Extract the catalogue records of `sha256s`, in one subprocess that all requests share."""
        with self._record_lock:
            describe_pdfs(self.workspace, sha256s, workers=self._record_workers)

    def suggest_sibling_values(
        self, sha256: str, values: Mapping[str, str], *, among: Iterable[str]
    ) -> dict[str, dict[str, str]]:
        """Call `siblings.suggest_sibling_values` with the subprocess that all requests share."""
        with self._record_lock:
            return suggest_sibling_values(self.workspace, sha256, values, among=among, workers=self._record_workers)

    def count_statuses(self) -> dict[str, dict[str, int]]:
        """Return each corpus's number of PDFs by status."""
        return self._cached_status_counts(self.workspace.get_table_version(["documents"]))

    def _query_status_counts(self, version: TableVersion) -> dict[str, dict[str, int]]:
        """`version` is only the cache key."""
        counts: dict[str, dict[str, int]] = {}
        for corpus, status, pdf_count in self.workspace.query(load_query("review/corpora")).iter_rows():
            counts.setdefault(corpus, {})[status] = pdf_count
        return counts

    def list_collections(self) -> dict[str, list[str]]:
        """Return each collection's corpora."""
        return get_corpora_by_collection(self.workspace)

    def create_collection(self, name: str, corpora: list[str], *, policy: str = "") -> None:
        if validate_name(name, "collection") in self.list_collections():
            raise InputError(t"There is already a collection called {name!r}. Open it, or choose another name.")
        save_policy(self.workspace, name, policy)
        self.set_corpora(name, corpora)

    def set_corpora(self, collection: str, corpora: list[str]) -> None:
        if not corpora or not set(corpora) <= set(self.count_statuses()):
            raise InputError("Tick at least one of the loaded corpora.")
        with self._lock:
            select_corpora(self.workspace, collection, corpora)
            if collection in self._cache:
                self._load_collection(collection)

    @contextmanager
    def close_collection(self, collection: str) -> Iterator[None]:
        """Evict `collection` from the cache, and let no request load it or decide in it during the block."""
        with self._lock, self._decision_locks[collection]:
            if cached := self._cache.pop(collection, None):
                cached.state.stop()
            yield

    def open_collection(self, collection: str) -> CollectionState:
        if (cached := self._cache.get(collection)) is None:
            with self._lock:
                cached = self._cache.get(collection) or self._load_collection(collection)
        cached.used_at = time.monotonic()
        cached.state.read_journal()
        cached.state.titles.refresh(is_corrections_only=True)
        return cached.state

    def synchronise(self, *, is_urgent: bool = False) -> None:
        """Flush the journal, and refresh the cached collections. `is_urgent` skips the debounce."""
        self.journal.flush()
        with self._lock:
            for collection, cached in list(self._cache.items()):
                if time.monotonic() - cached.used_at > IDLE_TIMEOUT_SECONDS:
                    self._cache.pop(collection).state.stop()
                else:
                    self._refresh_collection(cached, is_urgent=is_urgent)

    def _refresh_collection(self, cached: _CachedCollection, *, is_urgent: bool) -> None:
        state, now = cached.state, time.monotonic()
        old, new = (cached.versions, _TableVersions.from_workspace(self.workspace, state.collection, state.corpora))
        state.read_policy()
        state.titles.refresh()
        if new.labels != old.labels:
            state.read_labels()
        if new.classifications != old.classifications:
            state.read_classifications()
        if new.holds != old.holds:
            state.holds.reload()
        may_have_new_corpora = (new.classifications, new.loaded_corpora) != (old.classifications, old.loaded_corpora)
        if new.pdfs != old.pdfs or (
            may_have_new_corpora and self.list_collections().get(state.collection) != state.corpora
        ):
            cached.pdfs_changed_at = now
        cached.versions = new
        # Reloading a large corpus is slow, so let a running load finish first.
        debounce_seconds = 0 if is_urgent else len(state.pdf_list) / PDFS_READ_PER_SECOND
        if cached.pdfs_changed_at is not None and now - cached.pdfs_changed_at >= debounce_seconds:
            try:
                self._load_collection(state.collection)
            except UnknownCollectionError:  # The collection was removed.
                self._cache.pop(state.collection).state.stop()

    def _load_collection(self, collection: str) -> _CachedCollection:
        if (corpora := self.list_collections().get(collection)) is None:
            raise UnknownCollectionError(t"There is no collection called {collection!r}. Create it on the first page.")
        versions = _TableVersions.from_workspace(self.workspace, collection, corpora)
        state = CollectionState(self.workspace, collection, corpora, self._decision_locks[collection])
        cached = _CachedCollection(state, versions)
        if previous := self._cache.get(collection):
            previous.state.stop()
        cached.state.start()
        self._cache[collection] = cached
        return cached

    def _synchronise_until_closed(self) -> None:
        while not self._is_closing.wait(SYNC_INTERVAL_SECONDS):
            try:
                self.synchronise()
                self.sync_error = None
            except Exception as error:
                self.sync_error = self.sync_error or log_background_error(error)
