"""Corrects a URI's odds by the archives' recent answers for its public suffix, registered domain and host."""

import math
from collections.abc import Sequence

import numpy as np
from cachetools import TTLCache

from archivesift.arrays import Floats
from archivesift.memento.uris import get_domain, get_host

MAX_SITES = 20_000
# Chosen on cache-2015 and requests-2016-2017: see `benchmarks/routing_rounds.py --choose`.
PRIOR_ANSWERS = (100.0, 40.0, 20.0)  # For the suffix, the domain and the host.
WINDOW_ANSWERS = 1000
MIN_PROBABILITY = 1e-4

type SiteCounts = Floats
"""Has a column per archive. The rows are the answer count, observed hits, expected hits and the factor on the odds."""


def scale_odds[T: (float, Floats)](probabilities: T, factors: T) -> T:
    scaled = probabilities * factors
    return scaled / (scaled + 1 - probabilities)


class SiteHistory:
    """The counts of at most `MAX_SITES` suffixes, domains and hosts, each kept for `ttl_seconds` from its first use.

    The keys reveal what was looked up, so they must never be saved.
    """

    def __init__(self, archive_count: int, *, ttl_seconds: float = math.inf) -> None:
        self._initial_counts = np.zeros((4, archive_count), np.float32)
        self._initial_counts[-1] = 1
        self._counts_by_key: TTLCache[str, SiteCounts] = TTLCache(MAX_SITES, ttl_seconds)

    def get_sites(self, uri_r: str) -> list[SiteCounts]:
        """Return the counts of the suffix, domain and host of `uri_r`, adding missing ones, or [] if it is invalid."""
        if not (host := get_host(uri_r)):
            return []
        domain = get_domain(uri_r) or host
        keys = f".{domain.partition('.')[2]}", f"*.{domain}", host.removeprefix("www.")
        return [self._get_counts(key) for key in keys]

    def _get_counts(self, key: str) -> SiteCounts:
        try:
            return self._counts_by_key[key]
        except KeyError:
            counts = self._counts_by_key[key] = self._initial_counts.copy()
            return counts


def multiply_factors(factors: Floats, sites: Sequence[SiteCounts]) -> Floats:
    """Return `factors` times those of each of `sites`."""
    for site in sites:
        factors = factors * site[-1]
    return factors


def update_sites(sites: Sequence[SiteCounts], column: int, probability: float, *, is_held: bool) -> None:
    """Count an answer of archive `column`, whose prediction without `sites` was `probability`.

    A factor is observed over expected hits, where each site expects what the wider ones predict. The prior is
    `PRIOR_ANSWERS` answers at the expected rate, so the less probable a hit was, the more it raises the factor.
    """
    for site, prior_answers in zip(sites, PRIOR_ANSWERS, strict=False):
        count, observed, expected, factor = site[:, column].tolist()
        decay = min(1, (WINDOW_ANSWERS - 1) / max(count, 1))
        count, observed = count * decay + 1, observed * decay + is_held
        probability = scale_odds(probability, factor)
        # As in `OddsCorrection.learn`, so that the corrected probabilities converge to the hit rate.
        expected = expected * decay + max(probability / factor, MIN_PROBABILITY)
        prior = prior_answers * expected / count
        site[:, column] = count, observed, expected, (observed + prior) / (expected + prior)
