import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from archivesift.reports.report import Report
from archivesift.routing.evaluation.evaluate import evaluate_router
from archivesift.routing.features.answers import ArchiveAnswer
from archivesift.routing.options import EvaluateRouterOptions, TrainRouterOptions
from archivesift.routing.prediction import online_calibration, site_history
from archivesift.routing.prediction.live import LiveRouter
from archivesift.routing.prediction.online_calibration import OddsCorrection, RecallTracker
from archivesift.routing.prediction.published import load_router
from archivesift.routing.training.train import train_router
from tests.builders.lookups import load_dataset
from tests.builders.workspaces import create_workspace

ARCHIVES = ("big", "one", "two", "rare")
SERVED = {archive: archive for archive in ARCHIVES}
MISS, MANY, FEW = ArchiveAnswer(False), ArchiveAnswer(True, 300), ArchiveAnswer(True, 1)


def make_lookups(seed, count):
    """Yield synthetic URIs with no signal. A fifth are popular, which only `big`'s memento count reveals."""
    rng = np.random.default_rng(seed)
    for n in range(count):
        is_popular = rng.random() < 0.2
        answers = {archive: FEW if is_popular and rng.random() < 0.8 else MISS for archive in ("one", "two")}
        answers["big"] = MANY if is_popular else FEW if rng.random() < 0.5 else MISS
        answers["rare"] = FEW if rng.random() < 0.003 else MISS
        yield f"http://s{rng.integers(10**6)}.org/{seed}-{n}", answers


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("live"))
    for seed, name in enumerate(("cache", "requests", "later")):
        rows = [
            (uri, archive, answer.memento_count or 0)
            for uri, answers in make_lookups(seed, 600)
            for archive, answer in answers.items()
        ]
        load_dataset(workspace, pl.DataFrame(rows, ["uri_r", "archive_id", "memento_count"], orient="row"), name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Report, "add_chart", lambda self, *_: self)
        train_router(
            workspace,
            TrainRouterOptions(train=("cache",), calibrate="requests", method="linear", budget=1.5, always=("big",)),
        )
        yield workspace


@pytest.fixture(scope="module")
def router(workspace):
    return load_router(workspace)


def replay(live, lookups, *, includes_explored=True):
    """Return the archives that were asked for each URI."""
    asked = []
    for uri, answers in lookups:
        lookup = live.start(uri)
        second = live.finish(lookup, {archive: answers[archive] for archive in lookup.awaited})
        asked.append([*lookup.first, *second, *lookup.explored])
        for archive in asked[-1]:
            live.learn(lookup, archive, answers[archive].is_held)
        if not includes_explored:
            asked[-1] = [*lookup.first, *second]
    return asked


def compute_recall(archive, asked, lookups):
    return np.mean(
        [
            archive in requested
            for requested, (_, answers) in zip(asked, lookups, strict=True)
            if answers[archive].is_held
        ]
    )


@pytest.mark.parametrize(("answer", "second"), [(MANY, {"one", "two"}), (FEW, set()), (MISS, set())])
def test_the_first_archives_count_decides_the_second_round(router, answer, second):
    live, rounds = LiveRouter(router.with_policy(recall=0.97), SERVED, is_batch=True, is_adaptive=False), []
    for uri, _ in make_lookups(3, 20):
        lookup = live.start(uri)
        assert lookup.first == lookup.awaited == ("big",)
        rounds.append(set(live.finish(lookup, {"big": answer})))
        assert set(lookup.skipped) == {"one", "two", "rare"} - rounds[-1]
    assert rounds.count(second) >= 15


def test_evaluate_finds_more_in_two_rounds_and_counts_their_latency(workspace):
    scores = evaluate_router(workspace, EvaluateRouterOptions(dataset="later", budget=1.5)).scores
    one, two = scores["linear"], scores["two rounds, batch"]
    assert two["requests"].value == pytest.approx(1.5, abs=0.01)
    assert two["recall_gain_over_one_round"].low > 0.15
    assert two["max_seconds_mean"].value > scores["big alone"]["max_seconds_mean"].value
    assert two["mean_archive_recall"].value > one["mean_archive_recall"].value


@pytest.mark.parametrize("has_second_round", [True, False])
def test_one_round_asks_what_route_does(router, has_second_round):
    router = router if has_second_round else replace(router, second_round=None)
    live = LiveRouter(router, SERVED, rounds=1 if has_second_round else 2, is_adaptive=False, exploration_rate=0)
    lookups = list(make_lookups(5, 100))
    assert live.rounds == 1
    assert replay(live, lookups) == [list(router.route(uri).ask) for uri, _ in lookups]


def test_a_failed_first_archive_leaves_the_probabilities_unchanged(router):
    live = LiveRouter(router, SERVED)
    lookup = live.start("http://new.org/a")
    before = lookup.probabilities
    assert {*lookup.first, *live.finish(lookup, {})} == {"big", "one", "two"}
    assert lookup.probabilities == pytest.approx(before, rel=1e-4)


def test_a_cached_first_answer_skips_the_second_round_and_is_not_budgeted(router):
    live = LiveRouter(router, SERVED)
    lookup = live.start("http://new.org/a", {"big": MANY})
    assert ({"one", "two"} <= set(lookup.first), lookup.awaited, live.finish(lookup, {})) == (True, (), ())
    assert live.to_state()["spending"]["started"] == 0


@pytest.mark.parametrize("timestamp", [datetime(1, 1, 2), datetime(9999, 1, 1, tzinfo=UTC), None])
def test_out_of_range_dates_and_counts_give_valid_probabilities(router, timestamp):
    lookup = LiveRouter(router, SERVED).start(
        "http://a.org/", {"big": ArchiveAnswer(True, 10**12, timestamp, timestamp)}
    )
    assert all(0 <= probability <= 1 for probability in lookup.probabilities.values())


@pytest.mark.parametrize(("budget", "count"), [(1, 50), (1.3, 300), (2.5, 300), (2, 10)])
def test_a_batch_spends_its_budget_and_no_more(router, budget, count):
    live = LiveRouter(router, SERVED | {"new": None}, budget=budget, uri_count=count, is_batch=True)
    asked = replay(live, ((uri, answers | {"new": MISS}) for uri, answers in make_lookups(6, count)))
    assert budget * count - 5 <= sum(map(len, asked)) <= budget * count
    assert all("big" in requested for requested in asked)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_levels_find_an_archive_that_has_grown_and_drop_one_that_is_gone(router, seed):
    lookups = [(uri, answers | {"rare": answers["one"], "one": MISS}) for uri, answers in make_lookups(10 + seed, 700)]
    fixed, adapting = (
        replay(
            LiveRouter(router, SERVED, budget=1.4, exploration_rate=0.2, seed=seed, is_adaptive=is_adaptive), lookups
        )[400:]
        for is_adaptive in (False, True)
    )
    assert compute_recall("rare", adapting, lookups[400:]) > 0.8 > 0.4 > compute_recall("rare", fixed, lookups[400:])
    assert sum("one" in requested for requested in adapting) < sum("one" in requested for requested in fixed) / 2


def test_an_unlearned_archive_is_always_asked_unless_there_is_a_budget(router):
    lookups = [(uri, answers | {"new": answers["one"]}) for uri, answers in make_lookups(7, 400)]
    assert all("new" in requested for requested in replay(LiveRouter(router, SERVED | {"new": None}), lookups[:30]))
    asked = replay(LiveRouter(router, SERVED | {"new": None}, budget=1.7, uri_count=400, is_batch=True), lookups)
    assert np.mean(["new" in requested for requested in asked]) < 0.4
    assert compute_recall("new", asked, lookups) > 0.8


def test_the_policy_is_reset_for_the_served_archives_under_their_local_ids(router):
    live = LiveRouter(router, {"first": "big", "other": "one"}, exploration_rate=0, is_adaptive=False)
    asked = replay(
        live, ((uri, {"first": answers["big"], "other": answers["one"]}) for uri, answers in make_lookups(8, 300))
    )
    assert live.rounds == 2
    assert np.mean(list(map(len, asked))) == pytest.approx(1.5, abs=0.12)


def test_limits_override_the_levels(router):
    live = LiveRouter(router.with_policy(limits={"one": 0.1}, excluded=["two"]), SERVED, budget=3.5)
    asked = replay(live, make_lookups(9, 300))
    assert np.mean(["one" in requested for requested in asked]) < 0.16
    assert not any("two" in requested for requested in asked)


def test_a_restored_state_resumes_exactly(router):
    lookups, options = list(make_lookups(4, 200)), {"budget": 1.5, "uri_count": 200}
    stopped = LiveRouter(router, SERVED, **options)
    asked = replay(stopped, lookups[:100])
    state = json.loads(json.dumps(stopped.to_state()))
    asked += replay(LiveRouter(router, SERVED, state=state, **options), lookups[100:])
    assert asked == replay(LiveRouter(router, SERVED, **options), lookups)
    assert set(LiveRouter(router, SERVED, state=state | {"router": ["router", 9]}).levels.values()) == {1}


def test_a_sampled_answer_is_weighted_by_its_inverse_sampling_rate():
    sampled, asked = OddsCorrection(1), OddsCorrection(1)
    sampled.learn(0, 0.001, is_held=False, sampling_rate=0.1)
    for _ in range(10):
        asked.learn(0, 0.001, is_held=False)
    assert sampled.factors == pytest.approx(asked.factors, rel=1e-4)


def compute_pair_recall(asked, lookups):
    return np.mean(
        [
            archive in requested
            for requested, (_, answers) in zip(asked, lookups, strict=True)
            for archive, answer in answers.items()
            if answer.is_held
        ]
    )


@pytest.mark.parametrize("archives", [ARCHIVES, ("big", "one")])
@pytest.mark.slow
def test_the_cutoff_is_steered_to_the_recall_goal_when_the_largest_archive_shrinks(router, archives):
    """With fewer hits in `big`, the calibration data's cut-off finds too small a fraction."""
    lookups = [
        (uri, {a: MISS if a == "big" and answers[a] is FEW else answers[a] for a in archives})
        for uri, answers in make_lookups(11, 1500)
    ]
    router, served = router.with_policy(recall=0.75), {archive: archive for archive in archives}
    fixed, steered = (
        replay(LiveRouter(router, served, rounds=1, is_adaptive=is_adaptive), lookups, includes_explored=False)
        for is_adaptive in (False, True)
    )
    assert compute_pair_recall(fixed, lookups) < 0.74 < compute_pair_recall(steered, lookups) < 0.85


def test_hits_found_by_exploration_lower_the_cutoff():
    confirmed, surprised = RecallTracker(0.95), RecallTracker(0.95)
    for index in range(5000):
        confirmed.count_explored(0.01, is_held=index % 100 == 0)
        surprised.count_explored(0.01, is_held=index % 30 == 0)
    for tracker in (confirmed, surprised):
        for _ in range(97):
            tracker.count_routed(0.9, 90, is_held=True)
        tracker.count_skipped(3)
    assert surprised.cutoff_factor < 1 < confirmed.cutoff_factor


def test_predicted_hits_that_do_not_occur_are_not_counted_as_found():
    tracker = RecallTracker(0.75)
    for _ in range(100):
        tracker.count_routed(0.9, 90, is_held=False)
    tracker.count_skipped(3)
    assert tracker.cutoff_factor < 1


@pytest.mark.parametrize(("hit_interval", "ratio"), [(25, 4), (50, 1), (100, 0.25)])
def test_marginal_requests_revise_the_estimate_of_earlier_misses(monkeypatch, hit_interval, ratio):
    monkeypatch.setattr(online_calibration, "MARGIN_GAIN", 0)
    tracker = RecallTracker(0.95)
    tracker.count_skipped(10)
    for index in range(4000):
        tracker.count_routed(0.02, 2, is_held=index % hit_interval == 0)
    tracker.count_skipped(0)
    missed_hits = (tracker.deficit + 0.05 * 4000 / hit_interval) / 0.95
    assert missed_hits == pytest.approx(10 * ratio)


def test_lookups_are_widened_only_until_the_recall_estimate_is_precise():
    tracker = RecallTracker(0.95)
    assert 0.1 < tracker.widening_rate < RecallTracker(0.75).widening_rate == 0.5
    for _ in range(18):
        tracker.count_routed(0.01, 2, is_held=True, is_widened=True)
    assert tracker.widening_rate == 0


def test_a_restored_state_keeps_the_cutoff_for_a_recall_goal_and_names_no_site(router):
    stopped = LiveRouter(router.with_policy(recall=0.9), SERVED)
    replay(stopped, make_lookups(4, 50))
    state = json.loads(text := json.dumps(stopped.to_state()))
    assert state["recall"]["deficit"] != 0 and ".org" not in text
    assert LiveRouter(router.with_policy(recall=0.9), SERVED, state=state).to_state() == state


def test_rows_predicted_ahead_give_the_same_lookups(router):
    live, uris = LiveRouter(router, SERVED), [uri for uri, _ in make_lookups(5, 20)]
    for uri, row in zip(uris, live.predict_rows(uris), strict=True):
        ahead, expected = live.start(uri, probabilities=row), live.start(uri)
        assert (ahead.first, ahead.probabilities) == (expected.first, expected.probabilities)


def learn_hit(live, uri):
    live.learn(live.start(uri), "rare", True)


def compute_site_gain(live, uri):
    """Return how many times more probable a hit in `rare` is than after clearing the site history."""
    before = live.predict_probabilities(uri)["rare"]
    live.clear_site_history()
    return before / live.predict_probabilities(uri)["rare"]


def test_a_hit_raises_the_probability_on_its_host_and_less_on_its_domain_and_suffix(router):
    gains = []
    for uri in ("https://www.a.site.org/2", "http://b.site.org/", "http://other.org/", "http://site.net/"):
        learn_hit(live := LiveRouter(router, SERVED), "http://a.site.org/1")
        gains.append(compute_site_gain(live, uri))
    assert gains[0] > gains[1] > 2 and gains[1] > gains[2] > gains[3] == 1


@pytest.mark.parametrize(("max_sites", "ttl_seconds"), [(6, 3600), (100, 0)])
def test_the_site_history_is_bounded_in_size_and_age(router, monkeypatch, max_sites, ttl_seconds):
    monkeypatch.setattr(site_history, "MAX_SITES", max_sites)
    live = LiveRouter(router, SERVED, site_ttl_seconds=ttl_seconds)
    for suffix in ("org", "com", "net"):
        learn_hit(live, f"http://a.{suffix}/")
    assert compute_site_gain(live, "http://a.org/") == 1
