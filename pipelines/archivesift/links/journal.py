"""The journal of a batch lookup: a file next to its output, from which the next run resumes.

The cache is not enough: at the Internet Archive's rate, a long batch outlasts the TTL of a miss. The journal is outside
the workspace, so that `forget` and `no_record` need not handle it.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

from archivesift.errors import InputError
from archivesift.memento.archives import Endpoint
from archivesift.memento.client.failures import FailureReason
from archivesift.store.layout import lock_exclusive


class UriResult(NamedTuple):
    """The result for one URI. It is stored by position."""

    uri_r: str
    archived: Literal["yes", "no", "unknown"]
    """`yes` if every cited date has a copy. `get_status` gives the status for one date."""
    archives: list[str]
    skipped: list[str]
    failed: dict[str, str]
    """Each failed archive's reason."""
    closest: dict[str, tuple[int, str]]
    """The selected memento's epoch seconds and URI-M, by `format_datetime_key`."""
    request_count: int
    miss_probability: float
    """The router's probability that a skipped archive holds the URI."""
    polled_at: float
    """The time of the latest archive response."""
    verdicts: Mapping[str, str] = {}
    """The `Verdict` by `format_datetime_key`. It is empty if no archive holds the URI."""
    verification_request_count: int = 0

    def get_status(self, datetime_key: str) -> Literal["yes", "no", "unlikely", "unknown"]:
        """Return the column `archived` for one cited date. It is `no` only if every archive has answered."""
        if datetime_key in self.closest:
            return "yes"
        return "unknown" if self.failed else "unlikely" if self.skipped else "no"


def format_datetime_key(accept_datetime: datetime | None) -> str:
    return f"{accept_datetime.timestamp():.0f}" if accept_datetime else "latest"


def get_journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.progress")


class LookupJournal:
    """An append-only JSON Lines file. A URI's last result wins, and a truncated line is ignored."""

    def __init__(self, file: TextIO) -> None:
        self.results: dict[str, UriResult] = {}
        self.router_state: dict[str, Any] | None = None
        self._file = file
        self._addresses: dict[str, list[str]] = {}
        self._completion: dict[str, Any] | None = None
        self._selection_options: dict[str, Any] | None = None
        file.seek(0)
        for line in file:
            with suppress(ValueError, TypeError, AttributeError):
                self._apply_record(json.loads(line))
        file.write("\n")

    def add_result(self, result: UriResult) -> None:
        self._write_record({"finding": result})

    def invalidate_misses(self, archive_id: str, *, since: float) -> None:
        """Change to `unknown` each `no` that relies on a miss of `archive_id` after `since`."""
        for result in list(self.results.values()):
            has_denied = (
                archive_id not in (*result.archives, *result.skipped, *result.failed) and result.polled_at > since
            )
            if result.archived == "no" and has_denied:
                failed = result.failed | {archive_id: FailureReason.DENIES_KNOWN_URIS.value}
                self.add_result(result._replace(archived="unknown", failed=failed))

    def record_router_state(self, state: Mapping[str, Any] | None) -> None:
        """Record `state`, which holds the archives' levels and the spent budget."""
        if state and state != self.router_state:
            self._write_record({"router": state})

    def record_archives(self, endpoints: Iterable[Endpoint]) -> None:
        """Record the URLs of `endpoints`. A new archive or URL invalidates every earlier `no`."""
        addresses = {e.archive_id: [address.partition("?")[0] for address in e.addresses] for e in endpoints}
        if addresses != self._addresses:
            self._write_record({"archives": addresses})

    def record_selection_options(self, *, should_verify: bool, max_days: int | None) -> None:
        """Record the options that select a copy. A change invalidates every result that has captures."""
        if (options := {"should_verify": should_verify, "max_days": max_days}) != self._selection_options:
            self._write_record({"selection": options})

    def record_completion(self, *, budget: float | None) -> None:
        if not self._completion:
            self._write_record({"finished": {"at": time.time(), "budget": budget}})

    def clear_if_outdated(self, *, budget: float | None, ttl_seconds: float) -> None:
        """Truncate the journal if its job completed over `ttl_seconds` ago or with another `budget`."""
        completion = self._completion
        if completion and (completion["budget"] != budget or time.time() - completion["at"] >= ttl_seconds):
            self._file.truncate(0)
            self.results, self.router_state, self._addresses, self._completion = {}, None, {}, None
            self._selection_options = None

    def _write_record(self, record: dict[str, Any]) -> None:
        line = json.dumps(record)
        print(line, file=self._file, flush=True)
        self._apply_record(json.loads(line))

    def _apply_record(self, record: dict[str, Any]) -> None:
        if fields := record.get("finding"):
            result = UriResult(*fields)
            self.results[result.uri_r], self._completion = result, None
        if addresses := record.get("archives"):
            if any(self._addresses.get(name) != urls for name, urls in addresses.items()):
                self.results = {uri: result for uri, result in self.results.items() if result.archived != "no"}
            self._addresses = addresses
        if options := record.get("selection"):
            self.results = {uri: r for uri, r in self.results.items() if not (r.archives or r.failed)}
            self._selection_options = options
        self.router_state = record.get("router", self.router_state)
        self._completion = record.get("finished", self._completion)


@contextmanager
def open_journal(output: Path) -> Iterator[LookupJournal]:
    path = get_journal_path(output)
    with lock_exclusive(path, is_blocking=False) as is_acquired:
        if not is_acquired:
            raise InputError(t"Another lookup is writing {output}. Wait for it, or choose another output.")
        with path.open("a+", encoding="ascii", errors="replace") as file:
            yield LookupJournal(file)
