import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.documents.labels.journal import Choice, SelectionReason
from archivesift.review.pages.overview import build_progress_chart
from tests.builders.review import decide, make_index


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["in", "out"], "out"),
        (["in", "skip"], "in"),
        (["skip", "in"], "in"),
        (["in", "withdrawn"], None),
        (["in", "withdrawn", "skip"], "skip"),
    ],
)
def test_the_newest_decision_is_current_but_a_skip_does_not_replace_a_label(verdicts, expected):
    decisions = make_index(1)
    for verdict in verdicts:
        decide(decisions, 0, verdict)
    assert getattr(decisions.get_current("0"), "verdict", None) == expected
    assert [past.verdict for past in decisions.get_history("0")] == verdicts


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(Choice))), st.randoms())
def test_decisions_may_arrive_in_any_order_and_twice(actions, random):
    in_order, shuffled = make_index(3), make_index(3)
    decisions = [decide(in_order, row, verdict) for row, verdict in actions] * 2
    random.shuffle(decisions)
    assert shuffled.add_decisions(decisions) == len(actions)
    for name in ("is_in", "is_out", "is_skipped", "read_at"):
        assert (getattr(shuffled, name) == getattr(in_order, name)).all()


def test_draws_from_a_pool_that_was_not_recorded_do_not_count():
    before, after = make_index(3), make_index(4)
    after.add_decisions([decide(before, 0, "in", SelectionReason.RANDOM)])
    assert before.is_sampled[0] and after.is_in[0] and not after.is_sampled[0]


def test_the_chart_counts_positives_in_the_order_of_reading():
    decisions = make_index(5)
    for row, verdict in [(3, "out"), (0, "out"), (4, "in"), (3, "in")]:
        decide(decisions, row, verdict)
    assert build_progress_chart(decisions).points == [(0, 0), (1, 1), (2, 1), (3, 2)]
