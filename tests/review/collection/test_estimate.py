import numpy as np
from scipy.stats import binomtest

from archivesift.documents.labels.journal import SelectionReason
from archivesift.review.collection.estimate import estimate_remainder
from archivesift.review.collection.pdf_list import DecisionIndex
from archivesift.review.collection.queue import Order, Ranking
from archivesift.review.collection.strata import Pool, stratify
from tests.builders.review import decide, make_index, make_queue


def test_without_draws_any_remainder_is_possible():
    decisions = make_index(50)
    decide(decisions, 0, "in")
    decide(decisions, 1, "skip", SelectionReason.RANDOM)
    estimate = estimate_remainder(decisions)
    assert (estimate.low, estimate.high, estimate.sample_size) == (0, 48, 0)


def test_a_random_sample_of_a_large_corpus_gives_about_the_binomial_interval():
    decisions = make_index(200_000)
    for row in range(300):
        decide(decisions, row, "in" if row % 10 == 0 else "out", SelectionReason.RANDOM)
    estimate, exact = estimate_remainder(decisions), binomtest(30, 300).proportion_ci()
    assert abs(estimate.remainder - 19_970) < 200
    assert 0.9 < (estimate.high - estimate.low) / ((exact.high - exact.low) * estimate.unread) <= 1


def test_positives_after_the_draws_reduce_the_remainder():
    decisions = make_index(500)
    for row in range(100):
        decide(decisions, row, "in" if row < 25 else "out", SelectionReason.RANDOM)
    assert abs(estimate_remainder(decisions).remainder - 100) <= 1
    for row in range(100, 190):
        decide(decisions, row, "in")
    assert abs(estimate_remainder(decisions).remainder - 10) <= 1


def test_the_interval_covers_the_remainder_when_the_model_misses_a_subset():
    is_in_scope, covered = np.arange(300) < 70, []
    for seed in range(60):
        scores = np.random.default_rng(seed).random(300) + (np.arange(300) < 50)
        decisions = make_index(300)
        queue = make_queue(decisions, seed=seed)
        for _ in range(100):
            item = queue.reserve_items("ann", Order.LIKELIEST, Ranking(scores), now=0)[0]
            decide(decisions, item.row, "in" if is_in_scope[item.row] else "out", item.route)
        estimate = estimate_remainder(decisions)
        covered.append(estimate.low <= (is_in_scope & decisions.is_pending).sum() <= estimate.high)
    assert np.mean(covered) >= 0.9


def test_each_addition_and_each_loss_makes_a_stratum():
    keys = np.arange(6, dtype=np.uint64)
    pools = [Pool("first", keys[:3]), Pool("grown", keys[3:5]), Pool("shrunk", keys[:1])]
    strata = stratify(keys, pools).row_strata
    assert [np.flatnonzero(strata == strata[row]).tolist() for row in (0, 1, 3, 5)] == [[0], [1, 2], [3, 4], [5]]


def test_the_interval_covers_the_remainder_when_an_addition_has_a_much_higher_prevalence():
    keys, covered = np.arange(600, dtype=np.uint64), []
    strata = stratify(keys, [Pool("first", keys[:400]), Pool("grown", keys[400:])])
    for seed in range(60):
        random = np.random.default_rng(seed)
        is_in_scope = random.random(600) < np.where(keys < 400, 0.02, 0.6)
        decisions = DecisionIndex([str(key) for key in keys], np.ones(600, dtype=bool), strata)
        for row in [*random.choice(400, 60, replace=False), *400 + random.choice(200, 10, replace=False)]:
            decide(decisions, row, "in" if is_in_scope[row] else "out", SelectionReason.RANDOM)
        estimate = estimate_remainder(decisions)
        covered.append(estimate.low <= (is_in_scope & decisions.is_pending).sum() <= estimate.high)
        assert estimate.high < estimate.unread / 2
    assert np.mean(covered) >= 0.9
