import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from archivesift.reports.report import Report
from archivesift.routing.evaluation.evaluate import evaluate_router
from archivesift.routing.features import build
from archivesift.routing.features.build import build_uri_features, read_uri_features
from archivesift.routing.features.uri_features import RoutingVocabulary, compute_counts, split_uris
from archivesift.routing.models.policy import Planner
from archivesift.routing.options import EvaluateRouterOptions, TrainRouterOptions
from archivesift.routing.prediction.published import load_router
from archivesift.routing.prediction.served_archives import record_served_archives
from archivesift.routing.training import train
from archivesift.routing.training.train import train_router
from archivesift.store.registry import Registry
from tests.builders.lookups import load_dataset, make_dump, make_synthetic_outcomes

pytestmark = pytest.mark.slow

TRAINING = {"train": ("cache",), "calibrate": "requests", "method": "linear"}
EDGE_CASE_URIS = [
    "http://www.BBC.co.uk:80/News/a-b_c?x=1&averyverylongword=%20#top",
    "http://10.0.0.1",
    "http://ü.pt/é",
]


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    monkeypatch.setattr(Report, "add_chart", lambda self, *_: self)


def test_a_failed_publish_does_not_repeat_the_fit(trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "publish", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train_router(trained, TrainRouterOptions(**TRAINING))
    monkeypatch.setattr(train, "_fit", lambda *_: pytest.fail("fitted again"))
    assert train_router(trained, TrainRouterOptions(**TRAINING)).version == 2
    assert not list((trained.cache / "checkpoints").glob("*"))


def test_training_reads_the_stored_features_and_builds_only_new_rows(trained, monkeypatch):
    load_dataset(trained, make_dump("later").head(1), "cache")
    assert (build_uri_features(trained), build_uri_features(trained)) == (1, 0)
    assert trained.query("select count(*) from uri_features").item() == 2501
    monkeypatch.setattr(build, "extract_features", lambda _: pytest.fail("built again"))
    train_router(trained, TrainRouterOptions(**TRAINING))
    trained.remove({"dataset": "cache"})
    assert trained.query("select distinct dataset from uri_features").item() == "requests"


def test_stored_features_equal_those_computed_for_prediction(workspace):
    load_dataset(workspace, pl.DataFrame({"uri_r": EDGE_CASE_URIS, "archive_id": "ia"}), "odd")
    build_uri_features(workspace)
    row = workspace.query("from uri_features where uri_r like '%BBC%'").row(0, named=True)
    assert (row["public_suffix"], row["path_slashes"], row["path_tokens"]) == ("co.uk", 2, ["news"])
    uris = pl.Series([*EDGE_CASE_URIS, "http://not-stored.org/x"])
    stored, split = read_uri_features(workspace, ["odd"], uris), split_uris(uris)
    assert_frame_equal(compute_counts(stored), compute_counts(split), check_dtypes=False)
    for kind, part in [("suffix", "host"), ("token", "uri"), ("token", "query"), ("3-gram", "host")]:
        (stored_vocabulary, matrix), (split_vocabulary, other) = (
            RoutingVocabulary.fit_transform(p, kind, part) for p in (stored, split)
        )
        assert (stored_vocabulary.terms.to_list(), matrix.toarray().tolist()) == (
            split_vocabulary.terms.to_list(),
            other.toarray().tolist(),
        )


def test_the_policy_and_card_cover_only_the_served_archives(trained):
    record_served_archives(trained, ["ia", "pt", "archiveit", "unknown.example"])
    card = train_router(trained, TrainRouterOptions(**TRAINING, budget=1.5))
    rows = load_router(trained).route_frame(make_synthetic_outcomes("requests").uris).filter("ask")
    assert set(rows["archive_id"]) == {"ia", "pt", "archiveit"}
    assert len(rows) / len(make_synthetic_outcomes("requests")) == pytest.approx(1.5, abs=0.01)
    assert (len(card.by_archive), card.scores["brute force"]["requests"].value) == (3, 3)
    load_dataset(trained, make_dump("test"), "test")
    assert evaluate_router(trained, EvaluateRouterOptions(dataset="test")).scores["brute force"]["requests"].value == 3
    assert len(train_router(trained, TrainRouterOptions(**TRAINING, all_archives=True)).by_archive) == 6


def test_the_card_names_archives_and_defines_its_terms(trained):
    card = load_router(trained).model.read("card.md").decode()
    assert card.startswith("# Model card of the router\n")
    parts = ("Internet Archive (ia)", "A holding is", "Asked from is", "Mean of archives", "two rounds, live")
    assert "of the holdings (95% interval: " in card.partition("##")[0]
    assert [part for part in parts if part not in card] == []


@pytest.mark.parametrize("budget", [1.5, 2, 2.9])
def test_a_policy_spends_its_budget_although_probabilities_tie(budget):
    probabilities = np.full((200, 3), 0.01, np.float32)
    probabilities[:, 0] = np.random.default_rng(0).random(200)
    ask = Planner(("ia", "loc", "pt")).fit_to_budget(probabilities, budget).ask(probabilities)
    assert ask.sum() / 200 == pytest.approx(budget, abs=0.01)
