"""One archive's rate limits, and the values that they may have."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

MAX_CONCURRENCY = 1_000

type Rule = tuple[Callable[[Any], bool], str]
"""A predicate for a value, and a description of the values that pass it."""

LIMIT_RULES: dict[str, Rule] = {
    "rate": (lambda value: type(value) in (int, float) and value > 0, "a number of requests a second above 0"),
    "concurrency": (
        lambda value: type(value) is int and 0 < value <= MAX_CONCURRENCY,
        f"a whole number from 1 to {MAX_CONCURRENCY}",
    ),
    "daily_quota": (lambda value: type(value) is int and value >= 0, "a whole number, 0 or more"),
}


class EndpointKind(Enum):
    """The groups of endpoints that an archive may limit separately."""

    INDEX = auto()  # TimeMaps and the CDX API.
    REPLAY = auto()  # The TimeGate and mementos.


@dataclass(frozen=True)
class RateLimits:
    """One archive's maximum requests per second, in flight, and per UTC day."""

    rate: float = 10.0
    concurrency: int = 10
    daily_quota: int = 100_000
    replay_rate: float | None = None
    """A separate rate for `EndpointKind.REPLAY`. If None, all requests share `rate`."""

    def get_rate(self, kind: EndpointKind) -> float:
        return self.replay_rate if kind is EndpointKind.REPLAY and self.replay_rate else self.rate
