"""Updates a router's probabilities with the first archives' answers, by a logistic regression on its log-odds.

A miss in the largest archive predicts misses elsewhere, and a long capture history there predicts hits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from archivesift.arrays import Floats, logit, sigmoid
from archivesift.routing.models.calibration import PIVOT

MIN_PROBABILITY = 1e-6
# Larger counts and ages are clipped, since they add no information and may be errors.
MAX_MEMENTO_COUNT = 100_000
MAX_AGE_DAYS = 20 * 365
TERM_COUNT = 9
_TERMS_DTYPE: np.dtype[Any] = np.dtype((np.float64, TERM_COUNT))


def to_log_odds(probabilities: Floats) -> Floats:
    return logit(np.minimum(np.maximum(probabilities, MIN_PROBABILITY, dtype=np.float64), 1 - MIN_PROBABILITY))


def compute_answer_terms(answer: Sequence[float], prior_log_odds: float) -> tuple[float, ...]:
    """Return `TERM_COUNT` features of one row of an answer array, all 0 for a failed archive.

    The first two indicate a miss and a hit. `prior_log_odds` is the router's for the answering archive. This is plain
    Python since a lookup has one row, on which NumPy takes 20 times as long.
    """
    outcome, count, first_age_days, last_age_days = answer
    is_miss, is_hit, expected = outcome == 0, outcome == 1, prior_log_odds / 2
    count_terms, date_terms = (0.0, 0.0), (0.0, 0.0, 0.0)
    if is_hit and count > 0:
        count_terms = 1.0, math.log(min(max(count, 1), MAX_MEMENTO_COUNT)) / 3
    if is_hit and not math.isnan(first_age_days + last_age_days):
        date_terms = 1.0, _scale_age(first_age_days), _scale_age(last_age_days)
    return is_miss, is_hit, is_miss * expected, is_hit * expected, *count_terms, *date_terms


def _scale_age(age_days: float) -> float:
    return math.log1p(min(max(age_days, 0), MAX_AGE_DAYS) / 30) / 2


@dataclass(frozen=True, eq=False)
class SecondRound:
    """Reads the answers of `first_archives`, whose indices in the router are `columns`.

    Both arrays have a column per router archive. `shifts` has a row per first archive and term. `slopes` has a row for
    each first archive's miss and hit, and multiplies the router's log-odds.
    """

    first_archives: tuple[str, ...]
    columns: tuple[int, ...]
    shifts: Floats
    slopes: Floats

    def predict(self, probabilities: Floats, answers: Floats) -> Floats:
        """Return the posteriors given `answers`. They equal `probabilities` for first archives."""
        log_odds = to_log_odds(probabilities)
        terms, outcomes = self.build_inputs(log_odds, answers)
        return sigmoid(log_odds + terms.dot(self.shifts) + outcomes.dot(self.slopes) * (log_odds - PIVOT))

    def build_inputs(self, log_odds: Floats, answers: Floats) -> tuple[Floats, Floats]:
        """Return the design matrices for `shifts` and `slopes`, each with a row per URI."""
        rows, priors = answers.reshape(-1, answers.shape[-1]), log_odds.take(self.columns, axis=1).ravel()
        term_rows = map(compute_answer_terms, rows.tolist(), priors.tolist(), strict=True)
        terms = np.fromiter(term_rows, _TERMS_DTYPE, len(rows))
        return terms.reshape(len(answers), -1), terms[:, :2].reshape(len(answers), -1)
