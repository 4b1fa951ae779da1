"""The list of URIs that were looked up: those with no answer in the dumps are misses."""

import hashlib
import logging
import re
from pathlib import Path

import polars as pl

from archivesift.errors import InputError
from archivesift.files.tabular import read_uri_list
from archivesift.messages import Message, Operation, OptionName, RunOperation
from archivesift.routing.loading import writer
from archivesift.routing.loading.dump_files import hash_values
from archivesift.routing.loading.writer import Dump, DumpSettings, LoadCounts
from archivesift.runs.inbox import escape_surrogates, is_companion
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

MAX_FAILURE_RATIO = 0.01
"""The allowed number of failed lookups with an unknown URI, per miss."""

_HASH_NAMES = {32: "md5", 40: "sha1", 64: "sha256"}


class RequestedUris:
    def __init__(self, path: Path) -> None:
        """Read `path` eagerly, so that an invalid list fails before the load starts."""
        chunks = [writer.add_uri_keys(chunk) for chunk in read_uri_list(path)]
        rows = pl.concat(chunks) if chunks else pl.DataFrame({"uri_key": []})
        if rows["uri_key"].is_null().all():
            raise InputError(t"{path} lists no valid URI. Give {OptionName('asked')} a file with one URI to a line.")
        checks = {writer.INVALID_URI: pl.col("uri_key").is_null()}
        self._path = path
        self._uris, self._rejects = writer.split_rejects(rows, checks, source=str(path), content=pl.col("uri_r"))

    def record_misses(
        self, workspace: Workspace, settings: DumpSettings, dump_ids: set[str], counts: LoadCounts
    ) -> None:
        """Write a miss for each URI without an answer in `dump_ids`, replacing this list's earlier misses."""
        scope = {"dataset": settings.dataset, "asked": hash_values(self._uris["uri_r"].to_list(), settings.archive_id)}
        parameters = {"dataset": settings.dataset, "dumps": pl.DataFrame({"dump": list(dump_ids)}, {"dump": pl.String})}
        with workspace.open_reader() as reader:
            answers = reader.query(load_query("routing/answered_keys"), **parameters)
            archives = reader.query(load_query("routing/dump_archives"), **parameters)["archive_id"].to_list()
        misses = self._find_misses(answers, settings.dataset)
        key = hash_values(misses["uri_r"].to_list(), archives)
        if key in workspace.list_keys(scope):
            return
        with workspace.open_batch(scope, key=key, replace=True) as batch:
            dump = Dump(hash_values(scope), batch, settings, counts)
            dump.add_archives([(archive_id, False) for archive_id in archives])
            if settings.archive_id:
                answer = {"archive_id": pl.lit(settings.archive_id), "is_held": pl.lit(False)}
                dump.write("dump_answers", misses.with_columns(**answer, memento_count=0))
            else:
                dump.write("dump_polls", misses.with_columns(is_complete=True))
            dump.write("rejects", self._rejects)
            dump.append("dump_files", source=escape_surrogates(str(self._path)), fingerprint=key)
            dump.finish()
        counts.accepted_count += self._uris.height
        counts.requested_miss_count += misses.height

    def _find_misses(self, answers: pl.DataFrame, dataset: str) -> pl.DataFrame:
        uris = self._uris.join(answers, on="uri_key", how="anti", maintain_order="left")
        uris = uris.select("uri_r").unique(maintain_order=True)
        file_names = answers["file_name"].drop_nulls().to_list()
        failed = _match_uris_by_hash(uris["uri_r"], file_names)
        failure_count = sum(not is_companion(Path(name), "routing") for name in file_names) - len(failed)
        miss_count = uris.height - len(failed)
        if failure_count > 0 and miss_count:
            cause = (
                t"{failure_count:,} files hold no answer and do not name their URI, "
                t"so as many of the {miss_count:,} misses may be failed lookups."
            )
            if failure_count > MAX_FAILURE_RATIO * miss_count:
                remedy = RunOperation(Operation.REMOVE, options={"dataset": dataset})
                raise InputError(
                    t"{cause} No misses were recorded. Name each such file by the MD5 of its URI, or leave "
                    t"it and its URI out. Then {remedy}, and load the dataset again."
                )
            log.warning(Message(cause))
        return uris.filter(~pl.col("uri_r").is_in(failed))


def _match_uris_by_hash(uris: pl.Series, file_names: list[str]) -> list[str]:
    """Return the `uris` whose hash is in one of `file_names`, with or without the newline that `echo` adds."""
    hashes = {hex_digest for name in file_names for hex_digest in re.findall(r"[0-9a-f]{32,}", name.lower())}
    algorithms = {_HASH_NAMES[len(hex_digest)] for hex_digest in hashes if len(hex_digest) in _HASH_NAMES}
    return [
        uri_r
        for uri_r in (uris if algorithms else ())
        if any(
            hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest() in hashes
            for algorithm in algorithms
            for text in (uri_r, f"{uri_r}\n")
        )
    ]
