import numpy as np
import pytest

from archivesift.documents.labels.journal import SelectionReason
from archivesift.review.collection.queue import POLICY_LABEL_LIMIT, RESERVATION_SECONDS, Order, QueueItem, Ranking
from tests.builders.review import decide, make_index, make_queue

RANKING = Ranking(np.array([0.1, 0.9, 0.55, 0.8, 0.4, 0.7]))


def get_rows(items):
    return [item.row for item in items]


def drain_queue(decisions, queue, order, ranking, verdict="out"):
    served = []
    while items := queue.reserve_items("ann", order, ranking, now=0):
        decide(decisions, items[0].row, verdict, items[0].route)
        served.append(items[0])
    return served


def test_likeliest_first():
    decisions = make_index(6)
    assert get_rows(drain_queue(decisions, make_queue(decisions), Order.LIKELIEST, RANKING)) == [1, 3, 5, 2, 4, 0]


def test_least_certain_first():
    assert get_rows(make_queue(make_index(6)).reserve_items("ann", Order.UNCERTAIN, RANKING, now=0)) == [2, 4]


def test_each_doubtful_label_is_served_once():
    decisions = make_index(6)
    for row in range(3):
        decide(decisions, row, "out")
    ranking = Ranking(RANKING.scores, residuals=np.array([0.6, 0.2, 0.9, np.nan, np.nan, np.nan]))
    assert get_rows(drain_queue(decisions, make_queue(decisions), Order.DOUBTFUL, ranking)) == [2, 0]


def test_one_in_ten_is_drawn_at_random_and_unreadable_pdfs_never_come():
    decisions = make_index(101, unreadable=[7])
    served = drain_queue(decisions, make_queue(decisions), Order.LIKELIEST, Ranking(np.linspace(0, 1, 101)))
    assert sorted(get_rows(served)) == [row for row in range(101) if row != 7]
    assert sum(item.route is SelectionReason.RANDOM for item in served) == 10


def test_without_a_model_everything_is_drawn_at_random():
    decisions = make_index(30)
    served = drain_queue(decisions, make_queue(decisions), Order.LIKELIEST, None)
    assert {item.route for item in served} == {SelectionReason.RANDOM}
    assert get_rows(served) != sorted(get_rows(served))


def test_a_new_model_does_not_change_a_reservation():
    queue = make_queue(make_index(6))
    first = queue.reserve_items("ann", Order.LIKELIEST, RANKING, now=0)
    assert queue.reserve_items("ann", Order.LIKELIEST, Ranking(1 - RANKING.scores), now=1) == first


def test_two_people_get_different_pdfs_until_a_reservation_expires():
    queue = make_queue(make_index(6))
    assert get_rows(queue.reserve_items("ann", Order.LIKELIEST, RANKING, now=0)) == [1, 3]
    assert get_rows(queue.reserve_items("bo", Order.LIKELIEST, RANKING, now=0)) == [5, 2]
    assert get_rows(queue.reserve_items("cy", Order.LIKELIEST, RANKING, now=RESERVATION_SECONDS)) == [1, 3]


@pytest.mark.parametrize(("verdict", "expected"), [("in", [1, 0, 4, 3, 5, 2]), ("out", [1, 3, 5, 2, 4, 0])])
def test_near_duplicates_follow_only_an_accepted_pdf(verdict, expected):
    decisions = make_index(6)
    queue = make_queue(decisions, clusters=[1, 1, 2, 3, 1, 5])
    assert get_rows(drain_queue(decisions, queue, Order.LIKELIEST, RANKING, verdict)) == expected


@pytest.mark.parametrize(("label_count", "first"), [(1, 0), (POLICY_LABEL_LIMIT - 1, 1), (POLICY_LABEL_LIMIT, 1)])
def test_labels_take_over_from_a_policy(label_count, first):
    ranking = Ranking.from_scores(RANKING.scores, 1 - RANKING.scores, label_count=label_count)
    assert get_rows(make_queue(make_index(6)).reserve_items("ann", Order.LIKELIEST, ranking, now=0))[0] == first


def test_unfamiliar_pdfs_come_early_whatever_their_score_and_no_reason_starves():
    decisions = make_index(100)
    queue = make_queue(decisions)
    queue.unfamiliar_masks = [np.arange(100) > 20, np.arange(100) == 0]
    served = drain_queue(decisions, queue, Order.LIKELIEST, Ranking(np.linspace(0, 1, 100)))
    assert QueueItem(0, SelectionReason.UNFAMILIAR) in served[:20]


def get_site_rows(served):
    return [item.row for item in served if item.route is SelectionReason.NEW_SITE]


def test_sites_without_labels_come_early_whatever_their_scores_and_take_turns():
    decisions, sites = make_index(400), ["small"] * 8 + ["large"] * 40 + ["old"] * 352
    for row in range(395, 400):
        decide(decisions, row, "in")
    served = drain_queue(
        decisions, make_queue(decisions, sites=sites), Order.LIKELIEST, Ranking(np.linspace(0, 1, 400))
    )
    assert set(get_site_rows(served[:20])) == {7, 47}
    early_sites = [sites[item.row] for item in served[:70]]
    assert early_sites.count("large") >= 5 and early_sites.count("small") >= 2
    assert not get_site_rows(served[70:])
    assert sum(item.route is SelectionReason.RANDOM for item in served[:100]) == 10


def test_the_likeliest_site_is_covered_first_and_every_other_cycle_goes_to_a_site_without_labels():
    decisions, sites = make_index(1000), ["low"] * 20 + ["middle"] * 20 + ["high"] * 20 + ["old"] * 940
    for row in range(990, 1000):
        decide(decisions, row, "in")
    queue = make_queue(decisions, sites=sites)
    queue._random_priorities = np.arange(1000.0)  # No random draw falls on a new site.
    served = drain_queue(decisions, queue, Order.LIKELIEST, Ranking(np.linspace(0, 1, 1000)))
    assert get_site_rows(served) == [59, 39, 58, 19, 57, 56, 55, 38, 37, 36, 35, 18, 17, 16, 15]


@pytest.mark.parametrize("sites", [["one"] * 50, list(map(str, range(50)))], ids=["one site", "one PDF per site"])
def test_a_sole_site_and_tiny_sites_need_no_labels(sites):
    decisions = make_index(50)
    queue = make_queue(decisions, sites=sites)
    assert not get_site_rows(drain_queue(decisions, queue, Order.LIKELIEST, Ranking(np.linspace(0, 1, 50))))
