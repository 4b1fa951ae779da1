import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score, roc_auc_score

from archivesift.routing.evaluation.simulation import compute_required_tpr, compute_roc_curve, find_tpr_threshold
from archivesift.routing.features.outcomes import read_outcomes
from archivesift.routing.models.base import FitOptions
from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.prediction.published import load_router
from archivesift.routing.training.learners.paper import (
    LEARNERS,
    ROUTING_LEARNERS,
    Classifiers,
    fit_paper,
    predict_scores,
)
from archivesift.routing.training.learners.paper_terms import (
    RANKINGS,
    TABLE_6,
    FeatureTables,
    Selector,
    TermCounts,
    Terms,
    downsample_rows,
    rank_columns,
)
from archivesift.routing.training.train import train_router
from tests.builders.lookups import make_outcomes
from tests.builders.planted_lookups import SUFFIXES, WORDS, load_planted
from tests.builders.workspaces import create_workspace
from tests.messages import assert_message, get_logged_message

# Four URIs, of which the first two are held. Terms: in all, in the held ones, in one held, in one of each.
TERMS = sparse.csr_array(np.array([[1, 1, 1, 1], [1, 1, 0, 0], [1, 0, 0, 1], [1, 0, 0, 0]], np.float32))
IS_HELD = np.array([True, True, False, False])
EVERY_ROW = np.ones(4, dtype=bool)


@pytest.fixture(scope="module")
def planted_workspace(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("paper") / "workspace")
    load_planted(workspace, cache=600, outside=400)
    return workspace


@pytest.fixture(scope="module")
def lookups(planted_workspace):
    with planted_workspace.open_reader() as reader:
        return read_outcomes(reader, "cache"), read_outcomes(reader, "outside")


@pytest.mark.parametrize(
    ("ranking", "expected_scores"),
    [
        ("most common", [4, 2, 1, 2]),
        ("difference", [0, 1, 0.5, 0]),
        ("entropy", [0, 1, 0.311278, 0]),
        ("gini", [0, 0.5, 1 / 6, 0]),
    ],
)
def test_rankings_by_hand(ranking, expected_scores):
    counts = TermCounts.from_matrix(TERMS, IS_HELD, EVERY_ROW)
    assert RANKINGS[ranking](counts, None) == pytest.approx(expected_scores, abs=1e-6)


def test_entropy_is_mutual_information():
    rng = np.random.default_rng(0)
    terms, is_held = rng.random((50, 8)) < 0.3, rng.random(50) < 0.2
    counts = TermCounts.from_matrix(sparse.csr_array(terms.astype(np.float32)), is_held, np.ones(50, bool))
    expected = [mutual_info_score(is_held, term) / np.log(2) for term in terms.T]
    assert RANKINGS["entropy"](counts, None) == pytest.approx(expected)


@pytest.mark.parametrize("ranking", RANKINGS)
def test_no_ranking_chooses_a_term_from_outside_the_training_rows(ranking):
    counts = TermCounts.from_matrix(TERMS, IS_HELD, np.array([False, True, True, True]))
    assert sorted(rank_columns(counts, ranking)) == [0, 1, 3]


def test_the_random_ranking_follows_its_seed():
    counts = TermCounts.from_matrix(sparse.csr_array(np.ones((4, 30), np.float32)), IS_HELD, EVERY_ROW)
    first, repeated, other = (rank_columns(counts, "random", seed=seed).tolist() for seed in (1, 1, 2))
    assert first == repeated != other


def test_each_archive_chooses_its_own_terms(lookups):
    cache, _ = lookups
    tables = FeatureTables(cache.uris["uri_r"])

    def get_top_token(archive):
        selector = Selector(tables, cache.is_held[:, cache.archives.index(archive)], cache.is_known[:, 0], 0)
        return tables.get_table("token")[0].terms.gather(selector.select_columns(Terms("token", 1, "entropy"))).item()

    assert (get_top_token("pt"), get_top_token("loc")) == ("pt", "report")


def test_downsampling_reduces_only_the_class_that_is_too_large():
    is_held, is_usable = np.arange(100) < 5, np.arange(100) != 0
    rows = downsample_rows(is_held, is_usable, per_class=20, seed=0)
    assert (rows[is_held[rows]].tolist(), len(rows)) == ([1, 2, 3, 4], 24)


@pytest.mark.parametrize(("tpr", "request_count"), [(0.5, 1), (0.51, 3), (1.0, 3)])
def test_threshold_drops_until_the_tpr_is_met(tpr, request_count):
    scores, hits = np.array([0.9, 0.6, 0.2, 0.1]), np.array([True, False, True, False])
    assert (scores >= find_tpr_threshold(scores, hits, tpr)).sum() == request_count


def test_a_sampled_hit_counts_by_its_weight():
    assert find_tpr_threshold(np.array([0.9, 0.2]), np.array([1.0, 9.0]), 0.5) == pytest.approx(0.2, abs=1e-5)


@pytest.mark.parametrize("tpr", [0.1, 0.5, 0.93])
def test_the_tpr_that_a_score_needs_agrees_with_the_thresholds(tpr):
    rng = np.random.default_rng(0)
    calibration, hits, scores = rng.random(40), rng.random(40) < 0.5, rng.random(200)
    is_asked = scores >= find_tpr_threshold(calibration, hits, tpr)
    assert np.array_equal(compute_required_tpr(scores, calibration, hits) < tpr, is_asked)


def test_roc_curve_has_the_area_that_scikit_learn_finds_despite_ties():
    rng = np.random.default_rng(0)
    scores, hits = rng.integers(5, size=80).astype(float), rng.random(80) < 0.3
    fprs, tprs = compute_roc_curve(scores, hits, ~hits)
    assert np.trapezoid(tprs, fprs) == pytest.approx(roc_auc_score(hits, scores))


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_finds_the_signal_and_merged_weights_score_as_it_does(learner, lookups):
    cache, _ = lookups
    column, rows = cache.archives.index("loc"), np.arange(len(cache))
    is_held = cache.is_held[:, column]
    selector = Selector(FeatureTables(cache.uris["uri_r"]), is_held, cache.is_known[:, column], 0)
    matrix = selector.build_matrix(TABLE_6, rows)
    held_out = predict_scores(LEARNERS[learner](0).fit(matrix[::2], is_held[::2]), matrix[1::2])
    assert roc_auc_score(is_held[1::2], held_out) > 0.85
    if learner in ROUTING_LEARNERS:
        merged = Classifiers.fit(cache).predict_scores(cache.uris["uri_r"])[:, column, ROUTING_LEARNERS.index(learner)]
        assert merged == pytest.approx(predict_scores(LEARNERS[learner](0).fit(matrix, is_held), matrix), abs=1e-4)


@pytest.mark.parametrize("tpr", [0.5, 0.9])
def test_router_reaches_the_tpr_with_the_lowest_fpr_of_the_three_learners(tpr, lookups):
    cache, outside = lookups
    fitted = fit_paper(cache, outside, FitOptions(tpr=tpr))
    ask = fitted.router.predict(outside.uris["uri_r"]) >= fitted.thresholds
    scores = Classifiers.fit(cache).predict_scores(outside.uris["uri_r"])
    for column in map(cache.archives.index, ("pt", "loc")):
        hits = outside.is_held[:, column]
        fprs = [
            (learner_scores >= find_tpr_threshold(learner_scores, hits, tpr))[~hits].mean()
            for learner_scores in scores[:, column].T
        ]
        assert tpr <= ask[hits, column].mean() < tpr + 0.05
        assert ask[~hits, column].mean() == min(fprs)


def test_an_archive_with_three_hits_is_named_and_never_asked(lookups, caplog):
    fitted = fit_paper(*lookups, FitOptions(tpr=1.0))
    column = fitted.router.archives.index("proni")
    assert fitted.thresholds[column] == np.inf
    assert fitted.calibration_probabilities[:, column].max() < 0.05
    assert_message(get_logged_message(caplog), names="proni")


def test_published_router_predicts_what_the_trained_one_did_and_explains_it(planted_workspace, lookups):
    train_router(planted_workspace, TrainRouterOptions(train=("cache",), calibrate="outside", method="paper", tpr=0.9))
    published, trained = load_router(planted_workspace), fit_paper(*lookups, FitOptions(tpr=0.9)).router
    uris = pl.Series(["http://new.com/report/1", "http://new.pt/blog/2", "", "ü ?"])
    assert np.array_equal(published.router.predict(uris), trained.predict(uris))
    assert np.array([trained.predict_one(uri) for uri in uris]) == pytest.approx(trained.predict(uris), rel=1e-9)
    assert "pt'" in published.router.explain(uris[1])[published.archives.index("pt")]


def test_native_only_never_asks_an_archive_behind_a_proxy(planted_workspace):
    train_router(
        planted_workspace,
        TrainRouterOptions(train=("cache",), calibrate="outside", method="paper", native_only=True, name="native"),
    )
    assert load_router(planted_workspace, "native").route("http://new.pt/blog/2").ask == ("ia",)


@pytest.mark.parametrize("seed", range(3))
def test_the_router_asks_loc_for_a_report_and_pt_for_a_portuguese_site(seed):
    """Each holds all URIs of one kind and half of a second kind, in which its threshold then lies."""

    def make_planted(first_site):
        rng = np.random.default_rng([seed, first_site])
        suffixes, words = rng.choice(SUFFIXES, 300), rng.choice(WORDS, 300)
        uris = [f"http://s{first_site + n}.{suffixes[n]}/{words[n]}/{n}" for n in range(300)]
        loc, pt = (words == "report") + 0.5 * (words == "news"), (suffixes == "pt") + 0.5 * (suffixes == "is")
        is_held = rng.random((300, 3)) < np.column_stack([np.full(300, 0.6), loc, pt])
        return make_outcomes(uris, is_held, archives=("ia", "loc", "pt"))

    fitted = fit_paper(make_planted(0), make_planted(1000), FitOptions(tpr=0.9))
    uris = pl.Series(["http://s2000.com/report/100", "http://s2000.pt/blog/100"])
    ask = fitted.router.predict(uris) >= fitted.thresholds
    assert ask[:, 1:].tolist() == [[True, False], [False, True]]
