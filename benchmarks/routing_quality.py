"""Recall and cost of the routers on the shared lookups. All train on 2015 and calibrate on 2016 and 2017.

Usage: python benchmarks/routing_quality.py DATA development|drift [--workspace DIR]

Choose settings by `development` alone, which never reads the later files. `routing_study.py` scores the
test file.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from archivesift.clock import utc_now
from archivesift.routing.evaluation.baselines import compute_hit_rates, score_fixed_order
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import RecallCurve, Simulator, ask_best, pin_scores
from archivesift.routing.features.outcomes import Outcomes, read_outcomes
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.models.base import Router
from archivesift.routing.options import RouterSettings, TrainRouterOptions
from archivesift.routing.prediction.published import PublishedRouter, load_router
from archivesift.routing.training.data import Snapshot, Sources, prepare_split
from archivesift.routing.training.train import fit_router, train_router
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

TRAIN, CALIBRATE, TEST, DRIFT = "cache-2015", "requests-2016-2017", "requests-2018-2019", "requests-2023-2025"
METHODS = ("best", "linear")
BUDGETS = (1.5, 2, 3, 4)


class RoutingBenchmark:
    def __init__(self, workspace: Workspace, data: Path) -> None:
        self.workspace, self.data = workspace, data
        self.train, self.calibration = prepare_split(self.read(TRAIN), self.read(CALIBRATE))

    def read(self, dataset: str) -> Outcomes:
        load_dumps(self.workspace, [self.data / f"{dataset}.csv.gz"], dataset=dataset)
        with self.workspace.open_reader() as reader:
            return read_outcomes(reader, dataset)

    def get_router(self, method: str) -> PublishedRouter:
        if Registry(self.workspace).get_current_version(method) is None:
            train_router(
                self.workspace, TrainRouterOptions(train=(TRAIN,), calibrate=CALIBRATE, method=method, name=method)
            )
        return load_router(self.workspace, method)

    def read_unseen(self, dataset: str) -> Outcomes:
        """Return one variant of each URI that the routers have not seen, with their archives first."""
        outcomes, router = self.read(dataset), self.get_router("linear")
        is_first = outcomes.uris["uri_key"].is_first_distinct().to_numpy()
        outcomes = outcomes.take(is_first & ~router.has_seen(outcomes.hash_keys()))
        return outcomes.select_archives(list(dict.fromkeys(router.archives + outcomes.archives)))


def compute_priorities(router: Router, outcomes: Outcomes) -> np.ndarray:
    scores = np.full(outcomes.is_held.shape, -np.inf)
    scores[:, list(map(outcomes.archives.index, router.archives))] = router.predict(outcomes.uris["uri_r"])
    return pin_scores(scores, always=np.isin(outcomes.archives, ["ia"]))


def compute_fixed_priorities(calibration: Outcomes, outcomes: Outcomes) -> np.ndarray:
    calibration = calibration.select_archives(outcomes.archives)
    rates = compute_hit_rates(calibration.is_held, calibration.is_known)
    return pin_scores(score_fixed_order(len(outcomes), rates), always=np.isin(outcomes.archives, ["ia"]))


def print_recalls(orders: dict[str, np.ndarray], outcomes: Outcomes) -> None:
    print(f"{len(outcomes):,} URIs of {outcomes.name}, with {outcomes.is_held.sum():,} pairs held")
    simulator = Simulator(outcomes, ResponseTimes())
    for name, order in orders.items():
        curve = RecallCurve.from_scores(order, outcomes.hits)
        recalls = ", ".join(f"{curve.interpolate_recall(budget):.3f} at {budget:g}" for budget in BUDGETS)
        print(f"  {name}: recall {recalls}; {curve.interpolate_requests(0.95):.3f} requests for 0.95")
        print(f"  {name}, recall at 2 requests: {simulator.compute_scores(ask_best(order, 2))['recall']}")


def score_development(benchmark: RoutingBenchmark) -> None:
    """Leave out each polling day of the calibration file in turn: a day is one collector's sample."""
    days = benchmark.calibration.uris["polled_at"]
    orders = {name: np.zeros(benchmark.calibration.is_held.shape) for name in (*METHODS, "fixed order")}
    for day in days.unique():
        is_scored = (days == day).to_numpy()
        remaining, scored = benchmark.calibration.take(~is_scored), benchmark.calibration.take(is_scored)
        orders["fixed order"][is_scored] = compute_fixed_priorities(remaining, scored)
        for method in METHODS:
            orders[method][is_scored] = compute_priorities(
                fit_router(benchmark.train, remaining, RouterSettings(method=method)).router, scored
            )
    print_recalls(orders, benchmark.calibration)


def score_drift(benchmark: RoutingBenchmark) -> None:
    """Score without retraining; then add each half of the domains as a refresh does, and score the other."""
    outcomes = benchmark.read_unseen(DRIFT)
    orders = {method: compute_priorities(benchmark.get_router(method).router, outcomes) for method in METHODS}
    orders |= {
        "fixed order": compute_fixed_priorities(benchmark.calibration, outcomes),
        "best, retrained": np.zeros(outcomes.is_held.shape),
    }
    halves = outcomes.assign_folds(2)
    for half in (0, 1):
        loaded = {TRAIN: benchmark.train, CALIBRATE: benchmark.calibration, DRIFT: outcomes.take(halves != half)}
        snapshot = Snapshot(Sources((TRAIN,), CALIBRATE, (DRIFT,)), loaded, utc_now())
        router = fit_router(*snapshot.split(), RouterSettings()).router
        orders["best, retrained"][halves == half] = compute_priorities(router, outcomes.take(halves == half))
    orders["fixed order, by this file's own hit rates"] = compute_fixed_priorities(outcomes, outcomes)
    print_recalls(orders, outcomes)


def main() -> None:
    parts = {"development": score_development, "drift": score_drift}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--workspace", type=Path, help="Keep the trained routers here for the next run.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace.open(arguments.workspace or directory)
        parts[arguments.part](RoutingBenchmark(workspace, arguments.shared / "data" / "routing"))


if __name__ == "__main__":
    main()
