"""Writes the accepted and rejected rows of one dump, for every reader."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from archivesift.clock import utc_now
from archivesift.errors import InputError
from archivesift.files.dates import DateOrder
from archivesift.memento.archives import ARCHIVE_ID, ArchiveList
from archivesift.memento.uris import describe_uris, get_uri_key, unwrap_uris
from archivesift.progress import ProgressTask
from archivesift.runs.inbox import escape_surrogates
from archivesift.store.batch import Batch

MAX_REJECT_CHARACTERS = 500
INVALID_URI = "the URI is invalid"

_SUMMARY_ROWS = ("total", "grand total", "sum", "mean", "average", "median")
_NULL_PLACEHOLDER = r"(?i)^(null|none|nan|#?n/?a|-|\\N)$"

_BUFFERED_ROWS = 50_000


def nullify_placeholders(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace NULL, NA and similar placeholders in `frame` with null."""
    cells = (name for name in frame.columns if name not in ("line", "fault", "uri_r"))
    return frame.with_columns(pl.when(~pl.col(name).str.contains(_NULL_PLACEHOLDER)).then(name) for name in cells)


def add_uri_keys(frame: pl.DataFrame) -> pl.DataFrame:
    """Unwrap `uri_r`, and add `uri_key` and `domain`, which are null where it is invalid."""
    uris = unwrap_uris(frame["uri_r"])
    return frame.with_columns(uris, *describe_uris(uris).drop("host"))


def resolve_archive_names(names: pl.Series, archives: ArchiveList) -> pl.Series:
    """Return the id in `archives` for each of `names`, or null for an invalid name."""
    ids = {name: archives.resolve_name(name) for name in names.drop_nulls().unique()}
    valid_ids = {
        name: archive_id
        for name, archive_id in ids.items()
        if re.match(ARCHIVE_ID, archive_id) and archive_id not in _SUMMARY_ROWS
    }
    return names.replace_strict(valid_ids, default=None, return_dtype=pl.String)


def split_rejects(
    rows: pl.DataFrame, checks: Mapping[str, pl.Expr], *, source: str, content: pl.Expr
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `rows` that match none of `checks`, and the others as rejects with the first reason."""
    reasons = [pl.when(is_invalid).then(pl.lit(reason)) for reason, is_invalid in checks.items()]
    checked = rows.with_columns(reason=pl.coalesce(*(["fault"] if "fault" in rows else []), *reasons))
    rejects = checked.drop_nulls("reason").select(
        source=pl.lit(escape_surrogates(source)),
        position="line",
        reason="reason",
        content=content.str.slice(0, MAX_REJECT_CHARACTERS),
    )
    return checked.filter(pl.col("reason").is_null()).drop("reason"), rejects


def join_cells(frame: pl.DataFrame) -> pl.Series:
    """Return the cells of each row of `frame` as one string, for `rejects.content`."""
    return frame.select(content=pl.concat_str(pl.exclude("line", "fault").fill_null(""), separator=","))["content"]


def write_rejects(batch: Batch, rejects: pl.DataFrame) -> Counter[str]:
    """Write `rejects` to `batch`, and return their count by reason."""
    batch.write("rejects", rejects)
    return Counter(dict(rejects["reason"].value_counts().iter_rows()))


def write_uris(batch: Batch, uris: pl.DataFrame) -> None:
    """Record the `dataset` and `uri_r` of answered lookups, with their keys and domains."""
    distinct = uris.select(pl.col("^(dataset|dump|uri_r|uri_key|domain)$")).unique(maintain_order=True)
    if "uri_key" not in distinct:
        distinct = distinct.hstack(describe_uris(distinct["uri_r"]).drop("host"))
    batch.write("dump_uris", distinct.drop_nulls("uri_key"))


@dataclass(frozen=True)
class DumpSettings:
    dataset: str
    archives: ArchiveList
    archive_id: str | None
    """The one archive that the files answer for, if the user named one."""
    date_order: DateOrder | None
    staging_directory: Path
    has_requested_uris: bool = False
    """If true, a table without rows is valid: every requested URI is a miss."""
    max_datetime: datetime = field(default_factory=lambda: utc_now() + timedelta(days=1))
    """Later dates are invalid, since no new poll could supersede them."""


@dataclass
class LoadCounts:
    """Counts of records: rows of tables and indexes, saved responses, and requested URIs."""

    accepted_count: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """Records, by reason."""
    unlisted_hosts: set[str] = field(default_factory=set)
    incomplete_timemap_count: int = 0
    requested_miss_count: int = 0
    damage: str | None = None
    """The first truncation or corruption in the current file."""

    def make_no_rows_error(self, path: Path) -> InputError:
        """Return the error for `path` if none of its rows was accepted."""
        if not self.rejected:
            return InputError(t"{path} has no rows. Is it the right file?")
        reason = self.rejected.most_common(1)[0][0].partition(". ")[0]
        return InputError(t"No row of {path} was kept, mostly because {reason}. Is it the right file?")

    def add(self, other: LoadCounts) -> None:
        self.accepted_count += other.accepted_count
        self.rejected += other.rejected
        self.unlisted_hosts |= other.unlisted_hosts
        self.incomplete_timemap_count += other.incomplete_timemap_count


@dataclass(eq=False)
class Dump:
    """A set of lookups that all went to the same archives. Call `finish` before the batch commits."""

    dump_id: str
    batch: Batch
    settings: DumpSettings
    counts: LoadCounts
    progress: ProgressTask | None = None
    default_polled_at: datetime | None = None
    """On a reload, the time of the first load, which undated rows keep."""

    def __post_init__(self) -> None:
        self._lists_misses: dict[str, bool] = {}
        self._has_polls, self._part_count = False, 0
        self._buffers: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def create_part(self) -> Dump:
        """Return a separate dump for one table within this one, since it may cover other archives."""
        self._part_count += 1
        return replace(self, dump_id=f"{self.dump_id}/{self._part_count}")

    def write(self, table: str, rows: pl.DataFrame) -> None:
        """Add `rows` to `table`, which is `rejects` or one of the `dump_*` tables."""
        if rows.is_empty():
            return
        if table == "rejects":
            self.counts.rejected.update(write_rejects(self.batch, rows))
            return
        rows = rows.with_columns(dataset=pl.lit(self.settings.dataset), dump=pl.lit(self.dump_id))
        if table in ("dump_answers", "dump_polls"):
            write_uris(self.batch, rows.drop_nulls("is_held") if "is_held" in rows else rows)
            rows = rows.drop("uri_key", "domain", strict=False)
            if self.default_polled_at:
                declared = [pl.col("polled_at").cast(pl.Datetime("us"))] if "polled_at" in rows else []
                rows = rows.with_columns(polled_at=pl.coalesce(*declared, pl.lit(self.default_polled_at)))
        if table == "dump_answers":
            self.add_archives(rows.group_by("archive_id").agg(~pl.col("is_held").fill_null(False).all()).rows())
            rows = rows.drop("dump").drop_nulls("is_held")
        self._has_polls |= table == "dump_polls"
        self.batch.write(table, rows)
        self.show_progress()

    def show_progress(self) -> None:
        if self.progress:
            self.progress.advance(0, detail=f"{self.counts.accepted_count:,} records")

    def append(self, table: str, **row: Any) -> None:
        """Buffer `row` for `write`."""
        self._buffers[table].append(row)
        if len(self._buffers[table]) >= _BUFFERED_ROWS:
            self._flush(table)

    def add_archives(self, archives: list[tuple[str, bool]]) -> None:
        """Record that the dump covers `archives`, each with whether it lists its misses explicitly."""
        for archive_id, lists_misses in archives:
            self._lists_misses[archive_id] = self._lists_misses.get(archive_id, False) or lists_misses

    def reject(self, source: str, reason: str, content: str = "") -> None:
        source, reason = escape_surrogates(source), escape_surrogates(reason)
        content = content[:MAX_REJECT_CHARACTERS].encode(errors="replace").decode()
        self.append("rejects", source=source, position=None, reason=reason, content=content)

    def record_failure(self, source: str, reason: str, *, uri_r: str | None = None, content: str = "") -> None:
        """Reject the file `source`, and keep `uri_r` from being recorded as a miss."""
        self.reject(source, reason, uri_r or content)
        file_name = escape_surrogates(get_file_name(source))
        self.append("dump_failures", file_name=file_name, uri_key=get_uri_key(uri_r or ""))

    def record_damage(self, source: str, reason: str) -> None:
        """Record that the file or archive entry `source` is truncated or corrupt, for `reason`."""
        member = source.partition("!")[2]
        self.counts.damage = self.counts.damage or escape_surrogates(f"in {member}: {reason}" if member else reason)

    def flush(self) -> None:
        """Write the buffered rows, so that `counts` includes them."""
        for table in list(self._buffers):
            self._flush(table)

    def finish(self) -> None:
        self.flush()
        if self.settings.archive_id is None and (self._lists_misses or self._has_polls):
            archives: list[tuple[str | None, bool]] = [*self._lists_misses.items()] or [(None, False)]
            self.write("dump_archives", pl.DataFrame(archives, ["archive_id", "lists_misses"], orient="row"))

    def _flush(self, table: str) -> None:
        self.write(table, pl.DataFrame(self._buffers.pop(table), infer_schema_length=None))


def get_file_name(source: str) -> str:
    return PurePosixPath(source.replace("!", "/")).name
