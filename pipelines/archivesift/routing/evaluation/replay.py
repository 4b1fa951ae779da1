"""Replays recorded answers through a `LiveRouter`, which adapts to them as in a server or a batch."""

import time
from collections import deque
from datetime import UTC, datetime
from math import isnan

import numpy as np

from archivesift.arrays import Floats, Mask
from archivesift.routing.features.answers import SECONDS_PER_DAY, ArchiveAnswer
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.models.rounds import Requests
from archivesift.routing.prediction.live import LiveRouter, RoutedLookup

CONCURRENT_LOOKUPS = 50


def replay_lookups(live: LiveRouter, outcomes: Outcomes, answers: Floats, *, seed: int = 0) -> tuple[Requests, Mask]:
    """Return the routed requests and the exploration requests for `outcomes`, looked up in shuffled order.

    `answers` has a column for each first archive of the router. An unknown outcome is replayed as a failed request.
    """
    model, uris, is_known = live.router.second_round, outcomes.uris["uri_r"].to_list(), outcomes.is_known
    columns = {archive: column for column, archive in enumerate(outcomes.archives)}
    first, second, awaited, explored = masks = np.zeros((4, *is_known.shape), np.bool_)
    pending: deque[tuple[int, RoutedLookup]] = deque()
    queue = deque(np.random.default_rng(seed).permutation(len(uris)).tolist())
    probabilities = live.router.router.predict(outcomes.uris["uri_r"])
    while queue or pending:
        while queue and len(pending) < CONCURRENT_LOOKUPS:
            pending.append((row := queue.popleft(), live.start(uris[row], probabilities=probabilities[row])))
        row, lookup = pending.popleft()
        rows = zip(model.first_archives if model else (), answers[row].tolist(), strict=True)
        live.finish(lookup, {a: _to_answer(*values) for a, values in rows if a in lookup.awaited and values[0] >= 0})
        for archive in (*lookup.first, *lookup.second, *lookup.explored):
            if is_known[row, columns[archive]]:
                live.learn(lookup, archive, bool(outcomes.is_held[row, columns[archive]]))
        for mask, archives in zip(masks, (lookup.first, lookup.second, lookup.awaited, lookup.explored), strict=True):
            for archive in archives:
                mask[row, columns[archive]] = True
    return Requests(first, second, awaited), explored


def _to_answer(is_held: float, memento_count: float, *ages_days: float) -> ArchiveAnswer:
    now = time.time()
    first, last = (
        None if isnan(age) else datetime.fromtimestamp(max(now - max(age, 0) * SECONDS_PER_DAY, 0), UTC)
        for age in ages_days
    )
    return ArchiveAnswer(bool(is_held), None if isnan(memento_count) else int(memento_count), first, last)
