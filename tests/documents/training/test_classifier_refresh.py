import subprocess
import sys
from collections import Counter
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp

from archivesift.documents.features.document_types import load_bundled_kind_model
from archivesift.documents.models.best import classifier as best_classifier
from archivesift.documents.options import TrainOptions
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.documents.search.policy_store import read_policy, save_policy
from archivesift.documents.training import comparison
from archivesift.documents.training.refresh import compute_ks_statistic, refresh_classifier
from archivesift.documents.training.train import train_classifier
from archivesift.errors import InputError, TrainingDataError
from archivesift.messages import Operation, RunOperation
from archivesift.store.registry import Registry
from tests.builders import pdf_rows
from tests.builders.pdf_rows import (
    few_trees,  # noqa: F401
    make_documents,
)
from tests.builders.workspaces import copy_workspace, create_workspace
from tests.messages import assert_message, get_report_message, raises_error

pytestmark = pytest.mark.slow

FIRST = make_documents(180)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("trained"))
    pdf_rows.load_labelled(workspace, FIRST)
    train_classifier(workspace, TrainOptions(collection="reports", precision=0.9, embedding="none", seed=7))
    return workspace


@pytest.fixture
def trained(original, tmp_path):
    return copy_workspace(original.root, tmp_path / "copy")


def refresh(workspace):
    return refresh_classifier(workspace, collection="reports")


def load_model_policy(workspace):
    return PublishedClassifier.from_model(Registry(workspace).get("reports")).model.classifier.policy


def forbid_fitting(monkeypatch):
    monkeypatch.setattr(comparison, "evaluate_new_labels", lambda *_: pytest.fail("compared again"))


def test_the_first_model_waits_for_enough_labels(workspace):
    pdf_rows.load_labelled(workspace, make_documents(1))
    waiting = refresh(workspace)
    assert (waiting.outcome, waiting.version) == ("unchanged", None)
    assert_message(get_report_message(waiting.build_report()), min_count=3)
    pdf_rows.load_labelled(workspace, make_documents(9))
    assert refresh(workspace).outcome == "first"
    pdf_rows.load_labelled(workspace, make_documents(3, prefix="more"))
    assert refresh(workspace).outcome == "promoted"


def test_the_same_labels_loaded_again_change_nothing(trained, monkeypatch):
    forbid_fitting(monkeypatch)
    pdf_rows.write_labels(trained, FIRST)
    result = refresh(trained)
    assert (result.outcome, result.version, result.alerts) == ("unchanged", 1, ())


def test_good_labels_are_promoted_with_the_same_settings_and_a_rollback_persists(trained, monkeypatch):
    pdf_rows.load_labelled(trained, make_documents(40, prefix="more"))
    result, registry = refresh(trained), Registry(trained)
    assert (result.outcome, result.version, result.alerts) == ("promoted", 2, ())
    assert result.comparison.challenger > 0.8
    old, new = (registry.get("reports", version).manifest for version in (1, 2))
    assert (new["settings"], new["seed"], new["data"]["labels"]) == (old["settings"], 7, 220)
    registry.rollback("reports")
    forbid_fitting(monkeypatch)
    assert refresh(trained).version == 1


def test_shuffled_labels_are_refused_once_and_corrected_labels_are_promoted(trained, monkeypatch):
    pdf_rows.write_labels(trained, FIRST.with_columns(pl.col("in_scope").shuffle(seed=0)))
    result = refresh(trained)
    assert (result.outcome, [alert.kind for alert in result.alerts]) == ("refused", ["promotion-refused"])
    remedy = RunOperation(Operation.TRAIN_CLASSIFIER, options={"collection": "reports"})
    assert_message(result.alerts[0].message, source="labels.csv", remedy=remedy)
    assert trained.query("select version, is_current from models").rows() == [(1, True)]
    with monkeypatch.context() as patch:
        forbid_fitting(patch)
        second_run = refresh(trained)
    assert (second_run.outcome, second_run.alerts) == ("unchanged", ())
    pdf_rows.write_labels(trained, FIRST[1:])
    pdf_rows.load_labelled(trained, make_documents(1, prefix="more"))
    assert refresh(trained).outcome == "promoted"


def test_labels_that_give_a_worse_model_are_refused_wherever_they_came_from(trained, monkeypatch):
    monkeypatch.setattr(comparison, "MIN_LOG_LIKELIHOOD_RATIO", -np.inf)
    pdf_rows.write_labels(trained, FIRST.with_columns(pl.col("in_scope").shuffle(seed=0)))
    result = refresh(trained)
    assert result.outcome == "refused" and result.comparison.gain.high < 0


@pytest.mark.parametrize("seed", range(4))
def test_a_shuffled_sheet_of_new_pdfs_is_refused_alongside_a_valid_one(trained, seed):
    valid, shuffled = make_documents(60, prefix=f"sound{seed}-"), make_documents(60, prefix=f"noise{seed}-")
    pdf_rows.load_labelled(trained, pl.concat([valid, shuffled]))
    pdf_rows.write_labels(trained, shuffled.with_columns(pl.col("in_scope").shuffle(seed=seed)), source="sorted.csv")
    [alert] = refresh(trained).alerts
    assert alert.kind == "promotion-refused"
    assert_message(alert.message, source="sorted.csv")


@pytest.mark.parametrize("change", ["policy", "bundled kind model"])
def test_a_new_sheet_is_checked_with_the_current_versions_own_features(workspace, monkeypatch, change):
    pdf_rows.load_labelled(workspace, FIRST[:12])
    train_classifier(workspace, TrainOptions(collection="reports", policy="Reports about sampling."))
    added = pdf_rows.load_labelled(workspace, make_documents(6, prefix="more"))
    current = Registry(workspace).get("reports")
    expected, _ = PublishedClassifier.from_model(current).model.classify(added)
    if change == "policy":
        save_policy(workspace, "reports", "Minutes.")
    else:
        bundled = load_bundled_kind_model()
        upgraded = replace(bundled, weights=-bundled.weights)
        monkeypatch.setattr(best_classifier, "load_bundled_kind_model", lambda: upgraded)
    compute_ratio = Mock(return_value=-np.inf)
    monkeypatch.setattr(comparison, "compute_log_likelihood_ratio", compute_ratio)
    with workspace.open_reader() as reader:
        comparison.evaluate_new_labels(workspace, reader, current)
    assert sorted(compute_ratio.call_args.args[0]) == pytest.approx(sorted(expected))


def test_new_labels_are_accepted_without_a_comparison_if_the_training_corpus_was_removed(trained):
    trained.remove({"corpus": "crawl"})
    pdf_rows.load_labelled(trained, make_documents(12, prefix="more"), corpus="second")
    with trained.open_reader() as reader:
        verdict = comparison.evaluate_new_labels(trained, reader, Registry(trained).get("reports"))
    assert (verdict.rejection_reason, verdict.comparison) == (None, None)


def test_the_likelihood_ratio_refuses_shuffled_labels_but_not_valid_or_borderline_ones():
    refusals = Counter()
    for rng in map(np.random.default_rng, range(200)):
        probabilities = expit(rng.normal(-3, 3, size=100))
        labels = rng.random(100) < probabilities
        cases = {
            "valid": (probabilities, labels),
            "shuffled": (probabilities, rng.permutation(labels)),
            "borderline": (rng.uniform(0.4, 0.6, size=100), labels),
        }
        for name, case in cases.items():
            refusals[name] += comparison.compute_log_likelihood_ratio(*case) < comparison.MIN_LOG_LIKELIHOOD_RATIO
    assert refusals["shuffled"] >= 190 and refusals["valid"] == refusals["borderline"] == 0


def test_a_failed_check_leaves_the_current_model_unchanged(trained):
    pdf_rows.write_labels(trained, FIRST.with_columns(in_scope=False))
    with pytest.raises(TrainingDataError, match="one_sided_labels"):
        refresh(trained)
    assert Registry(trained).get_current_version("reports") == 1


def test_drifted_pdfs_raise_one_alert_and_others_none(trained):
    pdf_rows.load(trained, make_documents(40, prefix="alike"))
    assert refresh(trained).alerts == ()
    pdf_rows.load(trained, make_documents(60, prefix="book", page_count=300))
    [alert] = refresh(trained).alerts
    assert alert.kind == "inputs-drifted"
    assert "page count" in str(alert.message)
    assert_message(alert.message, remedy=RunOperation(Operation.DRAW_SAMPLE))
    assert refresh(trained).alerts == ()


def test_the_ks_statistic_equals_scipys_with_ties():
    rng = np.random.default_rng(0)
    first, second = rng.poisson(2, size=40), rng.poisson(3, size=70)
    assert compute_ks_statistic(pl.Series(first), pl.Series(second)) == pytest.approx(ks_2samp(first, second).statistic)


def test_an_idle_refresh_imports_no_learner(trained):
    pdf_rows.load(trained, make_documents(40, prefix="alike"))
    pdf_rows.write_labels(trained, FIRST[:2], "too-few")
    script = (
        "import sys\n"
        "import archivesift.documents.prediction.classify\n"
        "from archivesift.documents.training.refresh import refresh_classifier\n"
        "from archivesift.store.workspace import Workspace\n"
        "for name in 'reports', 'too-few':\n"
        "    print(refresh_classifier(Workspace.open(sys.argv[1]), collection=name).outcome)\n"
        "print(*{'scipy', 'sklearn', 'lightgbm'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, trained.root], text=True)
    assert output.split() == ["unchanged", "unchanged"]


def test_a_changed_policy_retrains_once(trained):
    save_policy(trained, "reports", "Reports about sampling.")
    assert [refresh(trained).outcome for _ in range(2)] == ["promoted", "unchanged"]
    assert load_model_policy(trained) == read_policy(trained, "reports")
    save_policy(trained, "reports", "")
    assert refresh(trained).version == 3
    assert load_model_policy(trained) is None


def test_training_saves_the_policy_and_a_later_run_keeps_it(trained):
    train_classifier(trained, TrainOptions(collection="reports", policy="Reports, but not minutes."))
    assert refresh(trained).outcome == "unchanged"
    train_classifier(trained, TrainOptions(collection="reports"))
    assert load_model_policy(trained).excluded.kinds == ["minutes"]


def test_no_policy_is_saved_for_a_mistyped_collection(trained):
    with raises_error(InputError, collection="reprots"):
        train_classifier(trained, TrainOptions(collection="reprots", policy="Reports."))
    assert read_policy(trained, "reprots") is None
