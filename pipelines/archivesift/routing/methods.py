"""The routing methods. To add one, write a `Router` dataclass and its `FitFunction` function, and add an entry here.

An entry holds import paths, so that listing the methods or using a router imports no learning library.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from archivesift.errors import InputError


@dataclass(frozen=True)
class RoutingMethod:
    """`router_path` and `fit_path` are `module:name`, relative to `archivesift.routing`.

    Training replaces the router's `calibrator` field after the fit, unless `is_calibrated_by_fit` is set.
    """

    summary: str
    router_path: str
    fit_path: str
    is_calibrated_by_fit: bool = False

    def import_router_class(self) -> Any:
        return resolve_name(f"{__package__}.{self.router_path}")

    def import_fit_function(self) -> Any:
        return resolve_name(f"{__package__}.{self.fit_path}")


METHODS = {
    "best": RoutingMethod(
        "Boosted trees over linear models and over what is known of the same domain, host and path prefix.",
        "models.best:BestRouter",
        "training.learners.best:fit_best",
    ),
    "linear": RoutingMethod(
        "One calibrated logistic regression for each archive.",
        "models.linear:LinearRouter",
        "training.learners.linear:fit_linear",
    ),
    "paper": RoutingMethod(
        "One classifier for each archive, as in Bornand, Balakireva and Van de Sompel (2016).",
        "models.paper:PaperRouter",
        "training.learners.paper:fit_paper",
        is_calibrated_by_fit=True,
    ),
}


def get_method(name: str) -> RoutingMethod:
    if name not in METHODS:
        raise InputError(t"There is no routing method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]
