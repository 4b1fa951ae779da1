from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from archivesift.clock import utc_now
from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.routing.loading.writer import write_uris
from archivesift.routing.prediction.published import load_router
from archivesift.routing.synthetic import make_holdings, make_uris
from archivesift.routing.training import comparison, refresh
from archivesift.routing.training.permutation_test import detect_label_noise
from archivesift.routing.training.refresh import refresh_router
from archivesift.store.registry import Registry
from tests.builders.lookups import load_dataset, make_dump, make_synthetic_outcomes, shuffle_labels
from tests.messages import assert_message, get_report_message

pytestmark = pytest.mark.slow


def add_traffic(workspace, rows, archive="ia"):
    attempts = rows.unique("uri_r", keep="first", maintain_order=True).select(
        "uri_r",
        dataset=pl.lit("traffic"),
        archive_id=pl.lit(archive),
        outcome=pl.when(pl.col("archive_id").is_null()).then(pl.lit("miss")).otherwise(pl.lit("hit")),
        looked_up_at=utc_now(),
        sampling_rate=1.0,
    )
    with workspace.open_batch({"dataset": "traffic"}) as batch:
        batch.write("attempts", attempts)
        write_uris(batch, attempts)


def get_alert_kinds(result):
    return {alert.kind for alert in result.alerts}


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    """Drawing each model card would take longer than the training."""
    monkeypatch.setattr(Report, "add_chart", lambda self, *_: self)


@pytest.fixture
def forbid_comparing(monkeypatch):
    return lambda: monkeypatch.setattr(comparison, "check_new_data", lambda *_: pytest.fail("compared again"))


def test_a_first_router_waits_for_enough_traffic(workspace):
    assert refresh_router(workspace).outcome == "unchanged"
    add_traffic(workspace, make_dump("cache").head(60))
    report = refresh_router(workspace, datasets=["traffic"]).build_report()
    assert_message(get_report_message(report), MIN_HITS_OF_FIRST_TRAFFIC=100)
    add_traffic(workspace, make_dump("cache").slice(60, 800))
    result = refresh_router(workspace, datasets=["traffic"])
    assert (result.outcome, result.version) == ("first", 1)


def test_good_data_is_promoted_once_with_the_same_settings(trained, forbid_comparing):
    assert refresh_router(trained, datasets=["cache"]).outcome == "unchanged"
    load_dataset(trained, make_dump("later"), "later")
    result = refresh_router(trained, datasets=["later"])
    first, second = (load_router(trained, version=version).model.manifest for version in (1, 2))
    assert (result.outcome, result.version, result.alerts) == ("promoted", 2, ())
    assert result.comparison.measure == "recall at 2 requests per URI"
    assert (second["settings"], second["data"]["added"]) == (first["settings"], ["later"])
    forbid_comparing()
    assert refresh_router(trained).outcome == "unchanged"
    Registry(trained).rollback("router")
    assert refresh_router(trained, datasets=["later"]).version == 1


@pytest.mark.parametrize(
    ("part", "dataset", "polled_at"),
    [("cache", "cache", date(2014, 6, 1)), ("cache", "cache", date(2024, 1, 1)), ("later", "later", date(2014, 6, 1))],
    ids=["replacing the cache", "years later", "of other URIs"],
)
def test_a_dump_of_shuffled_labels_is_refused_once(trained, forbid_comparing, part, dataset, polled_at):
    load_dataset(trained, shuffle_labels(make_dump(part), polled_at=polled_at), dataset)
    result = refresh_router(trained, datasets=[dataset])
    assert (result.outcome, Registry(trained).get_current_version("router")) == ("refused", 1)
    [alert] = (alert for alert in result.alerts if alert.kind == "promotion-refused")
    assert_message(alert.message, remedy=RunOperation(Operation.REMOVE))
    forbid_comparing()
    assert refresh_router(trained, datasets=[dataset]).outcome == "unchanged"


def test_real_drift_raises_alerts_and_is_learned(trained):
    uris = make_uris(1500, seed=1).str.replace(r"(\d+)\.[a-z.]+", "new$1.ee").unique(maintain_order=True)
    load_dataset(trained, make_holdings(uris, first_poll=date(2016, 1, 1)), "moved")
    result = refresh_router(trained, datasets=["moved"])
    assert (result.outcome, get_alert_kinds(result)) == ("promoted", {"recall-fell", "inputs-drifted"})
    assert "es" in load_router(trained).route("http://another-site.ee/").ask


def test_little_new_traffic_delays_training_for_a_day(trained, monkeypatch):
    add_traffic(trained, make_dump("later").head(200))
    assert refresh_router(trained, datasets=["traffic"]).outcome == "promoted"
    add_traffic(trained, make_dump("later").slice(200, 10))
    assert refresh_router(trained).outcome == "unchanged"
    monkeypatch.setattr(refresh, "utc_now", lambda: utc_now() + timedelta(days=2))
    assert refresh_router(trained).outcome == "promoted"


def test_a_removed_dataset_is_unlearned(trained):
    trained.remove({"dataset": "requests"})
    assert refresh_router(trained).outcome == "promoted"
    assert load_router(trained).model.manifest["data"]["calibrate"] is None


@pytest.mark.parametrize("seed", range(10))
def test_the_permutation_test_detects_noise_for_any_seed(trained, seed):
    current, rng = load_router(trained), np.random.default_rng(seed)
    genuine = make_synthetic_outcomes("later").take(rng.permutation(1500)[:600])
    permuted = replace(genuine, is_held=genuine.is_held[rng.permutation(600)])
    assert detect_label_noise(current, genuine) is None
    assert detect_label_noise(current, permuted) is not None
    assert detect_label_noise(current, permuted.take(np.arange(17))) is None


def test_inverted_labels_are_not_noise(trained):
    later = make_synthetic_outcomes("later")
    assert detect_label_noise(load_router(trained), replace(later, is_held=~later.is_held)) is None


def test_an_archive_with_a_few_lookups_stays_unlearned_and_raises_no_alert(trained):
    add_traffic(trained, make_dump("later").head(17))
    add_traffic(trained, make_dump("later").head(17).with_columns(archive_id=None), archive="new")
    result = refresh_router(trained, datasets=["traffic"])
    assert (result.outcome, result.alerts) == ("promoted", ())
    assert "new" not in load_router(trained).archives
    assert "too few answers from new" in result.build_report().to_markdown()
    add_traffic(trained, make_dump("later").head(400).with_columns(archive_id=None), archive="new")
    assert refresh_router(trained).outcome == "promoted"
    assert load_router(trained).route("http://synthetic-harbour-0.com/").probabilities["new"] < 0.05
