"""Matches the current router with the configured archives, and reloads it when either changes."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from cachetools import TTLCache

from archivesift.aggregator.lookup.erasure_marker import read_erasure_marker
from archivesift.aggregator.lookup.state import connect_state_database, read_levels
from archivesift.aggregator.settings import AggregatorConfig
from archivesift.arrays import Floats
from archivesift.errors import explain_error
from archivesift.memento.archives import ArchiveList, Endpoint
from archivesift.memento.client.call_batcher import CallBatcher
from archivesift.memento.client.usage import DAY_SECONDS
from archivesift.messages import Message
from archivesift.routing.prediction.live import LiveRouter
from archivesift.routing.prediction.published import PublishedRouter, load_router
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

MAX_CACHED_ROUTES = 10_000
ROUTE_TTL_SECONDS = 600  # The levels may have changed after this time.
ROLE_ALWAYS, ROLE_ROUTED = "always asked", "asked when picked"
ROLE_UNLEARNED = "always asked: the router has not learned it"


def match_archives(endpoints: Sequence[Endpoint], router_ids: Sequence[str], archives: ArchiveList) -> dict[str, str]:
    """Map the ids of `endpoints` to `router_ids`: by id, or by host, as dumps name an unlisted archive."""
    hosts = {endpoint.archive_id: archives.identify_archive(endpoint.address) for endpoint in endpoints}
    host_counts = Counter(hosts.values()) + Counter(list(hosts))
    by_host = {name: host for name, host in hosts.items() if host in router_ids and host_counts[host] == 1}
    return {name: host for name, host in by_host.items() if host} | {n: n for n in hosts if n in router_ids}


class MatchedRouter:
    """A router version matched with the archives of `config`. `options` are passed to `LiveRouter`."""

    def __init__(
        self, router: PublishedRouter, config: AggregatorConfig, archives: ArchiveList, **options: Any
    ) -> None:
        self.router, self.config = router, config
        self.router_ids = match_archives(config.endpoints, router.archives, archives)
        settings = config.settings
        self.live = LiveRouter(
            router,
            {endpoint.archive_id: self.router_ids.get(endpoint.archive_id) for endpoint in config.endpoints},
            rounds=settings.rounds,
            exploration_rate=settings.explore,
            seed=settings.seed,
            is_adaptive=not settings.fixed_levels,
            site_ttl_seconds=(settings.keep_days or math.inf) * DAY_SECONDS,
            **options,
        )
        self.predictions: CallBatcher[str, Floats] = CallBatcher(self.live.predict_rows)
        self.skipped_by_uri: TTLCache[str, tuple[str, ...]] = TTLCache(MAX_CACHED_ROUTES, ROUTE_TTL_SECONDS)
        """The archives skipped for each recent URI. Routing takes longer than a cache hit."""

    def clear_history(self) -> None:
        """Drop all that is in memory about looked-up URIs and sites. It may run in another thread than the lookups."""
        self.skipped_by_uri = TTLCache(MAX_CACHED_ROUTES, ROUTE_TTL_SECONDS)
        self.live.clear_site_history()

    def predict_archives(self, uri_r: str) -> list[str]:
        """Return the single-round route of `uri_r`, most probable first, then the unlearned archives."""
        local_ids = {router_id: name for name, router_id in self.router_ids.items()}
        selected_ids = [local_ids[router_id] for router_id in self.router.route(uri_r).ask if router_id in local_ids]
        return selected_ids + [name for name in self.live.archives if name not in self.router_ids]


class ArchiveSelector:
    """Holds the current router. `reload_router` may run in a different thread from the lookups.

    `is_batch`, `budget` and `uri_count` are passed to `LiveRouter`. `state` is a result of `to_state`, and defaults to
    the levels that the server last saved.
    """

    def __init__(
        self,
        workspace: Workspace,
        config: AggregatorConfig,
        *,
        is_batch: bool = False,
        budget: float | None = None,
        uri_count: int | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        self.matched: MatchedRouter | None = None
        self.load_error: Message | None = None
        """The reason why the current version is not loaded."""
        self._workspace, self._config = workspace, config
        self._erasure_marker: bytes | None = None
        self._create_matched_router = partial(MatchedRouter, is_batch=is_batch, budget=budget, uri_count=uri_count)
        with connect_state_database(workspace) as connection:
            self._state = state or read_levels(connection, config.settings.name)

    def predict_archives(self, uri_r: str) -> list[str]:
        if matched := self.matched:
            return matched.predict_archives(uri_r)
        return [endpoint.archive_id for endpoint in self._config.endpoints]

    def predict_probabilities(self, uri_r: str) -> dict[str, float]:
        """Return each learned archive's first-round hit probability for `uri_r`."""
        return matched.live.predict_probabilities(uri_r) if (matched := self.matched) else {}

    def to_state(self) -> Mapping[str, Any] | None:
        """Return the levels and the spent budget. The next `reload_router` restores them."""
        if matched := self.matched:
            self._state = matched.live.to_state()
        return self._state

    def reload_router(self, config: AggregatorConfig | None = None) -> None:
        """Load the current version if it or `config` changed. On an error, keep the previous router."""
        self._config = config or self._config
        settings = self._config.settings
        if settings.ask_everyone:
            return
        try:
            self._clear_history_if_erased()
            self._load_version(Registry(self._workspace).get_current_version(settings.name))
            self.load_error = None
        except Exception as error:  # No error in a new model may reach clients.
            name, cause = settings.name, explain_error(error) or error
            load_error = Message(t"The current version of {name} cannot be used, so {self.describe_routing()}. {cause}")
            if str(load_error) != str(self.load_error):
                log.warning(load_error)
            self.load_error = load_error

    def describe_routing(self) -> str:
        if matched := self.matched:
            rounds = " in two rounds" if matched.live.rounds == 2 else ""
            return f"version {matched.router.version} of {matched.router.name} picks the archives{rounds}"
        return "every archive is asked"

    def describe_role(self, archive_id: str) -> str:
        if not (matched := self.matched):
            return ROLE_ALWAYS
        if archive_id not in matched.router_ids:
            return ROLE_UNLEARNED
        router_id = matched.router_ids[archive_id]
        role = ROLE_ALWAYS if router_id in matched.router.planner.always else ROLE_ROUTED
        return role if router_id == archive_id else f"{role}, as {router_id}"

    def _clear_history_if_erased(self) -> None:
        marker = read_erasure_marker(self._workspace)
        if marker != self._erasure_marker and self.matched:
            self.matched.clear_history()
        self._erasure_marker = marker

    def _load_version(self, version: int | None) -> None:
        previous = self.matched
        if version is None or (previous and previous.router.version == version and previous.config is self._config):
            return
        router = load_router(self._workspace, self._config.settings.name, version=version)
        archives = ArchiveList.load(self._workspace.root)
        matched = self._create_matched_router(router, self._config, archives, state=self._state)
        matched.live.predict_probabilities("http://example.org/")  # Fail here, not in a request.
        self.matched = matched
        if not previous or previous.router.version != version:
            log.info("Loaded version %d of %s.", version, router.name)
