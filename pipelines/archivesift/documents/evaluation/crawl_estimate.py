"""Estimates precision and recall on the crawl, from randomly sampled labels only.

Hand-picked labels, such as a repository's PDFs, are biased: they are easier and more often in scope.
"""

from dataclasses import dataclass
from typing import Self

from archivesift.arrays import Mask
from archivesift.documents.evaluation.measures import Decisions
from archivesift.intervals import Interval, compute_wilson_interval

MIN_DENOMINATOR = 10
"""With a smaller denominator, a proportion's interval is about 0.5 wide."""
DESIGN_EFFECT = 2
"""Held-out decisions share training labels and come from other fits than the published one. They vary more than
independent samples, so the intervals halve the sample size.
"""


@dataclass(frozen=True)
class CrawlEstimate:
    """Counts of the out-of-fold decisions on randomly sampled labels."""

    sample_count: int
    in_scope_count: int
    accepted_count: int
    true_positive_count: int

    @classmethod
    def from_decisions(cls, held_out: Decisions, is_random: Mask) -> Self:
        sample = Decisions(held_out.is_accepted[is_random], held_out.is_in_scope[is_random])
        in_scope_count, accepted_count = int(sample.is_in_scope.sum()), int(sample.is_accepted.sum())
        return cls(int(is_random.sum()), in_scope_count, accepted_count, int(sample.count_true_positives()))

    @property
    def is_supported(self) -> bool:
        return min(self.in_scope_count, self.accepted_count) >= MIN_DENOMINATOR

    @property
    def precision(self) -> Interval:
        return compute_wilson_interval(self.true_positive_count / DESIGN_EFFECT, self.accepted_count / DESIGN_EFFECT)

    @property
    def recall(self) -> Interval:
        return compute_wilson_interval(self.true_positive_count / DESIGN_EFFECT, self.in_scope_count / DESIGN_EFFECT)
