"""The in-memory state of one collection: its PDFs, decisions, holds, queue and ranking."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from archivesift.arrays import Mask
from archivesift.crawls.pdf_resolution import choose_title
from archivesift.crawls.versions import filter_versions
from archivesift.documents.labels.journal import Action, Choice, Decision, Journal, SelectionReason, fold_name
from archivesift.documents.labels.uploads import find_undone_decisions
from archivesift.documents.search.policy_store import read_policy
from archivesift.documents.search.word_index import SearchIndex
from archivesift.errors import InputError
from archivesift.review.collection import decisions as decision_rules
from archivesift.review.collection.estimate import Estimate, estimate_remainder
from archivesift.review.collection.holds import HoldIndex
from archivesift.review.collection.kind_index import KindIndex
from archivesift.review.collection.pdf_list import DecisionIndex, PdfList, PdfSummary
from archivesift.review.collection.queue import Order, Queue, QueueItem
from archivesift.review.collection.reservation_store import ReservationStore
from archivesift.review.collection.strata import read_pools, record_pool, stratify
from archivesift.review.collection.title_index import TitleIndex
from archivesift.review.collection.trainer import BackgroundTrainer
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

_FLAGGED_CLASSIFICATIONS = """
select sha256, in_scope, unfamiliar from classifications
where collection = $collection and (in_scope or unfamiliar is not null)
"""
MAX_COMPARED_DUPLICATES = 12
MAX_DISPLAYED_LINKS = 3


@dataclass(frozen=True)
class ReviewCounts:
    total: int
    accepted: int
    examples: int
    """The accepted PDFs that were labelled with their entire corpus. They do not count towards recall."""
    rejected: int
    skipped: int
    unreadable: int
    unfamiliar: int
    """The unlabelled PDFs that are out of distribution for the published model."""


@dataclass(frozen=True)
class ActionSummary:
    """An action, for the message that confirms it or its undo. `verdict` may also be "held" or "released"."""

    id: int
    verdict: str
    subject: str
    decisions: list[Decision]
    later_decisions: list[Decision]
    """For an undone action, the newer decisions that remain current."""
    retained_label: Choice | None
    """For a skip of a labelled PDF, the label, which a skip does not change."""


class CollectionState:
    """Shared by all reviewers. A decision is written to the journal before it is applied here."""

    def __init__(self, workspace: Workspace, collection: str, corpora: Sequence[str], lock: threading.RLock) -> None:
        """`lock` is shared with the replaced instance, which may still be serving a request."""
        self.collection, self.corpora = collection, list(corpora)
        self._workspace, self._journal, self._lock = workspace, Journal(workspace), lock
        self.pdf_list = PdfList.read(workspace, corpora)
        pdfs = self.pdf_list.pdfs
        strata = stratify(self.pdf_list.keys, read_pools(self._journal, collection))
        self.decisions = DecisionIndex(pdfs["sha256"].to_list(), pdfs["is_readable"].to_numpy(), strata)
        self.trainer = BackgroundTrainer(workspace, collection, self.pdf_list, self.decisions)
        self.trainer.policy = read_policy(workspace, collection)
        self.search, self.kinds = SearchIndex(workspace, pdfs), KindIndex(workspace, pdfs["sha256"])
        self.holds = HoldIndex(workspace, collection)
        self.titles = TitleIndex(workspace)
        self.is_model_positive = self.is_unfamiliar = np.zeros(len(pdfs), dtype=np.bool_)
        self._unfamiliar_masks: dict[str, Mask] = {}
        self._reservations = ReservationStore(self._journal, collection, pdfs["sha256"], self.decisions.rows)
        self._cached_estimate = lru_cache(1)(lambda decision_count: estimate_remainder(self.decisions))
        self.find_versions = lru_cache(256)(self._find_versions)
        self.read_links = lru_cache(256)(self._read_links)
        self._has_links = workspace.get_table_version(["anchors"]).row_count > 0
        self._undone_uploads: set[tuple[str, datetime]] = set()
        self._journal_position = 0
        self._is_pool_recorded = False
        self._stored_history: pl.DataFrame | None = None
        self.read_labels()
        clusters, seed = pdfs["cluster"].to_numpy(), int(self.decisions.pool, 16)
        self.queue = Queue(self.decisions, clusters, self.pdf_list.site_ranks, seed=seed)
        self.read_classifications()

    def start(self) -> None:
        self.trainer.start()
        self.search.start()

    def stop(self) -> None:
        self.trainer.stop()
        self.search.stop()

    def read_journal(self) -> None:
        with self._lock:
            decisions, self._journal_position = self._journal.read_decisions(
                self.collection, after=self._journal_position
            )
            self._add_decisions(decisions)

    def read_labels(self) -> None:
        """Add the decisions that reached the warehouse without the journal, such as a sheet's."""
        stored = self._workspace.query(load_query("review/history"), collection=self.collection)
        has_undo = (stored["route"] == SelectionReason.UNDO).any()
        undone = find_undone_decisions(self._workspace, self.collection) if has_undo else set()
        with self._lock:
            self.read_journal()  # First, since only the journal stores a decision's route and pool.
            previous = stored.clear() if self._stored_history is None else self._stored_history
            new_rows = stored.join(previous, on=["sha256", "decided_at"], how="anti")
            self._stored_history, self._undone_uploads = stored, undone
            decisions = [
                Decision(**{**row, "verdict": Choice(row["verdict"]), "route": SelectionReason(row["route"])})
                for row in new_rows.iter_rows(named=True)
            ]
            self._add_decisions([decision for decision in decisions if decision.route is not SelectionReason.UNDO])
            if reversals := [decision for decision in decisions if decision.route is SelectionReason.UNDO]:
                undone_keys = self.read_undone_keys([decision.sha256 for decision in reversals])
                self._add_decisions(
                    [decision_rules.restore_skip(self.decisions, decision, undone_keys) for decision in reversals]
                )

    def read_classifications(self) -> None:
        def to_mask(rows: pl.DataFrame) -> Mask:
            return self.pdf_list.pdfs["sha256"].is_in(rows["sha256"].implode()).to_numpy()

        flagged = self._workspace.query(_FLAGGED_CLASSIFICATIONS, collection=self.collection)
        unfamiliar = flagged.drop_nulls("unfamiliar").sort("unfamiliar")
        self.is_model_positive, self.is_unfamiliar = to_mask(flagged.filter("in_scope")), to_mask(unfamiliar)
        groups = unfamiliar.group_by("unfamiliar", maintain_order=True)
        self._unfamiliar_masks = {str(reason): to_mask(rows) for (reason,), rows in groups}
        self.queue.unfamiliar_masks = list(self._unfamiliar_masks.values())

    def get_unfamiliar_reason(self, row: int) -> str | None:
        """Return the code of the reason why `row` is out of distribution, or None."""
        return next((reason for reason, mask in self._unfamiliar_masks.items() if mask[row]), None)

    def read_policy(self) -> None:
        """Apply the stored policy, which another process may have changed."""
        if (policy := read_policy(self._workspace, self.collection)) != self.trainer.policy:
            self.trainer.policy = policy
            self.trainer.request_training()

    def get_row(self, sha256: str) -> int:
        if (row := self.decisions.rows.get(sha256)) is None:
            raise InputError(t"The PDF {sha256:.12} is in no corpus of {self.collection}. Go back and reload the page.")
        return row

    def summarize_pdf(self, row: int) -> PdfSummary:
        ranking, pdf = self.trainer.ranking, self.pdf_list.pdfs.row(row, named=True)
        score = float(ranking.scores[row]) if ranking else np.nan
        current = self.decisions.get_current(pdf["sha256"])
        copied_columns = ("sha256", "url", "source", "status", "is_readable", "page_count", "size_bytes", "language")
        return PdfSummary(
            **{name: pdf[name] for name in copied_columns},
            title=choose_title(
                self.titles.by_hash.get(pdf["sha256"]), pdf["stated_title"], pdf["heading"], pdf["url"] or pdf["source"]
            ),
            site=next(iter(pdf["sites"] or ()), None),
            capture_days=pdf["capture_days"] or [],
            score=None if np.isnan(score) else score,
            decision=current,
            is_accepted_by_model=bool(self.is_model_positive[row]) and not (current and current.is_label),
            hold=self.holds.active.get(pdf["sha256"]),
        )

    def get_out_of_fold_score(self, row: int) -> float | None:
        """Return the score of the labelled `row` from a fit without it and its near-duplicates."""
        ranking = self.trainer.ranking
        if ranking is None or ranking.residuals is None or np.isnan(residual := ranking.residuals[row]):
            return None
        return float(1 - residual if self.decisions.is_in[row] else residual)

    def count_decisions(self) -> ReviewCounts:
        decisions = self.decisions
        decided = (decisions.is_in, decisions.is_example, decisions.is_out, decisions.is_skipped)
        masks = (*decided, ~decisions.is_readable, self.is_unfamiliar & ~decisions.is_labelled)
        return ReviewCounts(len(self.pdf_list), *(int(np.count_nonzero(mask)) for mask in masks))

    def estimate_remainder(self) -> Estimate:
        with self._lock:
            return self._cached_estimate(self.decisions.decision_count)

    def reserve_items(self, reviewer: str, order: Order) -> list[QueueItem]:
        """Return the current and the next queue item of `reviewer`."""
        self.trainer.wait_for_first_model()
        reviewer = fold_name(reviewer)
        with self._lock:
            with self._reservations.update_reservation(self.queue, reviewer):
                items = self.queue.reserve_items(reviewer, order, self.trainer.ranking, now=time.time())
            if any(item.route is SelectionReason.RANDOM for item in items):
                self._record_pool()
            return items

    def record_decision(self, pending: decision_rules.PendingDecision) -> list[str]:
        """Record `pending` as one action. On a conflict, record nothing and return the conflicting hashes."""
        with self._lock:
            for sha256 in pending.routes:
                self.get_row(sha256)
            self.read_journal()
            if conflicts := decision_rules.find_conflicts(self.decisions, pending):
                return conflicts
            if SelectionReason.RANDOM in pending.routes.values():
                self._record_pool()
            decisions = decision_rules.build_decisions(self.decisions, pending)
            self._journal.record_action(self.collection, pending.reviewer, decisions)
            self.read_journal()
            return []

    def set_hold(self, reviewer: str, sha256: str, *, reason: str | None, note: str) -> None:
        """Exclude `sha256` from every deposit, or release its hold if `reason` is None."""
        with self._lock:
            self.get_row(sha256)
            self.holds.change_hold(reviewer, sha256, reason=reason, note=note)

    def undo_last_action(self, reviewer: str, *, expected_id: int | None = None) -> int | None:
        """Undo the last action of `reviewer` and return its ID, or None if there is none.

        Raise `InputError` if that ID differs from `expected_id`, which the reviewer's page displayed.
        """
        with self._lock:
            self.read_journal()
            action = self._journal.get_last_action(self.collection, reviewer)
            if expected_id is not None and (action is None or action.id != expected_id):
                raise InputError(
                    t"Nothing was undone, because action {expected_id} is no longer your last action. "
                    t"You may have continued in another window. Go back and reload the page."
                )
            if action is None:
                return None
            self.holds.undo_change(action)
            restored = decision_rules.build_reversals(
                self.decisions, action, self.read_undone_keys(_list_sha256s(action))
            )
            self._journal.record_action(self.collection, reviewer, restored, undoes=action)
            self.read_journal()
            if action.decisions:
                self._requeue_pdf(fold_name(reviewer), action.decisions[0])
            return action.id

    def read_undone_keys(self, sha256s: Sequence[str]) -> decision_rules.UndoneKeys:
        return self._journal.find_undone_decisions(self.collection, sha256s) | self._undone_uploads

    def describe_last_action(self, reviewer: str) -> ActionSummary | None:
        """Return the action that the next undo of `reviewer` would revert."""
        action = self._journal.get_last_action(self.collection, reviewer)
        return self._describe_action(action, later=[]) if action else None

    def describe_undone_action(self, reviewer: str, action_id: int) -> ActionSummary | None:
        """Return the action `action_id` if `reviewer` has undone it, and otherwise None."""
        action = self._journal.get_action(self.collection, action_id)
        if action is None or action.can_be_undone or fold_name(action.reviewer) != fold_name(reviewer):
            return None
        later = decision_rules.find_later_decisions(
            self.decisions, action, self.read_undone_keys(_list_sha256s(action))
        )
        return self._describe_action(action, later=later)

    def find_unlabelled_duplicates(self, row: int) -> list[int]:
        duplicates = self.queue.find_near_duplicates(row)
        return [int(duplicate) for duplicate in duplicates[~self.decisions.is_labelled[duplicates]]]

    def find_unlabelled_versions(self, row: int) -> list[int]:
        return [version for version in self.find_versions(row) if not self.decisions.is_labelled[version]]

    def _find_versions(self, row: int) -> list[int]:
        """Return the near-duplicates of `row` that are the same work. Only the nearest in size are compared."""
        if not len(duplicates := self.queue.find_near_duplicates(row)):
            return []
        sha256s, sizes = self.pdf_list.pdfs["sha256"], self.pdf_list.pdfs["size_bytes"].to_numpy()
        size_gaps = np.abs(sizes[duplicates] - sizes[row])
        nearest = duplicates[size_gaps.argsort()[:MAX_COMPARED_DUPLICATES]]
        return [self.get_row(other) for other in filter_versions(self._workspace, sha256s[row], sha256s[nearest])]

    def _read_links(self, sha256: str) -> dict[str, Any]:
        """Return the count of captured pages that link to `sha256` and the first links, or `{}`."""
        if not self._has_links:
            return {}
        links = self._workspace.query(load_query("review/links"), sha256=sha256, corpora=self.corpora)
        return {"page_count": links.height, "links": links.head(MAX_DISPLAYED_LINKS).to_dicts()} if links.height else {}

    def _add_decisions(self, decisions: Sequence[Decision]) -> None:
        if self.decisions.add_decisions(decisions):
            self.trainer.request_training()

    def _record_pool(self) -> None:
        if not self._is_pool_recorded:
            members = self.pdf_list.keys[self.decisions.is_readable]
            record_pool(self._journal, self.collection, self.decisions.pool, members)
            self._is_pool_recorded = True

    def _requeue_pdf(self, reviewer: str, undone: Decision) -> None:
        if (row := self.decisions.rows.get(undone.sha256)) is not None:
            with self._reservations.update_reservation(self.queue, reviewer):
                self.queue.requeue_item(reviewer, QueueItem(row, undone.route), now=time.time())

    def _describe_action(self, action: Action, *, later: list[Decision]) -> ActionSummary | None:
        if action.decisions:
            verdict, sha256s = action.decisions[0].verdict.value, _list_sha256s(action)
        elif change := self.holds.read_change(action):
            verdict, sha256s = "held" if change.after else "released", [change.sha256]
        else:
            return None
        if len(sha256s) > 1:
            subject = f"{len(sha256s):,} PDFs"
        else:
            subject = "1 PDF" if (row := self.decisions.rows.get(sha256s[0])) is None else self.summarize_pdf(row).title
        current = self.decisions.get_current(sha256s[0]) if verdict == Choice.SKIP else None
        retained_label = current.verdict if current and current.is_label else None
        return ActionSummary(action.id, verdict, subject, action.decisions, later, retained_label)


def _list_sha256s(action: Action) -> list[str]:
    return [decision.sha256 for decision in action.decisions]
