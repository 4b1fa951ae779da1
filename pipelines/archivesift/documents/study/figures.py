"""The JCDL paper's figures and summary table, each a selection among the base classifiers' trials.

Every bar is the trial with the best development F1 among those that share its value.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from archivesift.crawls.extraction.structure import FEATURE_NAMES
from archivesift.documents.features.stems import FULL_TEXT
from archivesift.documents.models.papers.bag_of_words import ALL_STEMS
from archivesift.documents.models.papers.learners import get_learner_family
from archivesift.documents.models.papers.tuning import PAPERS_RATIO, Hyperparameters, Trial
from archivesift.documents.study.experiments import DocumentExperiment, SelectedTrial

SUMMARY_SERIES = "summary"


@dataclass(frozen=True)
class Series:
    """Groups the trials of `base` by `get_name`, omitting those for which it returns None."""

    title: str
    base: str
    get_name: Callable[[Hyperparameters], str | None]
    is_forest_only: bool = False
    """The paper's figures show random forests only."""


def _get_structure_variant(settings: Hyperparameters) -> str | None:
    return "Str" if settings["top"] == len(FEATURE_NAMES) else None


def _get_portion(settings: Hyperparameters) -> str | None:
    return settings["portion"] if settings["top"] == ALL_STEMS else None


def _get_stem_count(settings: Hyperparameters) -> str | None:
    return str(settings["top"] or "all") if settings["portion"] == FULL_TEXT else None


def _get_bow_variant(settings: Hyperparameters) -> str:
    if settings["portion"] != FULL_TEXT:
        return "BoW-PD"
    return "BoW-all" if settings["top"] == ALL_STEMS else "FS-BoW"


def _get_learner(settings: Hyperparameters) -> str:
    return get_learner_family(settings["learner"])


def _get_first_shape_portion(settings: Hyperparameters) -> str | None:
    return settings["portion"] if (settings["regions"], settings["filters"]) == ([1], 100) else None


def list_series(*, is_cnn_search_full: bool) -> list[Series]:
    """A coarse search tries only one CNN shape on every portion, so that shape is used to compare them."""
    return [
        Series("bow_portions", "bow", _get_portion, is_forest_only=True),
        Series("bow_features", "bow", _get_stem_count, is_forest_only=True),
        Series("bow_learners", "bow", _get_learner),
        Series("structure_features", "structure", lambda settings: str(settings["top"]), is_forest_only=True),
        Series("structure_learners", "structure", _get_learner),
        Series("cnn_portions", "cnn", itemgetter("portion") if is_cnn_search_full else _get_first_shape_portion),
        Series(SUMMARY_SERIES, "bow", _get_bow_variant, is_forest_only=True),
        Series(SUMMARY_SERIES, "structure", _get_structure_variant, is_forest_only=True),
        Series(SUMMARY_SERIES, "cnn", lambda settings: "CNN"),
    ]


def select_series_trials(series: Series, experiment: DocumentExperiment) -> Iterator[SelectedTrial]:
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in experiment.searches.get(series.base, []):
        is_included = not series.is_forest_only or _get_learner(trial.settings) == "forest"
        if is_included and (name := series.get_name(trial.settings)):
            groups[name].append(trial)
    for name, trials in groups.items():
        yield SelectedTrial(series.title, name, PAPERS_RATIO, experiment.select_trial(trials))
