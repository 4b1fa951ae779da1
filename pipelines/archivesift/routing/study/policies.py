"""The policies of a study, fitted on the training and calibration data and applied to the test URIs."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from archivesift.routing.evaluation.baselines import SuffixProfile, ask_only, compute_hit_rates, score_fixed_order
from archivesift.routing.evaluation.report import FIXED_ORDER
from archivesift.routing.evaluation.simulation import RecallCurve, ask_best, pad_columns, pin_scores
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.features.uri_features import get_public_suffix, split_uris
from archivesift.routing.models.policy import Planner
from archivesift.routing.options import RouterSettings
from archivesift.routing.study.data import ALWAYS, StudyData
from archivesift.routing.training.learners.paper import Classifiers, OperatingPoints
from archivesift.routing.training.train import fit_router

TPRS = (*(step / 20 for step in range(1, 20)), 0.97, 0.98, 0.99, 1.0)
VALIDATION_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Setting:
    """A policy's setting for a target recall, with its calibration `requests` per URI and its test mask `ask`.

    `goal` has the training option for a router's goal, and is empty for a fixed order of archives.
    """

    description: str
    goal: dict[str, float]
    requests: float
    ask: np.ndarray


class StudyPolicy(Protocol):
    def ask(self, requests: float) -> np.ndarray:
        """Return the request mask with a mean of `requests` per test URI."""

    def compute_curve(self) -> RecallCurve: ...

    def find_setting(self, recall: float) -> Setting | None:
        """Return the setting that reaches `recall` on the calibration data, or None if there is none to deploy."""


@dataclass(frozen=True, eq=False)
class _RankedPolicy:
    """A policy that spends requests in the order of one score for each test URI and archive."""

    data: StudyData
    scores: np.ndarray
    seed: int

    def ask(self, requests: float) -> np.ndarray:
        return ask_best(self.scores, requests, seed=self.seed)

    def compute_curve(self) -> RecallCurve:
        return RecallCurve.from_scores(self.scores, self.data.test.hits)

    def find_setting(self, recall: float) -> Setting | None:
        return None


class FixedOrderPolicy(_RankedPolicy):
    @classmethod
    def fit(cls, data: StudyData, seed: int) -> Self:
        calibration = data.calibration.select_archives(data.test.archives)
        order = score_fixed_order(len(data.test), compute_hit_rates(calibration.hits, calibration.weights))
        return cls(data, pin_scores(order, always=data.is_always), seed)

    def find_setting(self, recall: float) -> Setting:
        """Return the shortest list of archives that reaches `recall`."""
        test, calibration = self.data.test, self.data.calibration.select_archives(self.data.test.archives)
        scores = np.tile(self.scores[0], (len(calibration), 1))
        requests = RecallCurve.from_scores(scores, calibration.hits).interpolate_requests(recall)
        first = np.argsort(-self.scores[0], kind="stable")[: math.ceil(requests - 1e-9)]
        archives = [test.archives[column] for column in first]
        return Setting(", ".join(archives), {}, requests, ask_only(len(test), test.archives, archives))


class SuffixPolicy(_RankedPolicy):
    @classmethod
    def fit(cls, data: StudyData, seed: int) -> Self:
        outcomes = data.train.concatenate(data.calibration).select_archives(data.test.archives)
        scores = SuffixProfile.fit(_get_suffixes(outcomes), outcomes.hits).predict_scores(_get_suffixes(data.test))
        return cls(data, pin_scores(scores, always=data.is_always), seed)


@dataclass(frozen=True, eq=False)
class CutoffPolicy(_RankedPolicy):
    """A calibrated router with one cutoff, fitted as `train_router` fits it."""

    probabilities: np.ndarray
    calibration_probabilities: np.ndarray

    @classmethod
    def fit(cls, method: str, data: StudyData, seed: int) -> Self:
        fitted = fit_router(data.train, data.calibration, RouterSettings(method=method, seed=seed))
        probabilities = fitted.router.predict(data.test.uris["uri_r"])
        priorities = Planner(data.train.archives, ALWAYS).compute_priorities(probabilities)
        scores = pad_columns(priorities, len(data.test.archives), -np.inf)
        return cls(data, scores, seed, probabilities, fitted.calibration_probabilities)

    def find_setting(self, recall: float) -> Setting:
        planner = Planner(self.data.train.archives, ALWAYS, recall=recall)
        policy = planner.fit_policy(self.calibration_probabilities, self.data.calibration.hits)
        requests = policy.ask(self.calibration_probabilities).sum(axis=1).mean()
        ask = pad_columns(policy.ask(self.probabilities), len(self.data.test.archives), False)
        return Setting(f"recall {recall:g}", {"recall": recall}, float(requests), ask)


class TprPolicy:
    """The paper's policy. Each TPR has its own thresholds and learners, so its budgets are discrete."""

    def __init__(self, data: StudyData, classifiers: Classifiers, seed: int) -> None:
        self._data, self._classifiers, self._seed = data, classifiers, seed
        self._calibration_scores = classifiers.predict_scores(data.calibration.uris["uri_r"])
        self._test_scores = classifiers.predict_scores(data.test.uris["uri_r"])
        brute_force = np.ones_like(data.test.is_held)
        steps = [brute_force & data.is_always, *map(self.ask_at_tpr, TPRS), brute_force]
        self._steps = sorted(steps, key=np.count_nonzero)
        self._requests = np.array([step.sum() / len(step) for step in self._steps])

    def get_operating_points(self, tpr: float) -> OperatingPoints:
        return self._classifiers.find_operating_points(self._calibration_scores, self._data.calibration, tpr)

    def ask_at_tpr(self, tpr: float) -> np.ndarray:
        ask = self.get_operating_points(tpr).ask(self._test_scores)
        return np.asarray(pad_columns(ask, len(self._data.test.archives), False) | self._data.is_always)

    def ask(self, requests: float) -> np.ndarray:
        """Interpolate to `requests` per URI: a random fraction of the URIs uses the next higher step."""
        step_index = float(np.interp(requests, self._requests, np.arange(len(self._steps))))
        ask, higher = self._steps[math.floor(step_index)].copy(), self._steps[math.ceil(step_index)]
        rows = np.random.default_rng(self._seed).permutation(len(ask))
        request_totals = ask.sum() + np.cumsum([0, *(higher.sum(axis=1) - ask.sum(axis=1))[rows]])
        raised = rows[: np.abs(request_totals - requests * len(ask)).argmin()]
        ask[raised] = higher[raised]
        return np.asarray(ask)

    def compute_curve(self) -> RecallCurve:
        hits = self._data.test.hits.astype(float)
        return RecallCurve(self._requests, np.array([hits[step].sum() / hits.sum() for step in self._steps]))

    def find_setting(self, recall: float) -> Setting | None:
        hits = self._data.calibration.hits
        for tpr in TPRS:
            ask = self._cross_validate(tpr)
            if hits[ask].sum() >= recall * hits.sum():
                return Setting(f"TPR {tpr:g}", {"tpr": tpr}, ask.sum() / len(ask), self.ask_at_tpr(tpr))
        return None

    def _cross_validate(self, tpr: float) -> np.ndarray:
        """Return the calibration request mask at `tpr`, with thresholds from other folds of domains."""
        calibration, scores = self._data.calibration, self._calibration_scores
        fold_indices = calibration.assign_folds(VALIDATION_FOLDS, seed=self._seed)
        ask = np.zeros_like(calibration.is_held)
        for fold in range(VALIDATION_FOLDS):
            is_training = fold_indices != fold
            points = self._classifiers.find_operating_points(scores[is_training], calibration.take(is_training), tpr)
            ask[~is_training] = points.ask(scores[~is_training])
        return np.asarray(ask | np.isin(calibration.archives, ALWAYS))


def fit_policies(data: StudyData, paper: TprPolicy, seed: int) -> dict[str, StudyPolicy]:
    """Return the policies by name, from the simplest to the most complex."""
    return {
        FIXED_ORDER: FixedOrderPolicy.fit(data, seed),
        "suffix profile": SuffixPolicy.fit(data, seed),
        "paper": paper,
        "linear": CutoffPolicy.fit("linear", data, seed),
        "best": CutoffPolicy.fit("best", data, seed),
    }


def _get_suffixes(outcomes: Outcomes) -> list[str]:
    return list(map(get_public_suffix, split_uris(outcomes.uris["uri_r"])["host"].to_list()))
