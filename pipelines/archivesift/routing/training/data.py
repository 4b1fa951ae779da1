"""Merges loaded datasets, and splits them into training and calibration data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Self

import numpy as np
import polars as pl

from archivesift.errors import InputError, TrainingDataError
from archivesift.messages import MessageLike, Operation, RunOperation, SetOption, UnsetOption
from archivesift.progress import track_progress
from archivesift.routing.features.outcomes import Outcomes, read_outcomes
from archivesift.store.checks import run_checks
from archivesift.store.reader import Reader
from archivesift.store.workspace import Workspace

HELD_OUT_FRACTION = 0.2
MAX_HELD_OUT_URIS = 50_000
HOLD_OUT_ATTEMPTS = 20
MAX_ARCHIVES = 200
MIN_RELIABLE_CALIBRATION_HITS = 100
# An archive is learned with this many answers or this many hits. After 200 misses its hit rate is almost surely under
# 1.5%, which is about the cut-off.
MIN_ANSWERS_TO_LEARN = 200
MIN_HITS_TO_LEARN = 20

_LOAD_MISSES = RunOperation(Operation.LOAD_DUMPS, ("PATH",), {"asked": "FILE"})
_PROBE = RunOperation(Operation.PROBE_ARCHIVES)


@dataclass(frozen=True)
class Sources:
    """The datasets of a router.

    `added` are from refreshes. A fifth of their domains joins the calibration data, to keep it recent.
    """

    train: tuple[str, ...]
    calibrate: str | None = None
    added: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.train:
            raise InputError(t"Name a dataset to train on.")
        if self.calibrate in self.train:
            raise InputError(
                t"A router cannot be calibrated on {self.calibrate!r}, which it trains on. "
                t"Name another dataset, or {UnsetOption('calibrate')} to hold out some domains."
            )

    @classmethod
    def from_manifest(cls, manifest: Mapping[str, Any]) -> Self:
        data = manifest["data"]
        return cls(tuple(data["train"]), data["calibrate"], tuple(data["added"]))

    @property
    def datasets(self) -> tuple[str, ...]:
        return (*self.train, *([self.calibrate] if self.calibrate else []), *self.added)


@dataclass(frozen=True)
class Snapshot:
    """The outcomes of each dataset in `sources` at the time `as_of`."""

    sources: Sources
    by_dataset: Mapping[str, Outcomes]
    as_of: datetime

    @classmethod
    def read(cls, reader: Reader, sources: Sources) -> Self:
        with track_progress("Reading lookups"):
            return cls(sources, {name: read_outcomes(reader, name) for name in sources.datasets}, reader.as_of)

    def check(self, workspace: Workspace) -> None:
        for dataset in self.by_dataset:
            run_checks(workspace, "routing", dataset=dataset)

    @property
    def archives(self) -> tuple[str, ...]:
        return tuple(sorted({archive for outcomes in self.by_dataset.values() for archive in outcomes.archives}))

    def merge_all(self) -> Outcomes:
        return self._merge(self.sources.datasets)

    def split(self, *, seed: int = 0) -> tuple[Outcomes, Outcomes]:
        """Return the training and the calibration data, over the archives that can be learned."""
        train, calibration = self._split(seed)
        archives = find_learnable_archives(train, calibration)
        return train.select_archives(archives), calibration.select_archives(archives)

    def _split(self, seed: int) -> tuple[Outcomes, Outcomes]:
        train = self._merge((*self.sources.train, *self.sources.added))
        if self.sources.calibrate is None:
            return prepare_split(train, None, seed=seed)
        calibration = self.by_dataset[self.sources.calibrate]
        if self.sources.added:
            added = self._merge(self.sources.added)
            _, held_out = added.hold_out(_get_held_out_fraction(added), seed=seed)
            is_held_out = train.uris["uri_key"].is_in(held_out.uris["uri_key"].implode()).to_numpy()
            held_out = replace(train.take(is_held_out), name=f"held-out domains of {held_out.name}")
            train, calibration = train.take(~is_held_out), merge_outcomes([calibration, held_out])
        return prepare_split(train, calibration, seed=seed)

    def to_manifest_data(self) -> dict[str, Any]:
        sizes = {
            name: {"uris": len(data), "outcomes": int(data.is_known.sum()), "hits": int(data.is_held.sum())}
            for name, data in self.by_dataset.items()
        }
        return {**asdict(self.sources), "as_of": self.as_of.isoformat(), "datasets": sizes}

    def _merge(self, datasets: Sequence[str]) -> Outcomes:
        return merge_outcomes([self.by_dataset[dataset] for dataset in datasets])


def merge_outcomes(datasets: Sequence[Outcomes]) -> Outcomes:
    """Return the union of `datasets`. For each URI and archive, the newest known outcome wins."""
    if len(datasets) == 1:
        return datasets[0]
    archives = tuple(sorted({archive for dataset in datasets for archive in dataset.archives}))
    polls = datasets[0].select_archives(archives)
    for dataset in datasets[1:]:
        polls = polls.concatenate(dataset)
    polls = polls.take(polls.uris.select(pl.arg_sort_by("polled_at", maintain_order=True)).to_series().to_numpy())
    uris = polls.uris.unique("uri_r", keep="last").sort("uri_r")
    rows = polls.uris["uri_r"].rank("dense").to_numpy().astype(np.intp) - 1
    newest = np.full((len(uris), len(archives)), -1, np.int32)
    for column, is_known in enumerate(polls.is_known.T):
        np.maximum.at(newest[:, column], rows[is_known], np.flatnonzero(is_known))
    is_held = np.take_along_axis(polls.is_held, newest, axis=0) & (newest >= 0)
    weights = np.take_along_axis(polls.weights, newest, axis=0) * (newest >= 0)
    return Outcomes(" + ".join(dataset.name for dataset in datasets), uris, archives, is_held, weights)


def prepare_split(train: Outcomes, calibration: Outcomes | None, *, seed: int = 0) -> tuple[Outcomes, Outcomes]:
    """Return `train` and `calibration` over the same archives and disjoint, or raise `TrainingDataError`."""
    _check_both_classes(train, "train")
    if calibration is None:
        train, calibration = _hold_out_domains(train, seed)
    is_repeated = calibration.uris["uri_key"].is_in(train.uris["uri_key"].implode()).to_numpy()
    if is_repeated.all():
        raise TrainingDataError(
            t"Every URI of {calibration.name} is also in {train.name}, so none is left to calibrate on. "
            t"Name other requests, or {UnsetOption('calibrate')} to hold out some domains."
        )
    calibration = calibration.take(~is_repeated)
    _check_both_classes(calibration, "calibrate")
    archives = sorted({*train.archives, *calibration.archives})
    if len(archives) > MAX_ARCHIVES:
        raise TrainingDataError(
            t"The data names {len(archives):,} archives, and a router takes at most {MAX_ARCHIVES}. "
            t"Give the hosts of one archive one id in the workspace's archives.csv, and load the data again."
        )
    return train.select_archives(archives), calibration.select_archives(archives)


def find_learnable_archives(train: Outcomes, calibration: Outcomes) -> list[str]:
    """Return the archives with enough answers or hits. An aggregator always asks the others.

    In small data, half the answer count of the most answered archive is enough.
    """
    answers = train.is_known.sum(axis=0) + calibration.is_known.sum(axis=0)
    hits = train.is_held.sum(axis=0) + calibration.is_held.sum(axis=0)
    is_learnable = (answers >= min(MIN_ANSWERS_TO_LEARN, answers.max() / 2)) | (hits >= MIN_HITS_TO_LEARN)
    return [archive for archive, is_selected in zip(train.archives, is_learnable, strict=True) if is_selected]


@dataclass(frozen=True)
class DataWarnings:
    """The properties of the data that make a router less reliable than its scores."""

    training_name: str
    is_every_uri_held: bool
    archives_without_misses: list[str]
    calibration_hit_count: int

    @classmethod
    def from_outcomes(cls, train: Outcomes, calibration: Outcomes) -> Self:
        misses = sum((data.is_known & ~data.is_held).sum(axis=0) for data in (train, calibration))
        return cls(
            training_name=train.name,
            is_every_uri_held=bool(train.is_held.any(axis=1).all()),
            archives_without_misses=np.array(train.archives)[misses == 0].tolist(),
            calibration_hit_count=int(calibration.is_held.sum()),
        )

    def iter_messages(self) -> Iterator[MessageLike]:
        if self.is_every_uri_held:
            yield (
                t"{self.training_name} has no URI that is held nowhere, so the probabilities will be too "
                t"high for real traffic. To load the URIs that were not found, {_LOAD_MISSES}."
            )
        if archives := ", ".join(self.archives_without_misses):
            yield (
                t"The data has hits but no misses for {archives}, as an index gives, "
                t"so the router will ask there for nearly every URI. To collect misses, {_PROBE}."
            )
        if (hit_count := self.calibration_hit_count) < MIN_RELIABLE_CALIBRATION_HITS:
            yield t"The calibration data has only {hit_count} hits, so the cut-off and scores are rough."


def _hold_out_domains(outcomes: Outcomes, seed: int) -> tuple[Outcomes, Outcomes]:
    """Retry the split while a large domain skews the part sizes, or a part lacks hits or misses."""
    seeds = range(seed * HOLD_OUT_ATTEMPTS, (seed + 1) * HOLD_OUT_ATTEMPTS)
    fraction = _get_held_out_fraction(outcomes)
    draws = (outcomes.hold_out(fraction, seed=attempt_seed) for attempt_seed in seeds)
    best, min_gap = None, 1.0
    for train_part, held_out in draws:
        gap = abs(len(held_out) / len(outcomes) - fraction)
        if gap < min_gap and not _find_missing_class(train_part) and not _find_missing_class(held_out):
            best, min_gap = (train_part, replace(held_out, name=f"held-out domains of {outcomes.name}")), gap
        if min_gap < fraction / 4:
            break
    if best is None:
        raise TrainingDataError(
            t"{outcomes.name} has too few domains with hits and misses to hold some out for calibration "
            t"({len(outcomes):,} URIs on {outcomes.uris['domain'].n_unique():,} domains). "
            t"Load more lookups, or {SetOption('calibrate')} with another dataset."
        )
    return best


def _get_held_out_fraction(outcomes: Outcomes) -> float:
    return min(HELD_OUT_FRACTION, MAX_HELD_OUT_URIS / max(len(outcomes), 1))


def _find_missing_class(outcomes: Outcomes) -> str | None:
    if not outcomes.is_held.any():
        return "hit"
    return None if (outcomes.is_known & ~outcomes.is_held).any() else "miss"


def _check_both_classes(outcomes: Outcomes, purpose: str) -> None:
    advice = {
        "hit": t"Load lookups of URIs that some archive holds.",
        "miss": t"To load the URIs that were not found, {_LOAD_MISSES}. To collect some, {_PROBE}.",
    }
    if missing := _find_missing_class(outcomes):
        raise TrainingDataError(
            t"{outcomes.name} has {len(outcomes):,} URIs and not one {missing}, so a router cannot {purpose} "
            t"on it. {advice[missing]}"
        )
