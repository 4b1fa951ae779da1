"""Array types and numeric functions that routers and document classifiers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]
Rows = NDArray[np.intp]
State = dict[str, Any]
"""A model as plain data: nested dictionaries of JSON values and arrays, which the registry can store."""


def sigmoid(log_odds: Floats) -> Floats:
    """Return the probabilities for `log_odds`, without overflow and never exactly 0."""
    probabilities: Floats = 1 / (1 + np.exp(-np.maximum(log_odds, -50)))
    return probabilities


def logit(probabilities: Floats) -> Floats:
    log_odds: Floats = np.log(probabilities) - np.log1p(-probabilities)
    return log_odds


def quantize(values: Floats, *, bits: int = 16) -> Floats:
    """Round `values` to multiples of 2 ** -`bits`.

    Sums and products of such numbers are exact in float64, in any order, so a URI gets identical probabilities alone
    and in a batch.
    """
    return np.round(values.astype(np.float64) * 2.0**bits) / 2.0**bits
