"""The aggregator's configuration (settings and archive list) and its stored form."""

import logging
import math
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from archivesift.aggregator.options import PUBLIC_LIST_NAME, AggregatorSettings
from archivesift.errors import InputError
from archivesift.files.paths import is_file
from archivesift.memento.archives import USER_LIST, ArchiveList, Endpoint
from archivesift.memento.endpoints import read_endpoints
from archivesift.memento.limits import LIMIT_RULES, RateLimits
from archivesift.messages import Message, SetOption
from archivesift.store.layout import validate_name
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

PUBLIC_ARCHIVES = Path(__file__).with_name("public-archives.json")
MAX_ARCHIVES = 200
HOUR_SECONDS = 3_600
MEGABYTE = 1_000_000

_STORED_KEYS = ("archive_id", "listed_id", "name", "timemap", "timegate", "cdx", "is_native", "is_ignored")


@dataclass(frozen=True)
class AggregatorConfig:
    settings: AggregatorSettings
    endpoints: tuple[Endpoint, ...]
    ignored: tuple[Endpoint, ...] = ()
    source: Path | None = None
    """The path from which the list can be reloaded. None for a pipe, or if it was not stored."""
    fingerprint: tuple[object, ...] = field(default=(), compare=False)

    @classmethod
    def load(cls, workspace: Workspace, archives: Path, settings: AggregatorSettings) -> Self:
        """Read the `archives.json` at `archives`. The name `public` selects the built-in list."""
        validate_name(settings.dataset, "dataset")
        validate_name(settings.name, "model")
        path, fingerprint = _resolve_list_path(archives), _compute_fingerprint(workspace, archives)
        all_endpoints = read_endpoints(path, ArchiveList.load(workspace.root))
        endpoints = tuple(endpoint for endpoint in all_endpoints if not endpoint.is_ignored)
        if not 0 < len(endpoints) <= MAX_ARCHIVES:
            raise InputError(t"{path} has {len(endpoints)} archives that are not ignored. List 1 to {MAX_ARCHIVES}.")
        ignored = tuple(endpoint for endpoint in all_endpoints if endpoint.is_ignored)
        source = archives if path == PUBLIC_ARCHIVES else archives.absolute()
        return cls(settings, endpoints, ignored, source if is_file(path) else None, fingerprint)

    def is_outdated(self, workspace: Workspace) -> bool:
        """Return whether `source` or the workspace's `archives.csv` has changed since loading."""
        return self.source is not None and _compute_fingerprint(workspace, self.source) != self.fingerprint

    def get_limits(self, endpoint: Endpoint) -> RateLimits:
        """Return the limits of `endpoint`. Its rate defaults to the lower of `rate` and `known_rate`.

        `known_replay_rate` applies unless the entry sets `rate`. The two rates sum to at most `settings.rate`.
        """
        settings = self.settings
        rate = min(settings.rate, endpoint.known_rate or math.inf)
        limits = RateLimits(rate, settings.concurrency, settings.daily_quota)
        replay_rate = min(settings.rate - rate, endpoint.known_replay_rate or 0.0)
        if replay_rate > rate and "rate" not in endpoint.limits:
            limits = replace(limits, replay_rate=replay_rate)
        return replace(limits, **endpoint.limits)

    def to_state(self) -> dict[str, Any]:
        """Return the stored form, without headers, credentials and query strings, which may be secret."""
        endpoints = [{key: getattr(e, key) for key in _STORED_KEYS} for e in self.endpoints]
        for endpoint in endpoints:
            endpoint |= {key: endpoint[key].partition("?")[0] for key in ("timemap", "timegate", "cdx")}
        settings = {field.name: getattr(self.settings, field.name) for field in fields(AggregatorSettings)}
        settings["limits"] = {name: settings.pop(name) for name in LIMIT_RULES}
        return {"settings": settings, "endpoints": endpoints, "source": str(self.source or "")}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild from `state`. To query the archives, load `source` again."""
        values = state["settings"] | state["settings"]["limits"]
        settings = AggregatorSettings(**{name: value for name, value in values.items() if name != "limits"})
        endpoints = (Endpoint(**endpoint) for endpoint in state["endpoints"])
        return cls(settings, tuple(endpoints), source=Path(state["source"]) if state["source"] else None)


def warn_if_anonymous(settings: AggregatorSettings) -> None:
    if not (settings.contact or settings.user_agent):
        log.warning(Message(t"No contact is set, so archives cannot reach you. To give one, {SetOption('contact')}."))


def _resolve_list_path(archives: Path) -> Path:
    return PUBLIC_ARCHIVES if str(archives) == PUBLIC_LIST_NAME else archives


def _compute_fingerprint(workspace: Workspace, archives: Path) -> tuple[object, ...]:
    paths = (_resolve_list_path(archives), workspace.root / USER_LIST)
    stats = [path.stat() for path in paths if is_file(path)]
    return tuple((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)
