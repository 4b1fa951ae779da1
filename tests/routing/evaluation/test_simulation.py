import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from archivesift.routing.evaluation.baselines import (
    SuffixProfile,
    ask_all,
    ask_only,
    compute_hit_rates,
    score_fixed_order,
)
from archivesift.routing.evaluation.response_times import TABLE_8_MILLISECONDS, ResponseTimes
from archivesift.routing.evaluation.simulation import RecallCurve, ask_best, pin_scores, simulate

PAPER_ARCHIVES = list(TABLE_8_MILLISECONDS)
BY_PROXY = {"es", "gcwa", "hr", "pt", "sg", "webcite"}
FIRST = np.array([True, False, False])


def test_costs_and_recall_of_three_uris():
    ask = np.array([[1, 1], [1, 0], [0, 0]], dtype=bool)
    is_held = np.array([[1, 1], [0, 1], [0, 0]], dtype=bool)
    metrics = simulate(ask, is_held, np.array([[1.0, 4.0], [2.0, 9.0], [7.0, 7.0]])).compute_metrics()
    assert metrics == pytest.approx(
        {
            "requests": 1,
            "recall": 2 / 3,
            "sum_seconds_mean": 7 / 3,
            "sum_seconds_median": 2,
            "sum_seconds_p95": 4.7,
            "max_seconds_mean": 2,
            "max_seconds_median": 2,
            "max_seconds_p95": 3.8,
            "complete_share": 2 / 3,
            "complete_share_of_held": 1 / 2,
        }
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("excluded", "table_9_seconds"), [(set(), 10.90), (BY_PROXY, 6.64)])
def test_table_8_gives_the_brute_force_cost_of_table_9(excluded, table_9_seconds, seed):
    ask = ask_only(5000, PAPER_ARCHIVES, set(PAPER_ARCHIVES) - excluded)
    seconds = ResponseTimes().draw(PAPER_ARCHIVES, 5000, seed=seed)
    assert simulate(ask, ask, seconds).sum_seconds.mean() == pytest.approx(table_9_seconds, rel=0.01)


def test_brute_force_waits_about_as_long_as_in_the_paper():
    ask = ask_all(5000, PAPER_ARCHIVES)
    mean_wait_seconds = simulate(ask, ask, ResponseTimes().draw(PAPER_ARCHIVES, 5000)).max_seconds.mean()
    assert mean_wait_seconds == pytest.approx(3.712, rel=0.12)


@pytest.mark.parametrize("archive", PAPER_ARCHIVES)
def test_modelled_samples_fit_their_row_of_table_8(archive):
    minimum, mean, maximum = TABLE_8_MILLISECONDS[archive]
    milliseconds = ResponseTimes().get_samples(archive) * 1000
    assert (milliseconds.min(), milliseconds.mean(), milliseconds.max()) == pytest.approx((minimum, mean, maximum))


def test_measured_samples_replace_table_8_and_are_pooled_for_unlisted_archives():
    times = ResponseTimes({"ia": np.array([200.0, 100.0])})
    seconds = times.draw(["ia", "loc", "new"], 1000)
    assert set(seconds[:, 0]) == {100, 200}
    assert seconds[:, 1].mean() == pytest.approx(0.381, rel=0.01)
    assert (seconds[:, 2] >= 100).mean() == pytest.approx(1 / 17, abs=0.005)


def test_the_draw_of_an_archive_is_independent_of_the_others():
    alone, together = ResponseTimes().draw(["ia"], 50), ResponseTimes().draw(["loc", "ia"], 50)
    assert np.array_equal(alone[:, 0], together[:, 1])


def test_fixed_order_spends_a_fraction_of_a_request_on_the_next_archive():
    scores = pin_scores(score_fixed_order(100, np.array([0.0, 0.1, 0.5])), always=FIRST)
    assert ask_best(scores, 2.25).sum(axis=0).tolist() == [100, 25, 100]


def test_pinned_archives_overrule_the_budget():
    scores = pin_scores(np.ones((4, 3)), always=FIRST, allowed=np.array([True, True, False]))
    assert ask_best(scores, 0).sum(axis=0).tolist() == [4, 0, 0]
    assert ask_best(scores, 9).sum(axis=0).tolist() == [4, 4, 0]


def test_hit_rates_ignore_unknown_answers():
    is_held, is_known = np.array([[1, 1, 0], [0, 0, 0]], bool), np.array([[1, 1, 0], [1, 0, 0]], bool)
    assert compute_hit_rates(is_held, is_known).tolist() == [0.5, 1, 0]


def test_suffix_profile_prefers_the_national_archive_and_falls_back_on_the_overall_order():
    is_held = np.array([[0, 1, 0], [0, 1, 0], [0, 0, 1]], dtype=bool)
    scores = SuffixProfile.fit(["com", "com", "is"], is_held).predict_scores(["is", "pt"])
    assert np.argsort(-scores).tolist() == [[2, 1, 0], [1, 2, 0]]


def test_curve_starts_at_what_is_always_asked_and_ends_at_what_is_allowed():
    is_held = np.array([[1, 1, 1], [0, 1, 0]], dtype=bool)
    scores = pin_scores(np.array([[0, 0.9, 1], [0, 0.2, 1]]), always=FIRST, allowed=np.array([True, True, False]))
    curve = RecallCurve.from_scores(scores, is_held)
    assert (curve.requests.tolist(), curve.recall.tolist()) == ([1, 1.5, 2], [0.25, 0.5, 0.75])
    assert (curve.interpolate_recall(1.25), curve.interpolate_requests(0.625), curve.interpolate_requests(0.1)) == (
        0.375,
        1.75,
        1,
    )
    assert np.isnan(curve.interpolate_requests(0.8))


@given(arrays(float, (6, 3), elements=st.sampled_from([0, 0.3, 0.7])), arrays(bool, (6, 3)))
def test_every_point_of_the_curve_is_what_the_simulator_finds(scores, is_held):
    is_held[0, 0] = True
    curve = RecallCurve.from_scores(scores, is_held)
    for requests, recall in zip(curve.requests, curve.recall, strict=True):
        result = simulate(ask_best(scores, requests), is_held, np.ones((6, 3)))
        assert (result.requests.mean(), result.compute_recall()) == pytest.approx((requests, recall))
