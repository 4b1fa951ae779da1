"""In-memory indexes of a collection's PDFs and of their decisions."""

from bisect import insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from archivesift.arrays import Mask, Rows
from archivesift.crawls.extraction.result import READABLE_STATUSES
from archivesift.documents.labels.decisions import WHOLE_CORPUS
from archivesift.documents.labels.holds import REVIEW_PAGE, Hold
from archivesift.documents.labels.journal import Choice, Decision, SelectionReason
from archivesift.documents.labels.sites import rank_sites, resolve_site
from archivesift.files.atomic_io import hash_text
from archivesift.review.collection.strata import Keys, Strata
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

MAX_SUGGESTED_SITES = 100


def resolve_decision(history: Iterable[Decision]) -> Decision | None:
    """Return the current decision in `history`: the newest, except that a skip does not replace a label."""
    current = None
    for decision in history:
        is_new_skip = decision.verdict is Choice.SKIP and decision.route is not SelectionReason.UNDO
        if decision.verdict is Choice.WITHDRAWN:
            current = None
        elif not (is_new_skip and current and current.is_label):
            current = decision
    return current


def hash_decision(decision: Decision | None) -> str:
    """Return a fingerprint of `decision`. It omits the timestamp, so an undo restores the fingerprint too."""
    if decision is None:
        return ""
    fields = (decision.verdict.value, decision.decided_by, decision.source, decision.note)
    return hash_text(repr(fields))[:12]


class DecisionIndex:
    """Each PDF's decision history, and boolean masks of the current decisions, with one element per PDF."""

    def __init__(self, sha256s: Sequence[str], is_readable: Mask, strata: Strata | None = None) -> None:
        self.rows = {digest: row for row, digest in enumerate(sha256s)}
        self.is_readable = is_readable
        self.pool = hash_text("".join(sha256s))[:16]
        self.strata = strata.row_strata if strata else np.zeros(len(sha256s), dtype=np.intp)
        self.decision_count = 0
        self._pools = {self.pool, *(strata.pools if strata else ())}
        self.is_in, self.is_out, self.is_skipped, self.is_sampled, self.is_rechecked, self.is_example = (
            np.zeros(len(sha256s), dtype=np.bool_) for _ in range(6)
        )
        self.is_read_on_page = np.zeros(len(sha256s), dtype=np.bool_)
        """Excludes the PDFs that were first decided by a sheet, or with their whole corpus."""
        self.read_at = np.zeros(len(sha256s), dtype="datetime64[us]")
        self._histories: dict[str, list[Decision]] = {}

    @property
    def is_labelled(self) -> Mask:
        return self.is_in | self.is_out

    @property
    def is_read(self) -> Mask:
        return self.is_labelled | self.is_skipped

    @property
    def is_pending(self) -> Mask:
        return self.is_readable & ~self.is_read

    def get_history(self, digest: str) -> list[Decision]:
        """Return every decision on the PDF `digest`, oldest first."""
        return list(self._histories.get(digest, ()))

    def get_current(self, digest: str) -> Decision | None:
        return resolve_decision(self.get_history(digest))

    def add_decisions(self, decisions: Iterable[Decision]) -> int:
        """Add `decisions` in any order, and return the count of those that are new."""
        added_count = 0
        for decision in decisions:
            history = self._histories.setdefault(decision.sha256, [])
            if all(other.decided_at != decision.decided_at for other in history):
                added_count += 1
                insort(history, decision, key=lambda other: other.decided_at)
                if (row := self.rows.get(decision.sha256)) is not None:
                    self._update_row(row, history)
        self.decision_count += added_count
        return added_count

    def _update_row(self, row: int, history: list[Decision]) -> None:
        current = resolve_decision(history)
        verdict = current.verdict if current else None
        self.is_in[row] = verdict is Choice.IN
        self.is_example[row] = current is not None and current.source.startswith(WHOLE_CORPUS)
        self.is_out[row] = verdict is Choice.OUT
        self.is_skipped[row] = verdict is Choice.SKIP
        self.is_sampled[row] = any(
            past.route is SelectionReason.RANDOM and past.pool in self._pools for past in history
        )
        self.is_rechecked[row] = history[-1].route is SelectionReason.DOUBTFUL
        first = _get_first_decision(history)
        self.read_at[row] = first.decided_at
        self.is_read_on_page[row] = current is not None and first.source == REVIEW_PAGE and not self.is_example[row]


def _get_first_decision(history: list[Decision]) -> Decision:
    """Return the first decision in `history` after its last withdrawal."""
    withdrawals = [index for index, past in enumerate(history[:-1]) if past.verdict is Choice.WITHDRAWN]
    return history[withdrawals[-1] + 1 if withdrawals else 0]


@dataclass(frozen=True)
class PdfSummary:
    """One PDF's metadata and current state in one collection."""

    sha256: str
    title: str
    url: str | None
    source: str | None
    site: str | None
    capture_days: list[date]
    status: str
    is_readable: bool
    page_count: int | None
    size_bytes: int
    language: str | None
    score: float | None
    decision: Decision | None
    is_accepted_by_model: bool
    hold: Hold | None

    @property
    def version_token(self) -> str:
        """The value that a form submits as `seen`, to detect a concurrent decision."""
        return f"{self.sha256}:{hash_decision(self.decision)}"


@dataclass(frozen=True)
class PdfList:
    """`pdfs` has one row per distinct PDF, sorted by hash. Every per-PDF array has the same order."""

    pdfs: pl.DataFrame

    @classmethod
    def read(cls, workspace: Workspace, corpora: Sequence[str]) -> PdfList:
        pdfs = workspace.query(load_query("review/pdf_list"), corpora=list(corpora))
        return cls(pdfs.with_columns(is_readable=pl.col("status").is_in(READABLE_STATUSES)).rechunk())

    def __len__(self) -> int:
        return self.pdfs.height

    @cached_property
    def keys(self) -> Keys:
        """The first eight bytes of each hash, as ascending integers: the stored form of a list of PDFs."""
        digits = self.pdfs["sha256"].str.head(16).str.join().item()
        return np.frombuffer(bytes.fromhex(digits), ">u8").astype(np.uint64)

    @cached_property
    def site_ranks(self) -> Rows:
        return rank_sites(self.pdfs.select(resolve_site()).to_series())

    @cached_property
    def top_sites(self) -> list[str]:
        counts = self.pdfs["sites"].explode().drop_nulls().value_counts(sort=True)
        return sorted(counts["sites"].head(MAX_SUGGESTED_SITES))

    @cached_property
    def languages(self) -> list[str]:
        """The ISO 639-1 codes that occur, most frequent first."""
        return self.pdfs["language"].drop_nulls().value_counts(sort=True)["language"].to_list()
