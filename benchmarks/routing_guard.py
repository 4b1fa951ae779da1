"""How often a refresh refuses a shuffled dump, and how often it accepts an unshuffled one.

Usage: python -m benchmarks.routing_guard DATA [--seeds 20] [--method best] [--lookups 1500]

Each seed draws other lookups and another shuffle. The real router trains on cache-2015 and calibrates on
requests-2016-2017, and its additions come from the two later files in turn.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from archivesift.routing.features.outcomes import Outcomes, read_outcomes
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.prediction.published import load_router
from archivesift.routing.synthetic import write_dumps
from archivesift.routing.training import comparison
from archivesift.routing.training.data import Snapshot, Sources
from archivesift.routing.training.settings import read_settings
from archivesift.routing.training.train import train_router
from archivesift.store.workspace import Workspace
from benchmarks.routing_quality import CALIBRATE, DRIFT, TEST, TRAIN


def count_decisions(directory: Path, dumps: Sequence[Path], arguments: argparse.Namespace) -> Counter[str]:
    """The first two dumps train and calibrate the router, and the others supply additions."""
    workspace, names = Workspace.open(directory), [f"dump-{n}" for n in range(len(dumps))]
    for name, dump in zip(names, dumps, strict=True):
        load_dumps(workspace, [dump], dataset=name)
    train_router(
        workspace, TrainRouterOptions(train=(names[0],), calibrate=names[1], method=arguments.method, budget=2)
    )
    with workspace.open_reader() as reader:
        old = Snapshot.read(reader, Sources((names[0],), names[1]))
        later = [read_outcomes(reader, name) for name in names[2:]]
    current, counts = load_router(workspace), Counter[str]()
    fit, settings = comparison.fit_without_reserved, read_settings(current.model)
    old_router = fit(old, settings)  # It is the same for every seed, so it is fitted once.

    def is_refused(added: Outcomes) -> bool:
        new = Snapshot(replace(old.sources, added=("new",)), {**old.by_dataset, "new": added}, old.as_of)
        with patch.object(
            comparison, "fit_without_reserved", lambda s, _: old_router if s is old else fit(s, settings)
        ):
            return comparison.check_new_data(workspace, current, old, new).rejection_reason is not None

    for seed in range(arguments.seeds):
        rng, source = np.random.default_rng(seed), later[seed % len(later)]
        genuine = source.take(np.sort(rng.permutation(len(source))[: arguments.lookups]))
        order = rng.permutation(len(genuine))
        shuffled = replace(genuine, is_held=genuine.is_held[order], weights=genuine.weights[order])
        counts["shuffled dumps refused"] += is_refused(shuffled)
        counts["unshuffled dumps accepted"] += not is_refused(genuine)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, metavar="DATA")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--method", default="best")
    parser.add_argument("--lookups", type=int, default=1500)
    arguments = parser.parse_args()
    data = arguments.shared / "data" / "routing"
    with tempfile.TemporaryDirectory() as directory:
        kinds = {
            "synthetic": list(write_dumps(Path(directory, "dumps"), uri_count=8000)),
            "real": [data / f"{name}.csv.gz" for name in (TRAIN, CALIBRATE, TEST, DRIFT)],
        }
        for kind, dumps in kinds.items():
            for outcome, count in count_decisions(Path(directory, kind), dumps, arguments).items():
                print(f"{kind}: {count} of {arguments.seeds} {outcome}", flush=True)


if __name__ == "__main__":
    main()
