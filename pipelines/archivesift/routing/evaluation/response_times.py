"""Archive response times: measured samples, or a log-normal model of the paper's Table 8."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from archivesift.store.workspace import Workspace

# Minimum, mean and maximum in milliseconds (Bornand, Balakireva and Van de Sompel 2016, Table 8).
TABLE_8_MILLISECONDS: dict[str, tuple[int, int, int]] = {
    "archive.is": (35, 434, 2_770),
    "archiveit": (140, 342, 9_585),
    "ba": (226, 1_740, 60_372),
    "blarchive": (338, 562, 59_087),
    "es": (438, 464, 1_387),
    "gcwa": (219, 464, 2_516),
    "hr": (407, 428, 2_817),
    "ia": (71, 1_485, 24_967),
    "is": (402, 838, 3_215),
    "loc": (191, 381, 3_804),
    "proni": (181, 234, 5_793),
    "pt": (57, 821, 9_328),
    "sg": (443, 836, 9_035),
    "swa": (2, 3, 352),
    "uknationalarchives": (190, 308, 6_320),
    "ukparliament": (186, 312, 32_278),
    "webcite": (495, 1_217, 60_050),
}
SAMPLES_PER_ARCHIVE = 1_000


@dataclass(frozen=True)
class ResponseTimes:
    """Response times in seconds. Without `measured` samples, this is the paper's Table 8."""

    measured: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def read(cls, workspace: Workspace) -> Self:
        rows = workspace.query("select archive_id, seconds from latencies")
        groups = rows.group_by("archive_id")
        return cls({str(archive): group["seconds"].to_numpy() for (archive,), group in groups})

    def get_source(self, archive: str) -> str:
        """Return the label of the source that `get_samples` uses for `archive`."""
        if archive in self.measured:
            return "measured"
        return "Table 8" if archive in TABLE_8_MILLISECONDS else "other archives"

    def get_samples(self, archive: str) -> np.ndarray:
        """Return sorted samples for `archive`: measured, else from Table 8, else pooled from all archives."""
        if archive in self.measured:
            return np.sort(self.measured[archive])
        if archive in TABLE_8_MILLISECONDS:
            return _generate_table_8_samples(archive)
        return self._pool_samples()

    def compute_mean_seconds(self, archives: Sequence[str]) -> np.ndarray:
        return np.array([self.get_samples(archive).mean() for archive in archives])

    def draw(self, archives: Sequence[str], uri_count: int, *, seed: int = 0) -> np.ndarray:
        """Sample seconds with replacement, in shape (uri_count, len(archives)).

        Pass the same draw to every policy. An archive's column does not depend on the other `archives`.
        """
        seconds = np.empty((uri_count, len(archives)), dtype=np.float32)
        for column, archive in enumerate(archives):
            generator = np.random.default_rng([seed, zlib.crc32(archive.encode())])
            seconds[:, column] = _draw_stratified(self.get_samples(archive), uri_count, generator)
        return seconds

    def _pool_samples(self) -> np.ndarray:
        """Return the samples of all archives, with equal weight for each archive."""
        levels = (np.arange(SAMPLES_PER_ARCHIVE) + 0.5) / SAMPLES_PER_ARCHIVE
        archives = {*self.measured, *TABLE_8_MILLISECONDS}
        parts = [np.quantile(self.get_samples(archive), levels, method="inverted_cdf") for archive in archives]
        return np.sort(np.concatenate(parts))


def _draw_stratified(sorted_samples: np.ndarray, size: int, generator: np.random.Generator) -> np.ndarray:
    """Draw `size` values from `sorted_samples`, one from each quantile stratum, in random order.

    With independent draws, a few 60 s responses would shift a small test set's mean by several percent.
    """
    levels = (generator.permutation(size) + generator.random(size)) / max(size, 1)
    return np.asarray(sorted_samples[(levels * len(sorted_samples)).astype(int)])


@cache
def _generate_table_8_samples(archive: str) -> np.ndarray:
    """Return the quantiles of a shifted log-normal with the minimum, mean and maximum of `archive`."""
    minimum, mean, maximum = (milliseconds / 1000 for milliseconds in TABLE_8_MILLISECONDS[archive])
    samples: np.ndarray = minimum + (mean - minimum) * _fit_log_normal((maximum - minimum) / (mean - minimum))
    samples.flags.writeable = False
    return samples


def _fit_log_normal(peak: float) -> np.ndarray:
    """Find by bisection the log-normal whose quantiles run from 0 to `peak` with a mean of 1."""
    levels = (np.arange(SAMPLES_PER_ARCHIVE) + 0.5) / SAMPLES_PER_ARCHIVE
    normal = np.array([-np.inf, *(NormalDist().inv_cdf(level) for level in levels[1:])])
    low, high = 0.0, 10.0
    for _ in range(40):
        sigma = (low + high) / 2
        shape: np.ndarray = np.exp(sigma * normal) / np.exp(sigma * normal).mean()
        low, high = (sigma, high) if shape[-1] < peak else (low, sigma)
    return shape
