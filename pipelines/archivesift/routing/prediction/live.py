"""Routes lookups online, in one round or two, for the server and for a batch.

A caller runs `start`, the first round, `finish`, the second round, and `learn` for each answer. Arrays have a column
per served archive, including unlearned ones.
"""

import hashlib
import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from archivesift.arrays import Floats, Mask
from archivesift.routing.features.answers import NO_ANSWER, ArchiveAnswer
from archivesift.routing.models.policy import NEVER, Planner
from archivesift.routing.models.rounds import BATCH_THRESHOLDS, LIVE_THRESHOLDS, RoundsPolicy
from archivesift.routing.options import DEFAULT_RECALL, check_budget
from archivesift.routing.prediction.online_calibration import (
    WIDENING_DIVISOR,
    BudgetTracker,
    OddsCorrection,
    RecallTracker,
)
from archivesift.routing.prediction.published import PublishedRouter
from archivesift.routing.prediction.site_history import (
    MIN_PROBABILITY,
    SiteCounts,
    SiteHistory,
    multiply_factors,
    scale_odds,
    update_sites,
)

# An unlearned archive's prior is the mean probability of the routed archives, or this if there are none.
UNLEARNED_PROBABILITY = 0.05
# Under a budget, lower utility ratios are sampled at the rate of this one.
MIN_SAMPLING_RATIO = 0.01


@dataclass(eq=False)
class RoutedLookup:
    """One URI's requests. `LiveRouter.finish` fills in all but the first round."""

    uri_r: str
    cached_answers: Mapping[str, ArchiveAnswer]
    router_probabilities: Floats
    """For the router's archives, before any answer."""
    priors: Floats
    """The same for the served archives."""
    posteriors: Floats
    """For the served archives, given the answers so far, before `SiteHistory` and `OddsCorrection`."""
    sites: list[SiteCounts]
    is_widened: bool
    """Whether the cut-off is lowered for this URI: see `RecallTracker.widening_rate`."""
    corrected: Floats = field(init=False)
    """`posteriors` after both corrections."""
    utility_ratios: Floats = field(init=False)
    probabilities: dict[str, float] = field(init=False)
    first: tuple[str, ...] = ()
    awaited: tuple[str, ...] = ()
    """Those of `first` whose answers decide the second round."""
    second: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    explored: dict[str, float] = field(default_factory=dict)
    """The sampling rate of each skipped archive that is asked for exploration."""

    def compute_miss_probability(self, answered: Collection[str] = ()) -> float:
        """Return the probability of a hit in any skipped archive that is not in `answered`."""
        return 1 - math.prod([1 - self.probabilities.get(a, 0.0) for a in self.skipped if a not in answered])


class LiveRouter:
    """A published router with its policy refitted for the served archives. Not thread-safe.

    `archives` maps each served id to the router's id, or to None. Without `budget`, the published goal applies,
    unlearned archives are always asked, and `exploration_rate` of the URIs go to all archives. `budget` covers all
    requests, so unlearned archives are routed by their levels, and skipped archives are sampled one by one.
    """

    def __init__(
        self,
        router: PublishedRouter,
        archives: Mapping[str, str | None],
        *,
        rounds: int = 2,
        is_batch: bool = False,
        budget: float | None = None,
        uri_count: int | None = None,
        exploration_rate: float = 0.05,
        seed: int = 0,
        is_adaptive: bool = True,
        site_ttl_seconds: float = math.inf,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        check_budget(budget)
        self.router, self.archives = router, tuple(archives)
        self._local_ids = {router_id: local for local, router_id in archives.items() if router_id in router.archives}
        self._columns = np.array([_find_column(router_id, router.archives) for router_id in archives.values()], np.intp)
        self._is_learned = self._columns >= 0
        self._unlearned_ids = tuple(compress(self.archives, ~self._is_learned))
        self._column_by_id = {archive: column for column, archive in enumerate(self.archives)}
        self._is_routed = ~router.planner.is_always
        self._is_budgeted, self._is_adaptive = budget is not None, is_adaptive
        self._exploration_rate, self._seed = exploration_rate, seed
        planner = self._build_planner(budget)
        self._policy, self.expected_recall = self._fit_policy(planner, rounds, is_batch=is_batch)
        self.rounds = 2 if self._policy.second_round_thresholds else 1
        self._first_ids = frozenset(compress(self.archives, self._policy.is_first))
        self._is_always, self._is_allowed = planner.is_always & (self._policy.floors == 0), planner.is_allowed
        self._correction, self._budget_tracker = OddsCorrection(len(archives)), None
        if planner.budget is not None and (is_adaptive or self._is_budgeted):
            self._budget_tracker = BudgetTracker(planner.budget, int(self._is_always.sum()), uri_count)
        self._create_site_history = partial(SiteHistory, len(archives), ttl_seconds=site_ttl_seconds)
        self._sites, self._recall_tracker = self._create_site_history(), None
        if is_adaptive and planner.budget is None and planner.thresholds is None and planner.recall != 1:
            self._recall_tracker = RecallTracker(planner.recall or DEFAULT_RECALL)
            self.expected_recall = min(self.expected_recall, self._recall_tracker.recall)
            self._policy = self._limit_cutoff(planner)
        self._restore_state(state or {})

    def start(
        self, uri_r: str, cached_answers: Mapping[str, ArchiveAnswer] | None = None, probabilities: Floats | None = None
    ) -> RoutedLookup:
        """Select the first round. `cached_answers` cost nothing, and can replace the awaited answers.

        `probabilities` is the row of `uri_r` in a result of `predict_rows`. It is computed if omitted.
        """
        lookup, ask = self._select_first_round(uri_r, cached_answers or {}, probabilities)
        if tracker := self._get_tracker(lookup):
            tracker.start(int(np.count_nonzero(ask & self._is_always)))
        lookup.first = self._grant_requests(ask, lookup)
        lookup.awaited = tuple(archive for archive in lookup.first if archive in self._first_ids)
        return lookup

    def predict_rows(self, uris: Sequence[str]) -> Floats:
        """Return the model's row for each of one or more `uris`, for `start`. Most of one URI's cost is per call.

        The rows do not depend on answers, so they can be computed ahead, and in any thread.
        """
        return self.router.router.predict_few(uris)

    def finish(self, lookup: RoutedLookup, answers: Mapping[str, ArchiveAnswer]) -> tuple[str, ...]:
        """Return the second round, and complete `lookup`. `answers` must omit failed archives."""
        is_asked = self._to_mask((*lookup.cached_answers, *lookup.first))
        if lookup.awaited:
            self._update_posteriors(lookup, {**lookup.cached_answers, **answers})
            ratios = self._update_estimates(lookup)
            # If every awaited archive failed, send the deferred requests as one round would.
            has_answer = any(archive in answers for archive in lookup.awaited)
            ask = self._policy.select_second_round(ratios, is_asked) if has_answer else (ratios >= 1) & ~is_asked
            lookup.second = self._grant_requests(ask, lookup)
        is_skipped = ~(is_asked | self._to_mask(lookup.second) if lookup.second else is_asked)
        lookup.skipped = tuple(compress(self.archives, is_skipped.tolist()))
        # Exploring a cached URI would bias the recall estimate: its hits are not requested again.
        if self._exploration_rate and not lookup.cached_answers:
            lookup.explored = self._sample_skipped(lookup) if self._is_budgeted else self._explore_all(lookup)
        if tracker := self._get_tracker(lookup):
            tracker.finish(len(lookup.first) + len(lookup.second) + self._is_budgeted * len(lookup.explored))
        if self._recall_tracker and not lookup.cached_answers:
            self._recall_tracker.count_skipped(float(lookup.corrected.dot(is_skipped)))
        return lookup.second

    def learn(self, lookup: RoutedLookup, archive_id: str, is_held: bool) -> None:
        """Update the level of `archive_id`, the history of the URI's site and the recall estimate with an answer."""
        if not self._is_adaptive or (column := self._column_by_id.get(archive_id)) is None:
            return
        posterior, rate = lookup.posteriors.item(column), lookup.explored.get(archive_id, 1.0)
        # The sites learn the residual of the level, so that a hit is not explained twice.
        by_level = scale_odds(posterior, self._correction.factors.item(column))
        update_sites(lookup.sites, column, by_level, is_held=is_held)
        self._correction.learn(column, posterior, is_held=is_held, sampling_rate=rate)
        if self._recall_tracker and not lookup.cached_answers:
            probability = lookup.corrected.item(column)
            if archive_id in lookup.explored:
                self._recall_tracker.count_explored(probability, is_held=is_held)
            elif archive_id not in lookup.skipped:
                ratio = lookup.utility_ratios.item(column)
                self._recall_tracker.count_routed(probability, ratio, is_held=is_held, is_widened=lookup.is_widened)

    def clear_site_history(self) -> None:
        """Replace the history in one assignment, which is safe from another thread."""
        self._sites = self._create_site_history()

    def predict_probabilities(self, uri_r: str) -> dict[str, float]:
        """Return the probabilities of `uri_r` before any answer, without counting a lookup."""
        return self._select_first_round(uri_r, {})[0].probabilities

    @property
    def levels(self) -> dict[str, float]:
        return dict(zip(self.archives, self._correction.factors.tolist(), strict=True))

    def to_state(self) -> dict[str, Any]:
        """Return the levels and the goal's counters as JSON values, which contain no URI or host."""
        sums = zip(self._correction.observed, self._correction.expected, strict=True)
        return {
            "router": [self.router.name, self.router.version],
            "levels": dict(zip(self.archives, map(list, sums), strict=True)),
            "spending": dict(vars(self._budget_tracker)) if self._budget_tracker else None,
            "recall": dict(vars(self._recall_tracker)) if self._recall_tracker else None,
        }

    def _restore_state(self, state: Mapping[str, Any]) -> None:
        """Restore the levels and the recall tracker for the same router version, and spending for the same budget."""
        is_same_version = state.get("router") == [self.router.name, self.router.version]
        for column, archive in enumerate(self.archives):
            if self._is_adaptive and is_same_version and archive in state["levels"]:
                self._correction.set_hits(column, *state["levels"][archive])
        if self._recall_tracker and is_same_version and state.get("recall"):
            self._recall_tracker = RecallTracker(**state["recall"] | {"recall": self._recall_tracker.recall})
        saved, tracker = state.get("spending"), self._budget_tracker
        if saved and tracker and (saved["budget"], saved["uris"]) == (tracker.budget, tracker.uris):
            self._budget_tracker = BudgetTracker(**saved | {"always_asked": tracker.always_asked})

    def _build_planner(self, budget: float | None) -> Planner:
        """Return the router's goal and rules, under the served ids."""
        published, local_ids = self.router.planner, self._local_ids
        unlearned = [archive for archive in self.archives if archive not in local_ids.values()]
        planner = replace(
            published,
            archives=self.archives,
            always=tuple(local_ids.get(archive, archive) for archive in published.always),
            excluded=tuple(local_ids[archive] for archive in published.excluded if archive in local_ids),
            unserved=(),
            costs={local_ids.get(archive, archive): cost for archive, cost in published.costs.items()},
            limits={local_ids[archive]: limit for archive, limit in published.limits.items() if archive in local_ids},
            thresholds=published.thresholds and tuple(np.append(published.thresholds, NEVER)[self._columns]),
        )
        if budget is not None:
            return replace(planner, budget=budget, recall=None, thresholds=None)
        budget = published.budget and published.budget + len(set(unlearned) - set(planner.always))
        return replace(planner, always=(*planner.always, *unlearned), budget=budget)

    def _fit_policy(self, planner: Planner, rounds: int, *, is_batch: bool) -> tuple[RoundsPolicy, float]:
        """Return the policy, and its recall on the calibration data."""
        sample, model = self.router.calibration, self.router.second_round
        probabilities = posteriors = self._select_served(sample.probabilities)
        hits = sample.hits[:, self._columns] * self._is_learned
        first = [self._local_ids[a] for a in model.first_archives if a in self._local_ids] if model else []
        if rounds > 1 and first and sample.informed is not None and planner.thresholds is None:
            posteriors = self._select_served(sample.informed)
            thresholds = BATCH_THRESHOLDS if is_batch else LIVE_THRESHOLDS
            policy = RoundsPolicy.fit_two_rounds(
                planner, probabilities, posteriors, hits, first_archives=first, second_round_thresholds=thresholds
            )
        else:
            policy = RoundsPolicy.fit_one_round(planner, probabilities, hits)
        found_hits = hits[policy.decide(probabilities, posteriors).ask].sum()
        return policy, float(found_hits / hits.sum()) if hits.any() else 0.0

    def _limit_cutoff(self, planner: Planner) -> RoundsPolicy:
        """Return the policy with a cut-off no higher than every routed probability in the calibration data.

        If the always-asked archives meet the goal there, the fitted cut-off is infinite and could not be steered.
        """
        sample = self.router.calibration
        estimates = sample.informed if self.rounds > 1 and sample.informed is not None else sample.probabilities
        priorities = (self._select_served(estimates) / planner.cost_vector)[:, ~planner.is_always]
        max_thresholds = float(priorities.max(initial=MIN_PROBABILITY)) * planner.cost_vector
        return replace(self._policy, thresholds=np.minimum(self._policy.thresholds, max_thresholds))

    def _select_served(self, probabilities: Floats) -> Floats:
        served = probabilities.take(self._columns, axis=-1)
        if self._unlearned_ids:
            routed = probabilities[..., self._is_routed]
            default = routed.mean(axis=-1, keepdims=True) if routed.size else UNLEARNED_PROBABILITY
            served[..., ~self._is_learned] = default
        return served

    def _update_posteriors(self, lookup: RoutedLookup, answers: Mapping[str, ArchiveAnswer]) -> None:
        model = self.router.second_round
        if model and answers and self.rounds > 1:
            first_answers, now = [answers.get(self._local_ids.get(a, "")) for a in model.first_archives], time.time()
            rows = np.array([[answer.to_row(now) if answer else NO_ANSWER for answer in first_answers]])
            lookup.posteriors = self._select_served(model.predict(lookup.router_probabilities[None], rows)[0])

    def _select_first_round(
        self, uri_r: str, cached_answers: Mapping[str, ArchiveAnswer], probabilities: Floats | None = None
    ) -> tuple[RoutedLookup, Mask]:
        probabilities = self.router.router.predict_one(uri_r) if probabilities is None else probabilities
        priors = self._select_served(probabilities)
        sites = self._sites.get_sites(uri_r) if self._is_adaptive else []
        is_widened = not cached_answers and self._is_widened(uri_r)
        lookup = RoutedLookup(uri_r, cached_answers, probabilities, priors, priors, sites, is_widened)
        self._update_posteriors(lookup, cached_answers)
        ratios = self._update_estimates(lookup)
        if cached_answers:
            ratios = np.where(self._to_mask(cached_answers), 0, ratios)
        return lookup, self._policy.select_first_round(ratios)

    def _update_estimates(self, lookup: RoutedLookup) -> Floats:
        """Apply the current corrections and cut-off to `lookup.posteriors`, and return the utility ratios."""
        factors = multiply_factors(self._correction.factors, lookup.sites)
        lookup.corrected = probabilities = scale_odds(lookup.posteriors, factors)
        ratios = self._policy.compute_utility_ratios(probabilities, lookup.priors)
        lookup.probabilities = dict(zip(self.archives, probabilities.tolist(), strict=True))
        for archive in () if self._is_budgeted else self._unlearned_ids:
            del lookup.probabilities[archive]
        tracker = self._budget_tracker or self._recall_tracker
        divisor = WIDENING_DIVISOR if lookup.is_widened else 1.0
        lookup.utility_ratios = ratios * (divisor / tracker.cutoff_factor) if tracker else ratios
        return lookup.utility_ratios

    def _get_tracker(self, lookup: RoutedLookup) -> BudgetTracker | None:
        """Return None for a server's cached `lookup`, which would earn credit in a budget for new URIs."""
        is_repeat = lookup.cached_answers and self._budget_tracker and self._budget_tracker.uris is None
        return None if is_repeat else self._budget_tracker

    def _grant_requests(self, ask: Mask, lookup: RoutedLookup) -> tuple[str, ...]:
        """Return the archives in `ask`, without the least probable ones that exceed the budget."""
        if tracker := self._get_tracker(lookup):
            optional = self._sort_by_probability(ask & ~self._is_always, lookup)
            ask = ask & ~self._to_mask(optional[tracker.grant(len(optional)) :])
        return self._sort_by_probability(ask, lookup)

    def _sort_by_probability(self, ask: Mask, lookup: RoutedLookup) -> tuple[str, ...]:
        selected = [self.archives[column] for column in ask.nonzero()[0].tolist()]
        return tuple(sorted(selected, key=lambda archive: -lookup.probabilities.get(archive, 0)))

    def _to_mask(self, selected: Collection[str]) -> Mask:
        mask = np.zeros(len(self.archives), np.bool_)
        for archive in selected:
            if archive in self._column_by_id:
                mask[self._column_by_id[archive]] = True
        return mask

    def _explore_all(self, lookup: RoutedLookup) -> dict[str, float]:
        is_sampled = self._is_sampled(lookup.uri_r, self._exploration_rate)
        return dict.fromkeys(lookup.skipped if is_sampled else (), self._exploration_rate)

    def _sample_skipped(self, lookup: RoutedLookup) -> dict[str, float]:
        """Sample skipped archives at rates that rise with level uncertainty and utility ratio."""
        ratio_weights = np.sqrt(lookup.utility_ratios.clip(MIN_SAMPLING_RATIO, 1))
        rates = self._exploration_rate * self._correction.uncertainties * ratio_weights
        is_eligible = self._to_mask(lookup.skipped) & self._is_allowed & (self._policy.floors == 0)
        sampled = [
            (archive, rate)
            for archive, rate in zip(self.archives, (rates * is_eligible).tolist(), strict=True)
            if rate and self._is_sampled(f"{archive} {lookup.uri_r}", rate)
        ]
        return dict(sampled[: self._budget_tracker.grant(len(sampled))] if self._budget_tracker else sampled)

    def _is_widened(self, uri_r: str) -> bool:
        rate = self._recall_tracker.widening_rate if self._recall_tracker and self._exploration_rate else 0
        return rate > 0 and self._is_sampled(f"widened {uri_r}", rate)

    def _is_sampled(self, key: str, rate: float) -> bool:
        """Sample by a hash of `key`, so that its probability is `rate` however often it is requested."""
        digest = hashlib.blake2b(f"{self._seed} {self.router.version} {key}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) < rate * 2**48


def _find_column(archive: str | None, archives: tuple[str, ...]) -> int:
    return archives.index(archive) if archive in archives else -1
