"""Load a published router, and route one URI or a frame."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from archivesift.arrays import Floats, Mask
from archivesift.errors import InputError
from archivesift.routing.methods import get_method
from archivesift.routing.models.base import Router
from archivesift.routing.models.policy import Planner, Policy
from archivesift.routing.models.second_round import SecondRound
from archivesift.serialization import deserialize
from archivesift.store.registry import Model, Registry, unpack_model
from archivesift.store.workspace import Workspace

# Fewer URIs are too small a sample from which to set a budget's cut-off.
MIN_URIS_TO_RESET = 50
SEEN_KEYS_FILE = "seen-keys.npy"


@dataclass(frozen=True)
class Route:
    """The probability that each archive holds a URI, and the archives to ask, likeliest first."""

    probabilities: dict[str, float]
    ask: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """A sample of the calibration data, stored so that a policy can be fitted to any later goal."""

    probabilities: Floats
    hits: Floats
    hit_rates: Floats
    informed: Floats | None = None
    """The posteriors of the second round, if the router has one."""


@dataclass(frozen=True, eq=False)
class CalibratedRouter:
    """What a published version stores. It has none of the URIs that it was trained on."""

    method: str
    router: Router
    planner: Planner
    policy: Policy
    calibration: CalibrationSample
    second_round: SecondRound | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PublishedRouter(CalibratedRouter):
    """One version of a router with a policy. Immutable and thread-safe."""

    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def version(self) -> int:
        return self.model.version

    @property
    def archives(self) -> tuple[str, ...]:
        return self.router.archives

    def route(self, uri: str) -> Route:
        row = self.router.predict_one(uri)
        probabilities = dict(zip(self.archives, row.tolist(), strict=True))
        asked = [a for a, ask in zip(self.archives, self.policy.ask(row).tolist(), strict=True) if ask]
        return Route(probabilities, tuple(sorted(asked, key=probabilities.__getitem__, reverse=True)))

    def route_frame(self, frame: pl.DataFrame, *, budget: float | None = None) -> pl.DataFrame:
        """Return `uri_r, archive_id, probability, ask` for each URI in the column `uri_r` and each archive.

        With a `budget`, the cut-off is reset so that these URIs spend it. For fewer than 50 URIs, the
        cut-off that spends it on the calibration data is used.
        """
        if "uri_r" not in frame.columns or frame["uri_r"].has_nulls():
            raise InputError(t"The frame needs a column `uri_r` with a URI in every row.")
        uris = frame["uri_r"].cast(pl.String)
        probabilities = self.router.predict(uris)
        if budget is not None and len(uris) >= MIN_URIS_TO_RESET:
            ask = self.planner.allocate_budget(probabilities, budget)
        else:
            ask = (self if budget is None else self.with_policy(budget=budget)).policy.ask(probabilities)
        return build_pair_frame(uris, self.archives, probabilities, ask)

    def with_policy(
        self,
        *,
        budget: float | None = None,
        recall: float | None = None,
        costs: Mapping[str, float] | None = None,
        limits: Mapping[str, float] | None = None,
        always: Iterable[str] | None = None,
        excluded: Iterable[str] | None = None,
    ) -> Self:
        """Return the same model with a policy refitted on its calibration data.

        Omitted arguments keep their published values. `costs`, `limits` and `excluded` extend the published ones.
        """
        planner = replace(
            self.planner,
            always=self.planner.always if always is None else tuple(always),
            excluded=(*self.planner.excluded, *(excluded or ())),
            costs={**self.planner.costs, **(costs or {})},
            limits={**self.planner.limits, **(limits or {})},
        )
        if budget is not None or recall is not None:
            planner = replace(planner, budget=budget, recall=recall, thresholds=None)
        policy = planner.fit_policy(self.calibration.probabilities, self.calibration.hits)
        return replace(self, planner=planner, policy=policy)

    def has_seen(self, key_hashes: NDArray[np.uint64]) -> Mask:
        """Return which `key_hashes`, from `Outcomes.hash_keys`, are of training or calibration URIs."""
        return np.isin(key_hashes, np.load(io.BytesIO(self.model.read(SEEN_KEYS_FILE)), allow_pickle=False))


def load_router(
    workspace: Workspace | Path | str, name: str = "router", *, version: int | None = None
) -> PublishedRouter:
    """Load `version` of the router `name`, by default the current one."""
    if not isinstance(workspace, Workspace):
        workspace = Workspace.open(workspace, create=False)
    model = Registry(workspace).get(name, version=version, kind="router")
    router_class = get_method(model.manifest["method"]).import_router_class()
    stored = deserialize(CalibratedRouter, unpack_model(model), {Router: router_class})
    return PublishedRouter(model=model, **vars(stored))


def build_pair_frame(uris: pl.Series, archives: tuple[str, ...], probabilities: Floats, ask: Mask) -> pl.DataFrame:
    """Return `probabilities` and `ask`, of shape (URI, archive), as one row per pair."""
    archive_ids = pl.Series(archives, dtype=pl.String).to_frame("archive_id")
    pairs = uris.to_frame("uri_r").join(archive_ids, how="cross", maintain_order="left_right")
    return pairs.with_columns(probability=pl.Series(probabilities.ravel()), ask=pl.Series(ask.ravel()))
