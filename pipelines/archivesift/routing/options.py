"""The options of the routing operations, from which their commands and flows are built."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from archivesift.errors import InputError
from archivesift.messages import OptionName, SetOption
from archivesift.options import Help, Options
from archivesift.routing.methods import METHODS

DEFAULT_ALWAYS = ("ia",)
DEFAULT_RECALL = 0.95
DEFAULT_TPR = 0.6
MAX_FOLDS = 20

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*METHODS]

_BUDGET, _RECALL, _TPR = map(OptionName, ("budget", "recall", "tpr"))
_NAME_HELP = Help("The router's name.", "NAME")
_VERSION_HELP = Help("Use this version, and not the current one.", "N")
_BUDGET_HELP = Help("Spend this many requests per URI, not the published policy's.", "REQUESTS")
_BLOCK_LIST_HELP = Help("Hosts and URIs to leave out of the scoring, one to a line.", "FILE")
_CALIBRATE_HELP = Help("Recent, real requests. By default, domains held out of the training data.", "DATASET")
_PATHS_HELP = Help("Dumps to load into it first: files, folders, or tar or zip archives.")
_SEED_HELP = Help("Seeds every random choice.", "N", minimum=0, maximum=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class RouterSettings(Options):
    """The method, goal and rules of a router. Its manifest stores them, and a refresh keeps them."""

    method: Annotated[MethodName, Help("The most accurate, the lightest, or the paper's.")] = "best"
    budget: Annotated[float | None, Help("Goal: this many requests per URI on average.", "REQUESTS")] = None
    recall: Annotated[
        float | None, Help(f"Goal: find this share of holdings. The default is {DEFAULT_RECALL}.", "R")
    ] = None
    tpr: Annotated[
        float | None, Help(f"Goal of the method paper: each archive's TPR. Its default is {DEFAULT_TPR}.", "T")
    ] = None
    always: Annotated[
        tuple[str, ...], Help("The archives to ask for every URI, or none. The default is ia.", "ARCHIVE")
    ] = DEFAULT_ALWAYS
    native_only: Annotated[bool, Help("Ask only archives that speak Memento themselves.")] = False
    costs: Annotated[
        Mapping[str, float], Help("By archive: ask it only where a hit is N times as likely.", "ARCHIVE=N")
    ] = field(default_factory=dict)
    cost_by_time: Annotated[bool, Help("Make each archive's cost its mean response time.")] = False
    limits: Annotated[
        Mapping[str, float], Help("By archive: ask it for at most this share of URIs.", "ARCHIVE=SHARE")
    ] = field(default_factory=dict)
    all_archives: Annotated[bool, Help("Also route to archives that the aggregator does not serve.")] = False
    # LightGBM's seed is a signed 32-bit integer.
    seed: Annotated[int, Help(_SEED_HELP.text, "N", minimum=0, maximum=2**31 - 1)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(goal is not None for goal in (self.budget, self.recall, self.tpr)) > 1:
            raise InputError(t"A router has one goal. Give only one of {_BUDGET}, {_RECALL} and {_TPR}.")
        check_policy(budget=self.budget, recall=self.recall, costs=self.costs, limits=self.limits)
        check_fraction(self.tpr, "tpr")
        if self.tpr is not None and self.method != "paper":
            raise InputError(
                t"{_TPR} is the paper's goal. {SetOption('method', 'paper')}, or give {_BUDGET} or {_RECALL}."
            )
        if self.method == "paper" and (self.costs or self.cost_by_time) and not (self.budget or self.recall):
            raise InputError(t"The paper's policy takes no costs. Give {_BUDGET} or {_RECALL} with them.")

    @property
    def settings(self) -> RouterSettings:
        """These options without the fields that a subclass adds."""
        return RouterSettings(**{field.name: getattr(self, field.name) for field in fields(RouterSettings)})


@dataclass(frozen=True, kw_only=True)
class _TrainingInputs(Options):
    train: Annotated[tuple[str, ...], Help("The lookups to learn from. Repeat it for several.", "DATASET")]
    calibrate: Annotated[str | None, _CALIBRATE_HELP] = None


@dataclass(frozen=True, kw_only=True)
class TrainRouterOptions(RouterSettings, _TrainingInputs):
    """A dataclass lists its last base's fields first, so the inputs come first in the help and the form."""

    name: Annotated[str, _NAME_HELP] = "router"


@dataclass(frozen=True, kw_only=True)
class _PipelineInputs(Options):
    train: Annotated[str, Help("The name of the dataset to learn from.")]
    train_paths: Annotated[tuple[Path, ...], _PATHS_HELP] = ()
    calibrate: Annotated[str | None, _CALIBRATE_HELP] = None
    calibrate_paths: Annotated[tuple[Path, ...], _PATHS_HELP] = ()
    test: Annotated[
        str | None, Help("The dataset to evaluate on. Without one, the model card has the only scores.")
    ] = None
    test_paths: Annotated[tuple[Path, ...], _PATHS_HELP] = ()
    latency_paths: Annotated[tuple[Path, ...], Help("Files of response times. Without any, the paper's are used.")] = ()


@dataclass(frozen=True, kw_only=True)
class RoutingPipelineOptions(RouterSettings, _PipelineInputs):
    name: Annotated[str, _NAME_HELP] = "router"

    def __post_init__(self) -> None:
        super().__post_init__()
        for role in ("train", "calibrate", "test"):
            if getattr(self, f"{role}_paths") and not getattr(self, role):
                raise InputError(t"{OptionName(f'{role}_paths')} needs a dataset's name in {OptionName(role)}.")

    @property
    def paths_by_dataset(self) -> dict[str, tuple[Path, ...]]:
        """The dumps to load into each of the named datasets, which may be none."""
        paths_by_dataset = {self.train: self.train_paths}
        for dataset, paths in ((self.calibrate, self.calibrate_paths), (self.test, self.test_paths)):
            if dataset:
                paths_by_dataset[dataset] = (*paths_by_dataset.get(dataset, ()), *paths)
        return paths_by_dataset


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Options):
    uris: Annotated[tuple[str, ...], Help("By default, the input file or standard input.", "URI")] = ()
    file: Annotated[Path | None, Help("URIs, one to a line or in a column.", "FILE")] = None
    output: Annotated[Path | None, Help("A .csv or .parquet file. By default, CSV on stdout.", "FILE")] = None
    budget: Annotated[float | None, _BUDGET_HELP] = None
    explain: Annotated[bool, Help("Add a column that says why.")] = False
    name: Annotated[str, _NAME_HELP] = "router"
    version: Annotated[int | None, _VERSION_HELP] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_budget(self.budget)


@dataclass(frozen=True, kw_only=True)
class EvaluateRouterOptions(Options):
    dataset: Annotated[str, Help("The lookups to score the router on.", "NAME")]
    name: Annotated[str, _NAME_HELP] = "router"
    version: Annotated[int | None, _VERSION_HELP] = None
    budget: Annotated[float | None, _BUDGET_HELP] = None
    block_list: Annotated[Path | None, _BLOCK_LIST_HELP] = None
    seed: Annotated[int, _SEED_HELP] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_budget(self.budget)


@dataclass(frozen=True, kw_only=True)
class RoutingStudyOptions(Options):
    train: Annotated[str, Help("The cache that the routers learn from.", "DATASET")]
    calibrate: Annotated[str, Help("Outside requests that set thresholds.", "DATASET")]
    test: Annotated[str, Help("Other requests, used only for scoring.", "DATASET")]
    recall: Annotated[float, Help("The recall that the recommended setting aims for.", "R")] = DEFAULT_RECALL
    folds: Annotated[int, Help("Cross-validation folds; the paper used 10.", "N")] = 5
    block_list: Annotated[Path | None, _BLOCK_LIST_HELP] = None
    seed: Annotated[int, _SEED_HELP] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self.recall, "recall")
        if not 2 <= self.folds <= MAX_FOLDS:
            raise InputError(t"{OptionName('folds')} is {self.folds}, but must be from 2 to {MAX_FOLDS}.")
        if len(set(self.datasets)) < len(self.datasets):
            raise InputError(
                t"{OptionName('train')}, {OptionName('calibrate')} and {OptionName('test')} must be three "
                t"different datasets, or the scores would be too high. "
                t"Load other lookups, such as a later month's, into another dataset."
            )

    @property
    def datasets(self) -> tuple[str, str, str]:
        return self.train, self.calibrate, self.test


def check_policy(
    *, budget: float | None, recall: float | None, costs: Mapping[str, float], limits: Mapping[str, float]
) -> None:
    """Raise `InputError` if both goals are set, or if a goal, cost or limit is out of range."""
    if budget is not None and recall is not None:
        raise InputError(t"A policy has one goal. Give {_BUDGET} or {_RECALL}, not both.")
    check_budget(budget)
    check_fraction(recall, "recall")
    for archive, cost in costs.items():
        if not 0 < cost < math.inf:
            raise InputError(t"The cost of {archive} is {cost:g}. Give a number above 0, such as 2.5.")
    for archive, limit in limits.items():
        if not 0 <= limit <= 1:
            raise InputError(t"The limit of {archive} is {limit:g}. Give a share of URIs from 0 to 1.")


def check_budget(budget: float | None) -> None:
    """Raise `InputError` unless `budget` is None, or finite and above 0."""
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(t"{_BUDGET} is {budget:g}, but must be a mean number of requests above 0, such as 2.")


def check_fraction(fraction: float | None, option_name: str) -> None:
    """Raise `InputError`, naming `option_name`, unless `fraction` is None or in (0, 1]."""
    if fraction is not None and not 0 < fraction <= 1:
        raise InputError(t"{OptionName(option_name)} is {fraction:g}, but must be above 0 and at most 1.")
