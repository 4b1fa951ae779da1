"""Killing the real command at random times, for a test and for the benchmark."""

import random
import threading
from contextlib import suppress
from http.client import HTTPException

from tests.aggregator.servers import ServerProcess

FAST = ("--rate", 10_000)
MAX_DELAY_SECONDS = 0.05


def serve_through_kills(workspace, list_path, uris, *, kills, seed, options=()):
    """Request every URI until it is answered, killing the server `kills` times on the way.

    Each kill comes a random delay after a random number of answers, so on any machine the server has
    answered before it dies. Return each URI's status, and the URIs answered before the last kill.
    """
    rng, statuses, pending = random.Random(seed), {}, list(reversed(uris))

    def request_next(aggregator):
        statuses[pending[-1]] = aggregator.get_timemap(pending[-1]).status
        pending.pop()

    for _ in range(kills):
        with ServerProcess(workspace, list_path, *FAST, *options) as aggregator:
            for _ in range(min(rng.randint(1, len(uris) // (kills + 1)), len(pending))):
                request_next(aggregator)
            killer = threading.Timer(rng.uniform(0, MAX_DELAY_SECONDS), aggregator.process.kill)
            killer.start()
            with suppress(OSError, HTTPException):
                while pending:
                    request_next(aggregator)
            killer.join()
        assert aggregator.process.returncode == -9
    confirmed = list(statuses)
    with ServerProcess(workspace, list_path, *FAST, *options) as aggregator:
        statuses |= {uri: aggregator.get_timemap(uri).status for uri in pending}
    return statuses, confirmed
