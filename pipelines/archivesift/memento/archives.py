"""The registry of known archives, and the `Endpoint` of each entry in an operator's list."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from archivesift.errors import InputError
from archivesift.files.paths import path_exists
from archivesift.files.tabular import Columns, read_sheet
from archivesift.memento.uris import get_uri_key
from archivesift.messages import MessageLike

USER_LIST = "archives.csv"
"""A file of this name in a workspace adds archives, or hosts to those built in."""

ARCHIVE_ALIASES = ("archive", "web_archive", "archive_name")
"""Alternative headers of the `archive_id` column."""

ARCHIVE_ID = r"^[\w\[][\w .:\[\]/+&()-]{0,254}$"

_COLUMNS = Columns(
    {
        "archive_id": (*ARCHIVE_ALIASES, "id"),
        "hosts": ("host", "prefix", "url"),
        "name": (),
        "native": ("is_native", "memento_compliant"),
    },
    required=["archive_id", "hosts"],
)
_IS_NATIVE = dict.fromkeys(("yes", "y", "true", "1", "native"), True)
_IS_NATIVE |= dict.fromkeys(("no", "n", "false", "0", "proxy", "by proxy"), False)
_URI_M = re.compile(r"((?:[A-Za-z]+:)?//[^/?#]+)(.*)", re.S)
_BUILT_IN = Path(__file__).with_name("archives.csv")


@dataclass(frozen=True)
class Archive:
    archive_id: str
    name: str
    is_native: bool
    """Whether it implements Memento without a proxy. For the paper's archives, as in its Table 1."""
    hosts: tuple[str, ...]
    """The locations of its mementos: `host`, `*.host` (with subdomains), `host:port` or `host/path`."""

    @property
    def mirrors(self) -> tuple[str, ...]:
        """The hosts without a wildcard or path. Redirects to them are followed."""
        return tuple(host for host in self.hosts if not re.search(r"[*/]", host))


@dataclass(frozen=True)
class Endpoint:
    """One entry of an `archives.json`. Its secrets are in `headers` and `logins`, and nowhere else."""

    archive_id: str
    """The canonical id, which routers and tables use: `ia` for MemGator's `web.archive.org`."""
    listed_id: str
    """The id in the file."""
    name: str
    timemap: str
    """A URI-R is appended to this, and to `timegate`. Of these two and `cdx`, at least one is not empty."""
    timegate: str
    is_native: bool
    is_ignored: bool
    cdx: str = ""
    replay: str = ""
    """The prefix to which a CDX row's `TIMESTAMP/URI-R` is appended to form a URI-M."""
    mirrors: tuple[str, ...] = ()
    limits: dict[str, Any] = field(default_factory=dict)
    """The `rate`, `replay_rate`, `concurrency` and `daily_quota` that the entry sets."""
    known_rate: float | None = None
    """The built-in limit in requests per second, for a known archive."""
    known_replay_rate: float | None = None
    """Likewise for its TimeGate and mementos, if it limits them separately."""
    known_uri: str | None = None
    timeout_seconds: float | None = None
    user_agent: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    logins: dict[str, str] = field(default_factory=dict, repr=False)
    """The Authorization header of each URL that had userinfo."""

    @property
    def addresses(self) -> list[str]:
        return [address for address in (self.timemap, self.cdx, self.timegate, self.replay) if address]

    @property
    def address(self) -> str:
        """The first URL without its query. It identifies the archive."""
        return self.addresses[0].partition("?")[0]


class ArchiveList:
    """Archives by id and by URL. Of overlapping URL patterns, the most specific matches."""

    def __init__(self, archives: Iterable[Archive]) -> None:
        self._archives = {archive.archive_id: archive for archive in archives}
        self._paths: dict[str, dict[str, str]] = {}
        for archive in self:
            for address in archive.hosts:
                site, _, path = (_get_address_key(address) or "").partition("/")
                self._paths.setdefault(site, {})[f"/{path}".rstrip("/") + "/"] = archive.archive_id
        self._get_candidates = lru_cache(maxsize=4096)(self._find_candidates)

    @classmethod
    def load(cls, workspace_root: Path | None = None) -> ArchiveList:
        """Return the built-in list, extended by any `archives.csv` in `workspace_root`."""
        archives: dict[str, Archive] = {}
        _merge_archives_file(archives, _BUILT_IN)
        if workspace_root and path_exists(workspace_root / USER_LIST):
            _merge_archives_file(archives, workspace_root / USER_LIST)
        return cls(archives.values())

    def __iter__(self) -> Iterator[Archive]:
        return iter(self._archives.values())

    def __contains__(self, archive_id: object) -> bool:
        return archive_id in self._archives

    def get(self, archive_id: str) -> Archive | None:
        return self._archives.get(archive_id)

    def is_native(self, archive_id: str) -> bool:
        """Return whether `archive_id` is native. An unlisted one is: aggregators now query no others."""
        return archive_id not in self or self._archives[archive_id].is_native

    def identify_archive(self, uri_m: str) -> str | None:
        """Return the id of the archive that hosts `uri_m`, or its host if unlisted, or None if it has none."""
        match = _URI_M.match(uri_m)
        for path, archive_id in self._get_candidates(match[1]) if match else ():
            if match and (path == "/" or f"{match[2]}/".startswith(path)):
                return archive_id
        return None

    def resolve_name(self, name: str) -> str:
        """Return the canonical id for `name`: an id, a name or a host. An unknown one is only lowercased."""
        name = unicodedata.normalize("NFC", name).strip().lower()
        if name in self:
            return name
        name_matches = (archive.archive_id for archive in self if archive.name.lower() == name)
        archive_id = next(name_matches, None) or self.identify_archive(name if "//" in name else f"//{name}")
        return archive_id if archive_id and (archive_id in self or "//" in name) else name

    def _find_candidates(self, origin: str) -> list[tuple[str, str]]:
        """Return the (path, archive id) pairs for `origin`, most specific first."""
        site = (get_uri_key(origin if "://" in origin else f"http:{origin}") or "").rstrip("/")
        if not site:
            return []
        host = re.sub(r":\d+$", "", site)
        labels = host.split(".")
        patterns = [site, host, *(f"*.{'.'.join(labels[start:])}" for start in range(len(labels)))]
        matches = (sorted(self._paths.get(pattern, {}).items(), reverse=True) for pattern in patterns)
        return [*(pair for pairs in matches for pair in pairs), ("/", site)]


@cache
def read_known_rates(column: str) -> dict[str, float]:
    """Return the built-in limits in `column`, in requests per second. The CSV file cites the sources."""
    with _BUILT_IN.open(encoding="utf-8", newline="") as file:
        return {row["archive_id"]: float(row[column]) / 60 for row in csv.DictReader(file) if row[column]}


def _get_address_key(address: str) -> str | None:
    stripped = address.removeprefix("*.")
    key = get_uri_key(stripped if "//" in stripped else f"http://{stripped}")
    return f"*.{key}" if key and stripped != address else key


def _merge_archives_file(archives: dict[str, Archive], path: Path) -> None:
    for row in (row for frame in read_sheet(path, _COLUMNS) for row in frame.iter_rows(named=True)):
        archive_id, native = (row["archive_id"] or "").lower(), (row.get("native") or "").lower()
        hosts = tuple(re.findall(r"[^\s,;]+", row["hosts"] or ""))
        if error := row["fault"] or _find_row_error(archive_id, hosts, native):
            raise InputError(t"{path}, line {row['line']}: {error}. Correct that row.")
        existing = archives.pop(archive_id, Archive(archive_id, archive_id, is_native=True, hosts=()))
        archives[archive_id] = replace(
            existing,
            name=row.get("name") or existing.name,
            is_native=_IS_NATIVE.get(native, existing.is_native),
            hosts=existing.hosts + hosts,
        )


def _find_row_error(archive_id: str, hosts: tuple[str, ...], native: str) -> MessageLike | None:
    if not re.match(ARCHIVE_ID, archive_id):
        return t"{archive_id!r} is not an archive id"
    if native and native not in _IS_NATIVE:
        return t"native is {native!r}, not yes or no"
    return next((t"{host!r} is not a host" for host in hosts if not _get_address_key(host)), None)
