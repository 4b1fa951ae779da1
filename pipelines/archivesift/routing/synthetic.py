"""Synthetic cache dumps, for the demo, tests and benchmarks. Scores on them say nothing about real accuracy.

The archives have the paper's names. The hit probability rises with a domain's random popularity, falls with path depth
and a query, and is higher for the suffix of a national archive.
"""

import zlib
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from archivesift.arrays import sigmoid
from archivesift.memento.uris import describe_uris

# Each archive's log-odds of holding a home page, and the domain suffix that gets the bonus.
ARCHIVES: dict[str, tuple[float, str]] = {
    "ia": (1.5, ""),
    "archive.is": (-1.5, ""),
    "archiveit": (-2.5, ".org"),
    "ba": (-4.0, ""),
    "blarchive": (-5.0, ".uk"),
    "es": (-6.0, ".ee"),
    "gcwa": (-6.5, ".ca"),
    "hr": (-6.5, ".hr"),
    "is": (-5.0, ".is"),
    "loc": (-4.5, ".gov"),
    "proni": (-7.0, ""),
    "pt": (-4.5, ".pt"),
    "sg": (-6.5, ".sg"),
    "swa": (-7.0, ""),
    "uknationalarchives": (-6.0, ".gov.uk"),
    "ukparliament": (-8.0, ""),
    "webcite": (-4.5, ""),
}
SUFFIX_LOG_ODDS_BONUS = 5.0
SUFFIXES = ("com",) * 10 + ("org", "org", "net", "co.uk", "co.uk", "gov.uk", "gov", "pt", "is", "ca", "ee", "hr", "sg")
WORDS = ("harbour", "council", "weather", "library", "market", "festival", "science", "river", "school", "radio")
SECTIONS = ("news", "blog", "about", "reports", "shop", "status", "photos", "events")
URIS_PER_SITE = 6
POLLING_DAYS = 30


class SyntheticDumps(NamedTuple):
    train: Path
    calibrate: Path
    test: Path


def write_dumps(directory: Path, *, seed: int = 0, uri_count: int = 4000) -> SyntheticDumps:
    """Write CSV files to `directory`: a cache of `uri_count` URIs, and two later sets of half as many."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = SyntheticDumps(*(directory / f"synthetic-{part}.csv" for part in SyntheticDumps._fields))
    all_uris = make_uris(2 * uri_count, seed=seed)
    parts = all_uris[:uri_count], all_uris[uri_count : uri_count * 3 // 2], all_uris[uri_count * 3 // 2 :]
    for month, (path, part) in enumerate(zip(paths, parts, strict=True), start=1):
        make_holdings(part, seed=seed, first_poll=date(2024, 3 * month, 1)).write_csv(path)
    return paths


def make_uris(count: int, *, seed: int = 0) -> pl.Series:
    """Return `count` distinct URIs, on sites with a skewed size distribution."""
    rng = np.random.default_rng(seed)
    uris: dict[str, None] = {}
    while len(uris) < count:
        site_index = int(rng.random() ** 2 * (count / URIS_PER_SITE + 1))
        host = f"synthetic-{WORDS[site_index % len(WORDS)]}-{site_index}.{SUFFIXES[site_index % len(SUFFIXES)]}"
        segments = [SECTIONS[section_index] for section_index in rng.integers(len(SECTIONS), size=rng.integers(4))]
        page = f"/{WORDS[rng.integers(len(WORDS))]}-{rng.integers(10_000)}" if len(segments) > 1 else ""
        query = f"?utm_source=feed&id={rng.integers(10**6)}" if rng.random() < 0.3 else ""
        uris[f"http://{host}/{'/'.join(segments)}{page}{query}"] = None
    return pl.Series("uri_r", list(uris))


def make_holdings(uris: pl.Series, *, seed: int = 0, first_poll: date = date(2024, 1, 1)) -> pl.DataFrame:
    """Return a random dump for `uris`. A domain's random effects depend only on `seed`."""
    rng = np.random.default_rng([seed, first_poll.toordinal()])
    domains = describe_uris(uris)["domain"].fill_null("")
    depth = uris.str.count_matches("/", literal=True).clip(3, 6).to_numpy().astype(float) - 3
    uri_log_odds = (
        1.5 * _draw_by_domain(domains, f"fame {seed}") - 0.7 * depth - 2.5 * uris.str.contains(r"\?").to_numpy()
    )
    days = pl.Series(rng.integers(POLLING_DAYS, size=len(uris)))
    polls = pl.select(uri_r=uris, polled_at=pl.lit(first_poll) + pl.duration(days=pl.lit(days)))
    holdings = []
    for archive, (log_odds, suffix) in ARCHIVES.items():
        suffix_bonus = SUFFIX_LOG_ODDS_BONUS * domains.str.ends_with(suffix).to_numpy() if suffix else 0
        probabilities = sigmoid(log_odds + suffix_bonus + uri_log_odds + _draw_by_domain(domains, f"{archive} {seed}"))
        holdings.append(polls.filter(rng.random(len(uris)) < probabilities).select("uri_r", archive_id=pl.lit(archive)))
    dump = polls.join(pl.concat(holdings), on="uri_r", how="left", maintain_order="left_right")
    counts = pl.Series(rng.geometric(0.2, len(dump))) * dump["archive_id"].is_not_null()
    return dump.select("uri_r", "archive_id", memento_count=counts, polled_at="polled_at")


def _draw_by_domain(domains: pl.Series, salt: str) -> np.ndarray:
    """Return a normal variate for each of `domains`, determined by the domain and `salt`."""
    draws = np.random.default_rng(zlib.crc32(salt.encode())).normal(size=2**16)
    distinct = domains.unique()
    slots = [zlib.crc32(domain.encode()) % len(draws) for domain in distinct]
    return domains.replace_strict(distinct, draws[slots], return_dtype=pl.Float64).to_numpy()
