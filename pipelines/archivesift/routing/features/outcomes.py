"""A dataset as arrays of labels and sample weights, with shape (URI, archive)."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from archivesift.arrays import Floats, Integers, Mask, logit
from archivesift.errors import InputError
from archivesift.messages import Operation, Remedy, RunOperation
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader

HALF_LIFE_DAYS = 365
# The minimum recency weight. An old poll's hit rate is stale, but its URI features remain informative.
OLD_POLL_WEIGHT = 0.1
MAX_TRAINING_URIS = 200_000
# A domain is not held out if it would exceed the requested URI count by this fraction.
MAX_HELD_OUT_EXCESS = 0.25


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Labels and weights with a row per URI and a column per archive.

    `uris` has the columns `uri_r`, `uri_key` (the canonical form), `domain` (the registered domain) and `polled_at`
    (the latest poll, or null). A weight is 1 in a dump, the inverse sampling rate in an aggregator's traffic, and 0 if
    the outcome is unknown.
    """

    name: str
    uris: pl.DataFrame
    archives: tuple[str, ...]
    is_held: Mask
    weights: Floats

    def __len__(self) -> int:
        return len(self.uris)

    @property
    def is_known(self) -> Mask:
        return self.weights > 0

    @property
    def hits(self) -> Floats:
        """The weight of each hit, and 0 elsewhere. Recall is the fraction of it that a policy requests."""
        return self.weights * self.is_held

    def take(self, rows: Mask | Integers) -> Self:
        """Return the URIs at `rows`, a mask or an index array."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return replace(self, uris=self.uris[rows], is_held=self.is_held[rows], weights=self.weights[rows])

    def select_archives(self, archives: Sequence[str]) -> Self:
        """Return the same URIs with `archives` as columns. A missing archive has weight 0."""
        if tuple(archives) == self.archives:
            return self
        columns = [self.archives.index(archive) if archive in self.archives else -1 for archive in archives]
        is_held = np.pad(self.is_held, ((0, 0), (0, 1)))[:, columns]
        weights = np.pad(self.weights, ((0, 0), (0, 1)))[:, columns]
        return replace(self, archives=tuple(archives), is_held=is_held, weights=weights)

    def concatenate(self, other: Self) -> Self:
        """Append the rows of `other`, restricted to `self.archives`."""
        other = other.select_archives(self.archives)
        return replace(
            self,
            uris=pl.concat([self.uris, other.uris]),
            is_held=np.vstack([self.is_held, other.is_held]),
            weights=np.vstack([self.weights, other.weights]),
        )

    def hash_keys(self) -> NDArray[np.uint64]:
        return hash_strings(self.uris["uri_key"].to_list())

    def assign_folds(self, count: int, *, seed: int = 0) -> Integers:
        """Return each URI's fold in [0, `count`), grouped by domain."""
        return (self._draw_domain_quantiles(seed) * count).astype(np.intp)

    def hold_out(self, fraction: float, *, seed: int = 0) -> tuple[Self, Self]:
        """Return (remaining, held out), where whole domains with about `fraction` of the URIs are held out.

        Domains are taken in the order of a hash of `seed` and their name, so more data changes few of them.
        """
        domains = self.uris["domain"].fill_null("")
        sizes = domains.value_counts()
        order = np.argsort(hash_strings(f"{seed} {domain}" for domain in sizes["domain"]))
        selected, remaining_count = list[str](), fraction * len(self)
        max_excess = MAX_HELD_OUT_EXCESS * remaining_count
        for domain, size in sizes[order].iter_rows():
            if remaining_count <= 0:
                break
            if size < remaining_count + max_excess:
                selected.append(domain)
                remaining_count -= size
        is_held_out = domains.is_in(selected or sizes["domain"][order[:1]].to_list()).to_numpy()
        return self.take(~is_held_out), self.take(is_held_out)

    def index_domains(self) -> Integers:
        """Return the index of each URI's domain among the distinct domains, in alphabetical order."""
        ranks: Integers = self.uris["domain"].fill_null("").rank("dense").to_numpy()
        return ranks.astype(np.intp) - 1

    def _draw_domain_quantiles(self, seed: int) -> Floats:
        """Space the shuffled domains evenly over [0, 1), so that a few domains still fill all folds."""
        indices = self.index_domains()
        count = int(indices.max(initial=0)) + 1
        draws: Floats = np.random.default_rng(seed).permutation(count)[indices] / count
        return draws


def hash_strings(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Return 64-bit hashes of `texts` that are stable across machines and versions."""
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, dtype="<u8")


def read_outcomes(reader: Reader, dataset: str) -> Outcomes:
    """Read `dataset`, with its URIs and archives in alphabetical order."""
    uris = reader.query(load_query("routing/lookup_uris"), dataset=dataset)
    if uris.is_empty():
        raise make_unknown_dataset_error(reader, dataset)
    is_held: dict[str, Mask] = {}
    weights: dict[str, Floats] = {}
    polled_at = np.full(len(uris), -1, np.int64)
    indexed = uris.select("uri_hash").with_row_index("uri_index")
    for pairs in reader.stream_query(load_query("routing/lookup_outcomes"), chunk_rows=2_000_000, dataset=dataset):
        pairs = pairs.join(indexed, on="uri_hash")
        times = pairs["polled_at"].dt.epoch("us").fill_null(-1)
        np.maximum.at(polled_at, pairs["uri_index"].to_numpy(), times.to_numpy())
        for (archive,), archive_pairs in pairs.group_by("archive_id"):
            rows = archive_pairs["uri_index"].to_numpy()
            is_held.setdefault(archive, np.zeros(len(uris), np.bool_))[rows] = archive_pairs["is_held"].to_numpy()
            weights.setdefault(archive, np.zeros(len(uris), np.float32))[rows] = archive_pairs["weight"].to_numpy()
    archives = tuple(sorted(weights))
    shape = (len(archives), len(uris))
    return Outcomes(
        name=dataset,
        uris=uris.drop("uri_hash").with_columns(
            polled_at=pl.Series(polled_at).replace(-1, None).cast(pl.Datetime("us"))
        ),
        archives=archives,
        is_held=np.array([is_held[archive] for archive in archives], np.bool_).reshape(shape).T,
        weights=np.array([weights[archive] for archive in archives], np.float32).reshape(shape).T,
    )


def make_unknown_dataset_error(reader: Reader, dataset: str, remedy: Remedy | None = None) -> InputError:
    """Return the error for a `dataset` without URIs. The default `remedy` is the load operation."""
    datasets = reader.query("select distinct dataset from uris order by dataset")["dataset"].to_list()
    choices = f" Choose from {', '.join(datasets)}." if datasets else ""
    remedy = remedy or RunOperation(Operation.LOAD_DUMPS, ("PATH",), {"dataset": dataset})
    return InputError(t"There is no dataset {dataset!r}.{choices} To load it, {remedy}.")


def compute_recency_weights(outcomes: Outcomes) -> Floats:
    """Return weights of shape (URI, 1) that decay with poll age from 1 towards `OLD_POLL_WEIGHT`.

    Age is measured from the 99th percentile of `polled_at`, so that one mistyped year has no effect.
    """
    days = pl.col("polled_at").dt.epoch("d")
    age = outcomes.uris.select((days.quantile(0.99, "higher") - days).clip(0).fill_null(0))
    weights: Floats = OLD_POLL_WEIGHT + (1 - OLD_POLL_WEIGHT) * 0.5 ** (age.to_numpy() / HALF_LIFE_DAYS)
    return weights.astype(np.float32)


def compute_training_weights(outcomes: Outcomes) -> Floats:
    """Return sampling times recency weights, each column scaled to Kish's effective sample size.

    Unscaled, a sampled hit of weight 20 would count as 20 independent observations, and outweigh the priors.
    """
    weights = outcomes.weights * compute_recency_weights(outcomes)
    totals, squares = weights.sum(axis=0, dtype=np.float64), (weights**2).sum(axis=0, dtype=np.float64)
    scaled: Floats = weights * (totals / np.maximum(squares, 1e-12)).astype(np.float32)
    return scaled


def compute_base_log_odds(is_held: Mask, weights: Floats) -> Floats:
    """Return each column's hit rate as log-odds, smoothed by half a hit and half a miss."""
    hits, totals = (weights * is_held).sum(axis=0, dtype=np.float64), weights.sum(axis=0, dtype=np.float64)
    return logit((hits + 0.5) / (totals + 1))


def draw_sample_weights(is_held: Mask, *, seed: int, size: int = MAX_TRAINING_URIS) -> Floats:
    """Sample about `size` rows. Return shape (URI, 1): the inverse inclusion probability, or 0.

    Half the sample is uniform and half is stratified by archive over hits, so a small archive keeps all hits.
    """
    uri_count, archive_count = is_held.shape
    probabilities = np.full(uri_count, 1.0 if uri_count <= size else size / 2 / uri_count)
    for is_hit in is_held.T:
        probabilities[is_hit] += size / 2 / archive_count / max(is_hit.sum(), 1)
    is_sampled = np.random.default_rng(seed).random(uri_count) < probabilities
    sample_weights: Floats = (is_sampled / np.minimum(probabilities, 1)).astype(np.float32)
    return sample_weights[:, None]
