"""Archives' answers as the features of the second round.

An answer array has shape (URI, archive, 4). Its last axis is 1 for a hit or 0 for a miss, the memento count, and the
ages in days of the first and last memento. Unknown values are NaN.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from archivesift.arrays import Floats
from archivesift.routing.features.outcomes import Outcomes
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader

NO_ANSWER = (math.nan,) * 4
DETAIL_COLUMNS = ("memento_count", "first_age_days", "last_age_days")
SECONDS_PER_DAY = 86_400


class ArchiveAnswer(NamedTuple):
    """One archive's answer. A TimeGate or a truncated TimeMap provides only `is_held`."""

    is_held: bool
    memento_count: int | None = None
    first_datetime: datetime | None = None
    last_datetime: datetime | None = None

    def to_row(self, now: float) -> tuple[float, ...]:
        """Return the last axis of an answer array, with ages relative to the Unix time `now`."""
        count = math.nan if self.memento_count is None else self.memento_count
        ages = _compute_age_days(self.first_datetime, now), _compute_age_days(self.last_datetime, now)
        return self.is_held, count, *ages


def _compute_age_days(timestamp: datetime | None, now: float) -> float:
    if timestamp is None:
        return math.nan
    return (now - timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()) / SECONDS_PER_DAY


def read_answers(reader: Reader, datasets: Sequence[str], outcomes: Outcomes, archives: Sequence[str]) -> Floats:
    """Return the answers of `archives` for the URIs of `outcomes`, with ages relative to each poll."""
    query = load_query("routing/holding_details")
    holdings = reader.query(query, datasets=list(datasets), archives=list(archives))
    selected = outcomes.select_archives(archives)
    answers = np.full((*selected.is_held.shape, len(NO_ANSWER)), np.nan)
    answers[..., 0] = np.where(selected.is_known, selected.is_held, np.nan)
    for column, archive in enumerate(archives):
        archive_holdings = holdings.filter(archive_id=archive)
        details = outcomes.uris.join(archive_holdings, on="uri_r", how="left", maintain_order="left")
        answers[:, column, 1:] = details.select(pl.col(DETAIL_COLUMNS).cast(pl.Float64)).to_numpy()
    return answers
