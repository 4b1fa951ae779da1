"""The interface of a routing method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from archivesift.arrays import Floats
from archivesift.routing.features.uri_features import split_uris
from archivesift.routing.options import DEFAULT_ALWAYS

if TYPE_CHECKING:
    from archivesift.routing.features.outcomes import Outcomes


class Router(ABC):
    """A trained model, as a dataclass that `serialize` can store. Using one imports no learning library."""

    archives: tuple[str, ...]

    @abstractmethod
    def predict(self, uris: pl.Series) -> Floats:
        """Return the probability that each archive (column) holds each URI (row)."""

    def predict_few(self, uris: Sequence[str]) -> Floats:
        """Return `predict` for one or more `uris`. Subclasses override this to avoid the fixed cost of Polars."""
        return self.predict(pl.Series(uris))

    def predict_one(self, uri: str) -> Floats:
        row: Floats = self.predict_few([uri])[0]
        return row

    def explain(self, uri: str) -> list[str]:
        """Return, for each archive, a short text with the strongest features of `uri`."""
        return [""] * len(self.archives)


@dataclass(frozen=True)
class FitOptions:
    seed: int = 0
    tpr: float | None = None
    always: tuple[str, ...] = DEFAULT_ALWAYS
    read_features: Callable[[pl.Series], pl.DataFrame] = split_uris
    """Returns the `parts` frame of some URIs. Training passes a reader of the stored features."""


@dataclass(frozen=True, eq=False)
class FittedRouter:
    """A router, and its out-of-sample probabilities for the calibration URIs, which determine cut-offs.

    A method that defines a policy, as `paper` does, sets a probability threshold per archive in `thresholds`.
    """

    router: Router
    calibration_probabilities: Floats
    thresholds: Floats | None = None


# Takes training and calibration data that have the same archives and no URI in common.
type FitFunction = Callable[[Outcomes, Outcomes, FitOptions], FittedRouter]
