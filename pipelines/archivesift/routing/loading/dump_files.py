"""Dispatches each new file to the reader of its format, and commits it atomically."""

import hashlib
import json
import mmap
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from archivesift.errors import InputError
from archivesift.files.atomic_io import hash_file, hash_text, write_file_atomically
from archivesift.files.containers import Member, UnpackingError, is_container, iter_members
from archivesift.files.tabular import MissingColumnError
from archivesift.files.text import decode_head
from archivesift.memento.timemap_readers import detect_syntax
from archivesift.progress import ProgressTask, track_progress
from archivesift.routing.loading import indexes, timemaps
from archivesift.routing.loading.tables import read_table
from archivesift.routing.loading.timemaps import read_timemap
from archivesift.routing.loading.writer import Dump, DumpSettings, LoadCounts
from archivesift.runs.inbox import escape_surrogates
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

Reader = Callable[[Member, Dump], object]

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".cdx", ".csv.gz", ".tsv.gz", ".cdx.gz")


def _is_saved_response(head_text: str) -> bool:
    is_failure = head_text.strip() in ("", "404 page not found") or head_text.lstrip().startswith("<")
    return is_failure or bool(timemaps.STATUS_LINE.match(head_text) or detect_syntax(head_text))


READERS: dict[Reader, Callable[[str], object]] = {
    indexes.read_index: indexes.is_index,
    read_timemap: _is_saved_response,
}
"""Each reader, with a predicate on a file's first text. A file that matches none is read as a table."""


def select_reader(member: Member) -> Reader:
    head_text = decode_head(member)
    if not head_text and member.source.lower().endswith(_TABLE_SUFFIXES):
        return read_table  # Any other empty file is a request that got no response.
    return next((reader for reader, is_match in READERS.items() if is_match(head_text)), read_table)


def hash_values(*parts: object) -> str:
    return hash_text(json.dumps(parts))[:32]


class ContentHashes:
    """SHA-256 hashes of files, cached in `cache_path` by size, mtime and ctime."""

    def __init__(self, cache_path: Path) -> None:
        self._cache_path = cache_path
        self._entries: dict[str, list[str]] = {}
        self._is_changed = False
        with suppress(FileNotFoundError, ValueError):
            self._entries = json.loads(cache_path.read_bytes())

    def get_hash(self, path: Path) -> str:
        name, status = str(path.absolute()), path.stat()
        # A copy can preserve the size and mtime, but not the ctime.
        stat_key = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if self._entries.get(name, [""])[0] != stat_key:
            self._entries[name] = [stat_key, hash_file(path)]
            self._is_changed = True
        return self._entries[name][1]

    def save(self) -> None:
        if self._is_changed:
            write_file_atomically(self._cache_path, json.dumps(self._entries))


class DumpFiles:
    """Loads files as dumps: one per table, index, tar or zip archive, or directory of loose TimeMaps."""

    def __init__(self, workspace: Workspace, settings: DumpSettings) -> None:
        self._workspace, self._settings = workspace, settings
        self._hashes = ContentHashes(workspace.cache / "dumps" / f"{hash_values(settings.dataset)}.json")
        loaded = workspace.query(load_query("routing/loaded_files"), dataset=settings.dataset)
        self._loaded: dict[str, str] = dict(loaded.select("fingerprint", "dump").iter_rows())
        with_rejects = loaded.drop_nulls("reason")
        self._first_loaded_at: dict[str, datetime] = dict(with_rejects["fingerprint", "loaded_at"].iter_rows())
        self._reasons: dict[str, str] = dict(with_rejects["fingerprint", "reason"].iter_rows())
        self._damage: dict[str, str] = dict(loaded["fingerprint", "damage"].drop_nulls().iter_rows())
        self._partial_loads = loaded.drop_nulls("partial_content").rows_by_key("source", named=True)
        self.counts = LoadCounts()
        self.files_read = self.files_skipped = 0
        self.dump_ids: set[str] = set()
        """The dumps that the files belong to, whenever they were loaded."""
        self.failures: dict[Path, InputError] = {}
        """The files that this run could not load."""
        self.unusable: dict[Path, str] = {}
        """The cause for each file that is truncated, corrupt or mostly rejected, in this load or an earlier one."""

    def invalidate_files_with_rejects(self) -> None:
        """Make `read` reload the files that had any rejects."""
        for fingerprint in self._reasons:
            del self._loaded[fingerprint]

    def read(self, files: dict[Path, Path], *, retry: bool) -> None:
        """Load the new `files`, each mapped to its directory. With `retry`, also those that failed before."""
        new = [path for path in files if not self._is_loaded(path, retry=retry)]
        self._hashes.save()
        loose: dict[Path, list[Path]] = defaultdict(list)
        with track_progress("Loading dumps", total=sum(path.stat().st_size for path in new)) as progress:
            for path in new:
                if _is_loose_timemap(path):
                    loose[files[path]].append(path)
                elif not self._is_loaded(path, retry=retry):  # It may be a copy of the one before.
                    self._read_standalone_dump(path, progress)
            for directory, paths in loose.items():
                self._read_loose_timemaps(directory, paths, progress)

    def reject_files(self, paths: list[Path]) -> None:
        """Add the failed `paths` to `rejects`, unless they are already there."""
        if paths:
            with self._open_dump(hash_values("failures", *map(self._get_failure_key, paths))) as dump:
                for path in paths:
                    if self._get_failure_key(path) not in self._loaded:
                        dump.record_failure(str(path), _format_reason(self.failures[path], str(path)))
                        self._record_file(path, self._get_failure_key(path), dump)
            self.dump_ids |= {self._loaded[self._get_failure_key(path)] for path in paths}

    def _is_loaded(self, path: Path, *, retry: bool) -> bool:
        key = self._get_content_key(path) if self._get_content_key(path) in self._loaded else self._get_name_key(path)
        if dump_id := self._loaded.get(key):
            self.files_skipped += 1
            if key in self._damage:
                self.unusable[path] = self._damage[key]
        elif not retry and (dump_id := self._loaded.get(key := self._get_failure_key(path))):
            self.unusable[path] = self._reasons.get(key, "the file has no rows")
        else:
            return False
        self.dump_ids.add(dump_id)
        return True

    def _read_standalone_dump(self, path: Path, progress: ProgressTask) -> None:
        # Hash first, or a file that grows during the read would be recorded as fully loaded.
        key, failure_key = self._get_content_key(path), self._get_failure_key(path)
        first_loaded_at = self._first_loaded_at.get(key)
        partial_content = f"{path.stat().st_size} {key}" if _is_last_line_incomplete(path) else None
        self._remove_partial_loads(path)
        dump_id = hash_values(key, "again") if first_loaded_at else key
        try:
            with self._open_dump(dump_id, progress, partial_content) as dump:
                dump.default_polled_at = first_loaded_at
                members = iter_members(path, on_damage=partial(_reject_member, dump))
                readers = {_read_member(member, dump) for member in members}
                dump.flush()
                if not dump.counts.accepted_count and (dump.counts.rejected or not self._settings.has_requested_uris):
                    error = dump.counts.make_no_rows_error(path)
                    self.unusable[path] = _format_reason(error, str(path))
                    if read_timemap not in readers:  # An error page is a valid input, with an unknown outcome.
                        if failure_key in self._loaded or not dump.counts.rejected:
                            raise error  # There are no new rejects to commit.
                        key, self.failures[path] = failure_key, error
                elif read_timemap not in readers and dump.counts.rejected.total() > dump.counts.accepted_count:
                    reason = dump.counts.rejected.most_common(1)[0][0]
                    dump.record_damage("", f"most of its rows were set aside, mainly because {reason}")
                self._record_file(path, key, dump, partial_content)
        except InputError as error:
            self.failures[path], self.unusable[path] = error, _format_reason(error, str(path))
        progress.advance(path.stat().st_size)

    def _remove_partial_loads(self, path: Path) -> None:
        """Remove the rows of an earlier load of `path` that ended mid-line, if the file has since grown."""
        for partial_load in self._partial_loads.pop(escape_surrogates(str(path)), []):
            size_text, key = partial_load["partial_content"].split()
            size_bytes, archive_id = int(size_text), self._settings.archive_id
            if size_bytes < path.stat().st_size and key == hash_values(_hash_prefix(path, size_bytes), archive_id):
                self._workspace.remove(self._build_scope(partial_load["partial_content"]))

    def _build_scope(self, partial_content: str | None) -> dict[str, str]:
        tags = {"partial_content": partial_content} if partial_content else {}
        return {"dataset": self._settings.dataset, **tags}

    def _read_loose_timemaps(self, directory: Path, paths: list[Path], progress: ProgressTask) -> None:
        with self._open_dump(hash_values(str(directory), self._settings.archive_id)) as dump:
            for path in paths:
                content_key, name_key = self._get_content_key(path), self._get_name_key(path)
                for member in iter_members(path):
                    # Error pages have identical content, so they are keyed by file name.
                    self._record_file(path, content_key if read_timemap(member, dump) else name_key, dump)
                progress.advance(path.stat().st_size, detail=f"{self.files_read:,} files")

    @contextmanager
    def _open_dump(
        self, dump_id: str, progress: ProgressTask | None = None, partial_content: str | None = None
    ) -> Iterator[Dump]:
        with self._workspace.open_batch(self._build_scope(partial_content)) as batch:
            dump = Dump(dump_id, batch, self._settings, LoadCounts(), progress)
            yield dump
            dump.finish()
        self.counts.add(dump.counts)
        self.dump_ids.add(dump_id)

    def _record_file(self, path: Path, fingerprint: str, dump: Dump, partial_content: str | None = None) -> None:
        damage, dump.counts.damage = dump.counts.damage, None
        row = {"fingerprint": fingerprint, "damage": damage, "partial_content": partial_content}
        dump.append("dump_files", source=escape_surrogates(str(path)), **row)
        if damage:
            self.unusable[path] = self._damage[fingerprint] = damage
        self._loaded[fingerprint] = dump.dump_id
        self.files_read += 1

    def _get_content_key(self, path: Path) -> str:
        return hash_values(self._hashes.get_hash(path), self._settings.archive_id)

    def _get_name_key(self, path: Path) -> str:
        return hash_values(self._get_content_key(path), path.name)

    def _get_failure_key(self, path: Path) -> str:
        return hash_values(self._get_name_key(path), self._settings.date_order)


def _is_loose_timemap(path: Path) -> bool:
    try:
        with closing(iter_members(path)) as members:
            first = next(members, None)
            return first is not None and not first.is_packed and select_reader(first) is read_timemap
    except UnpackingError:
        return False


def _is_last_line_incomplete(path: Path) -> bool:
    """Return whether `path` is plain text without a final newline, as a file that is being written is."""
    with path.open("rb") as file:
        head = file.read(512)
        if not head or is_container(head) or head.startswith(b"PAR1"):
            return False
        file.seek(-1, os.SEEK_END)
        return file.read(1) not in b"\r\n"


def _hash_prefix(path: Path, size_bytes: int) -> str:
    with path.open("rb") as file, mmap.mmap(file.fileno(), size_bytes, access=mmap.ACCESS_READ) as prefix:
        return hashlib.sha256(prefix).hexdigest()


def _reject_member(dump: Dump, source: str, error: InputError) -> None:
    dump.record_failure(source, reason := _format_reason(error, source))
    if not isinstance(error, MissingColumnError):  # Archives often include a README.
        dump.record_damage(source, reason)


def _read_member(member: Member, dump: Dump) -> Reader:
    """Read `member` into `dump`. An archive entry that fails before its first record is only rejected."""
    record_count = dump.counts.accepted_count + dump.counts.rejected.total()
    reader = select_reader(member)
    try:
        reader(member, dump)
    except InputError as error:
        if not member.is_packed or dump.counts.accepted_count + dump.counts.rejected.total() > record_count:
            raise
        _reject_member(dump, member.source, error)
    dump.show_progress()
    return reader


def _format_reason(error: InputError, source: str) -> str:
    """Return the message of `error` without `source`, so that equal failures are counted together."""
    return str(error).replace(source, "the file")
