import pytest

from archivesift.routing.evaluation.evaluate import evaluate_router
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.options import EvaluateRouterOptions, TrainRouterOptions
from archivesift.routing.training.train import train_router

pytestmark = pytest.mark.slow


@pytest.mark.realdata
def test_on_real_lookups_the_router_beats_a_fixed_order(workspace, shared):
    """Calibrates on domains held out of the cache, so that the test file stays unscored."""
    for dataset in ("cache-2015", "requests-2016-2017"):
        load_dumps(workspace, [shared / "data" / "routing" / f"{dataset}.csv.gz"], dataset=dataset)
    train_router(workspace, TrainRouterOptions(train=("cache-2015",), method="linear"))
    scores = evaluate_router(workspace, EvaluateRouterOptions(dataset="requests-2016-2017", budget=2)).scores["linear"]
    assert scores["recall_gain_over_fixed_order"].value > 0.05
