"""The active learning queue, which selects and reserves each reviewer's next PDFs."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from archivesift.arrays import Mask, Rows, Scores
from archivesift.documents.labels.journal import SelectionReason
from archivesift.documents.labels.sites import compute_label_quotas
from archivesift.review.collection.pdf_list import DecisionIndex

RESERVATION_SIZE = 2
"""The displayed PDF and the next one, whose images are prefetched."""
RANDOM_SAMPLE_INTERVAL = 10
UNFAMILIAR_SLOT = 5
"""The position, in each `RANDOM_SAMPLE_INTERVAL` items, of an out-of-distribution PDF."""
NEW_SITE_SLOT = 3
"""The position of a PDF from a site that needs labels."""
POLICY_LABEL_LIMIT = 20
"""The label count at which the policy's weight has decayed linearly to zero."""
RESERVATION_SECONDS = 15 * 60


class Order(StrEnum):
    LIKELIEST = "likeliest"
    UNCERTAIN = "uncertain"
    DOUBTFUL = "doubtful"
    RANDOM = "random"


@dataclass(frozen=True)
class Ranking:
    """The model's output for each PDF, or NaN.

    `residuals` is the absolute difference between a label and its out-of-fold score. `policy_priorities` orders the
    queue instead of `scores` while the policy has any weight.
    """

    scores: Scores
    residuals: Scores | None = None
    policy_priorities: Scores | None = None

    @classmethod
    def from_scores(cls, scores: Scores | None, policy_scores: Scores | None, *, label_count: int) -> Ranking | None:
        """Average the ranks of `scores` and `policy_scores`, weighted by `label_count`. Either may be None."""
        if scores is None:
            return (
                None
                if policy_scores is None
                else cls(np.full(len(policy_scores), np.nan), policy_priorities=policy_scores)
            )
        if policy_scores is None or label_count >= POLICY_LABEL_LIMIT:
            return cls(scores)
        model_weight = label_count / POLICY_LABEL_LIMIT
        ranks = rankdata([scores, policy_scores], axis=1, nan_policy="omit")
        return cls(scores, policy_priorities=model_weight * ranks[0] + (1 - model_weight) * ranks[1])

    @property
    def priorities(self) -> Scores:
        return self.scores if self.policy_priorities is None else self.policy_priorities


@dataclass(frozen=True)
class QueueItem:
    row: int
    route: SelectionReason


@dataclass(frozen=True)
class Reservation:
    """One reviewer's lease on `items`. If `order` is None, it is valid for every order."""

    order: Order | None
    items: list[QueueItem]
    seen_at: float


class Queue:
    """Reserves two PDFs for each reviewer. A reload or a retrained model does not change them."""

    def __init__(self, decisions: DecisionIndex, clusters: NDArray[np.int64], site_ranks: Rows, *, seed: int) -> None:
        """`site_ranks` is from `rank_sites`."""
        self._decisions = decisions
        self._clusters = clusters
        self._site_ranks, self._label_quotas = site_ranks, compute_label_quotas(site_ranks)
        # Fixed, so that an undecided draw is served again and reviewers cannot bias the sample.
        self._random_priorities = np.random.default_rng(seed).random(len(clusters))
        self._served_count = int(decisions.is_read.sum())
        self.reservations: dict[str, Reservation] = {}
        self.unfamiliar_masks: list[Mask] = []
        """One out-of-distribution mask per reason. They are served round-robin, so that none starves."""

    def reserve_items(self, reviewer: str, order: Order, ranking: Ranking | None, *, now: float) -> list[QueueItem]:
        """Return the current and the next item of `reviewer`, or fewer at the end of the queue."""
        self._drop_expired(now)
        previous = self.reservations.pop(reviewer, None)
        items = self._carry_over(previous.items, order) if previous and previous.order in (order, None) else []
        self.reservations[reviewer] = Reservation(order, items, now)
        while len(items) < RESERVATION_SIZE and (item := self._select_item(order, ranking)):
            items.append(item)
        return items[:RESERVATION_SIZE]

    def requeue_item(self, reviewer: str, item: QueueItem, *, now: float) -> None:
        """After an undo, make `item` the current item of `reviewer`, unless another has reserved it."""
        self._drop_expired(now)
        previous = self.reservations.pop(reviewer, Reservation(None, [], now))
        first = [] if item.row in self._list_reserved_rows() else [item]
        remaining = [other for other in previous.items if other.row != item.row][:RESERVATION_SIZE]
        self.reservations[reviewer] = Reservation(previous.order, first + remaining, now)

    def find_near_duplicates(self, row: int) -> Rows:
        rows = np.flatnonzero(self._clusters == self._clusters[row])
        return np.asarray(rows[rows != row])

    def _drop_expired(self, now: float) -> None:
        self.reservations = {
            name: reservation
            for name, reservation in self.reservations.items()
            if now - reservation.seen_at < RESERVATION_SECONDS
        }

    def _carry_over(self, previous: list[QueueItem], order: Order) -> list[QueueItem]:
        """Return the eligible items of `previous`, after a near-duplicate of the item just accepted."""
        is_eligible = self._get_eligible_mask(order)
        items = [item for item in previous if is_eligible[item.row]]
        if order in (Order.DOUBTFUL, Order.RANDOM) or not previous or not self._decisions.is_in[previous[0].row]:
            return items
        is_eligible[[item.row for item in items] + self._list_reserved_rows()] = False
        others = self.find_near_duplicates(previous[0].row)
        return [QueueItem(int(row), SelectionReason.DUPLICATE) for row in others[is_eligible[others]][:1]] + items

    def _select_item(self, order: Order, ranking: Ranking | None) -> QueueItem | None:
        reserved = self._list_reserved_rows()
        is_free = self._get_eligible_mask(order)
        is_free[reserved] = False
        if order is Order.DOUBTFUL:
            if ranking is None or ranking.residuals is None:
                return None
            return _select_top_item(ranking.residuals, is_free & (ranking.residuals > 0.5), SelectionReason.DOUBTFUL)
        self._served_count += 1
        if ranking is None or order is Order.RANDOM or self._served_count % RANDOM_SAMPLE_INTERVAL == 0:
            return _select_top_item(
                self._random_priorities, self._filter_least_sampled_stratum(is_free), SelectionReason.RANDOM
            )
        is_free &= ~np.isin(self._clusters, self._clusters[reserved], kind="sort")  # Fastest for few.
        cycle, slot = divmod(self._served_count, RANDOM_SAMPLE_INTERVAL)
        if slot == UNFAMILIAR_SLOT and (
            groups := [mask & is_free for mask in self.unfamiliar_masks if mask[is_free].any()]
        ):
            return _select_top_item(ranking.priorities, groups[cycle % len(groups)], SelectionReason.UNFAMILIAR)
        is_by_uncertainty = order is Order.UNCERTAIN and not np.isnan(ranking.scores).all()
        priority = -np.abs(ranking.scores - 0.5) if is_by_uncertainty else ranking.priorities
        if slot == NEW_SITE_SLOT and (is_in_site := self._filter_uncovered_sites(is_free, reserved, cycle)).any():
            return _select_top_item(priority, is_in_site, SelectionReason.NEW_SITE)
        return _select_top_item(priority, is_free, SelectionReason(order))

    def _filter_uncovered_sites(self, is_free: Mask, reserved: list[int], cycle: int) -> Mask:
        """Restrict `is_free` to the sites below their quota, or in an even `cycle` to those without a decision, if any.

        The caller takes the top PDF of them all, so the sites that are unlikely to have a positive come last. The even
        cycles keep a site that the model underrates from waiting that long for its first label.
        """
        is_counted = self._decisions.is_read
        is_counted[reserved] = True
        decision_counts = np.bincount(self._site_ranks[is_counted], minlength=len(self._label_quotas))
        is_uncovered = is_free & (decision_counts < self._label_quotas)[self._site_ranks]
        is_unseen = is_uncovered & (decision_counts == 0)[self._site_ranks]
        return np.asarray(is_unseen if cycle % 2 == 0 and is_unseen.any() else is_uncovered)

    def _filter_least_sampled_stratum(self, is_free: Mask) -> Mask:
        """Restrict `is_free` to the stratum with the most unread PDFs per draw."""
        strata = self._decisions.strata
        unread = np.bincount(strata[is_free], minlength=1)
        sample_sizes = np.bincount(strata[self._decisions.is_sampled], minlength=len(unread))[: len(unread)]
        return np.asarray(is_free & (strata == (unread / (sample_sizes + 1e-9)).argmax()))

    def _get_eligible_mask(self, order: Order) -> Mask:
        if order is Order.DOUBTFUL:
            return self._decisions.is_labelled & ~self._decisions.is_rechecked
        return self._decisions.is_pending

    def _list_reserved_rows(self) -> list[int]:
        return [item.row for reservation in self.reservations.values() for item in reservation.items]


def _select_top_item(priority: Scores, is_free: Mask, route: SelectionReason) -> QueueItem | None:
    """Return the row in `is_free` with the highest `priority`. NaN ranks last."""
    row = int(np.where(is_free, np.fmax(priority, -1), -2).argmax()) if is_free.any() else None
    return None if row is None else QueueItem(row, route)
