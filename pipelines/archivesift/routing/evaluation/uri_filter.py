"""Filtering the URIs to evaluate on (Bornand et al. 2016, section 5), and the block list."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from archivesift.arrays import Mask
from archivesift.errors import InputError
from archivesift.files.tabular import read_uri_list
from archivesift.memento.uris import MAX_URI_CHARACTERS, get_uri_key
from archivesift.routing.features.outcomes import Outcomes

_HEADERS = re.compile(r"(?:blocked[ _]?)?(?:domain|host|site)s?|blocked|block[ _]?list", re.I)
_TOP_LEVEL_DOMAIN = re.compile(r"\*?\.([A-Za-z0-9-]+)")
# The IP address of a hosts-file line, redundant wildcards, and a trailing comment.
_DECORATION = re.compile(r"^(?:0\.0\.0\.0|127\.0\.0\.1)\s+|^\*?\.|(?<=/)\*$|(?<!\s)\s+#.*")
_PATH_BOUNDARY = re.compile(r"[/?&]")


@dataclass(frozen=True)
class BlockList:
    """A host blocks itself and its subdomains. A URI with a path blocks itself and its descendants.

    Entries are URI keys, so each blocks every variant of its URI.
    """

    hosts: frozenset[str] = frozenset()
    paths: frozenset[str] = frozenset()

    @classmethod
    def read(cls, path: Path | None) -> Self:
        """Read one entry per line of `path`. None gives an empty list."""
        rows = (row for frame in (read_uri_list(path) if path else ()) for row in frame.iter_rows())
        keys = {_parse_entry(entry, path, line) for line, entry in rows if entry and not _HEADERS.fullmatch(entry)}
        return cls(frozenset(k for k in keys if "/" not in k), frozenset(k for k in keys if "/" in k))

    def __bool__(self) -> bool:
        return bool(self.hosts or self.paths)

    def is_blocked(self, key: str) -> bool:
        """Return whether `key`, a result of `memento.uris.uri_key`, is blocked."""
        site = key.partition("/")[0]
        labels = re.sub(r":\d+$", "", site).split(".")
        if site in self.hosts or any(".".join(labels[n:]) in self.hosts for n in range(len(labels))):
            return True
        ancestors = (key[: boundary.start()] for boundary in _PATH_BOUNDARY.finditer(key))
        return bool(self.paths) and (key in self.paths or not self.paths.isdisjoint(ancestors))


def _parse_entry(entry: str, path: Path | None, line: int) -> str:
    """Return the URI key of `entry` without a trailing slash. `.xxx` and `*.xxx` are top-level domains."""
    if top_level := _TOP_LEVEL_DOMAIN.fullmatch(entry):
        return top_level[1].lower()
    stripped = _DECORATION.sub("", entry[:MAX_URI_CHARACTERS])
    key = get_uri_key(stripped)
    if key is None or "*" in stripped:
        raise InputError(
            t"{path}, line {line}: {entry[:80]!r} is neither a host nor a URI. "
            t"Put one on each line, such as example.com or example.com/private, and start a comment with #. "
            t"In a table, head their column `url`."
        )
    return key.rstrip("/")


@dataclass(frozen=True)
class FilterCounts:
    """URI counts, each under the first reason that applies. The field names are stored as metric names."""

    invalid: int
    duplicate: int
    seen: int
    blocked: int
    kept: int

    @property
    def total(self) -> int:
        return self.invalid + self.duplicate + self.seen + self.blocked + self.kept

    def __str__(self) -> str:
        return (
            f"{self.invalid:,} invalid, {self.duplicate:,} duplicate, "
            f"{self.seen:,} already seen in training or calibration, {self.blocked:,} on the block list"
        )


def filter_uris(
    outcomes: Outcomes, *, is_seen: Mask, block_list: BlockList, invalid_count: int = 0
) -> tuple[Outcomes, FilterCounts]:
    """Return `outcomes` without duplicate, seen and blocked URIs, and the count for each reason."""
    is_selected, dropped = np.ones(len(outcomes), dtype=bool), []
    for is_excluded in (_is_duplicate(outcomes.uris), is_seen, _is_blocked(outcomes.uris, block_list)):
        dropped.append(int((is_selected & is_excluded).sum()))
        is_selected &= ~is_excluded
    duplicate, seen, blocked = dropped
    counts = FilterCounts(invalid_count, duplicate, seen, blocked, kept=int(is_selected.sum()))
    if not counts.kept:
        raise InputError(
            t"No URI of {outcomes.name!r} is left to score: {counts}. "
            t"Load lookups of other URIs, such as later requests, and name that dataset."
        )
    if not outcomes.is_held[is_selected].any():
        raise InputError(
            t"No archive holds any of the {counts.kept:,} URIs of {outcomes.name!r} that can be scored, "
            t"so recall is undefined. Name a dataset that has hits."
        )
    return outcomes.take(is_selected), counts


def _is_duplicate(uris: pl.DataFrame) -> Mask:
    """Return a mask of all `uris` except the most recently polled one of each URI key."""
    newest_first = uris.with_row_index().sort("polled_at", descending=True, nulls_last=True, maintain_order=True)
    marked = newest_first.select("index", is_duplicate=~pl.col("uri_key").is_first_distinct())
    return marked.sort("index")["is_duplicate"].to_numpy()


def _is_blocked(uris: pl.DataFrame, block_list: BlockList) -> Mask:
    if not block_list:
        return np.zeros(len(uris), dtype=bool)
    return np.array([block_list.is_blocked(key) for key in uris["uri_key"].to_list()], dtype=bool)
