import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from archivesift.errors import InputError
from archivesift.routing.models.policy import Planner, allocate_requests

ARCHIVES = ("ia", "loc", "pt")
PROBABILITIES = np.array([[0.1, 0.9, 0.5], [0.2, 0.6, 0.1], [0.3, 0.2, 0.3], [0.4, 0.05, 0.02]], np.float32)
HITS = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 1], [0, 0, 0]], float)


def count_requests(**rules):
    return Planner(ARCHIVES, **rules).fit_policy(PROBABILITIES, HITS).ask(PROBABILITIES).sum(axis=0).tolist()


@pytest.mark.parametrize(
    ("rules", "requests"),
    [
        ({"budget": 1.5}, [4, 2, 0]),
        ({"budget": 0.5}, [4, 0, 0]),
        ({"budget": 0.75, "always": ()}, [0, 2, 1]),
        ({"budget": 99}, [4, 4, 4]),
        ({"budget": 1.5, "costs": {"loc": 2.5}}, [4, 1, 1]),
        ({"budget": 2, "limits": {"loc": 0.25}}, [4, 1, 3]),
        ({"budget": 3, "limits": {"ia": 0.5}}, [2, 4, 4]),
        ({"budget": 3, "excluded": ("pt",)}, [4, 4, 0]),
        ({"recall": 0.25}, [4, 0, 0]),
        ({"recall": 0.5}, [4, 1, 0]),
        ({"recall": 0.75}, [4, 2, 2]),
        ({"recall": 1}, [4, 4, 4]),
        ({"recall": 0.9, "excluded": ("loc",)}, [4, 0, 2]),
        ({"thresholds": (0.9, 0.5, np.inf)}, [4, 2, 0]),
    ],
)
def test_requests_follow_the_goal_and_rules(rules, requests):
    assert count_requests(**rules) == requests


def test_a_sampled_hit_is_weighted_by_its_inverse_sampling_rate():
    hits = HITS.copy()
    hits[2, 1] = 20
    assert Planner(ARCHIVES).fit_to_recall(PROBABILITIES, hits, 0.5).ask(PROBABILITIES)[2, 1]


@pytest.mark.parametrize(
    "rules",
    [
        {"budget": 0},
        {"budget": float("nan")},
        {"recall": 95},
        {"budget": 2, "recall": 0.9},
        {"costs": {"pt": -1}},
        {"limits": {"pt": 10}},
    ],
)
def test_an_invalid_rule_is_rejected(rules):
    with pytest.raises(InputError):
        Planner(ARCHIVES, **rules)


def test_a_budget_is_spent_exactly_even_among_equal_probabilities():
    assert Planner(ARCHIVES).allocate_budget(np.full((100, 3), 0.1), 1.37).sum() == 137


@given(arrays(np.float32, (9, 3), elements=st.floats(0, 1, width=32)), st.integers(0, 30), st.integers(1, 4))
def test_chunked_allocation_equals_a_full_sort(priorities, requests, chunk_count):
    priorities = np.abs(priorities)
    ask = np.vstack(list(allocate_requests(lambda: np.array_split(priorities, chunk_count), requests)))
    assert set(np.flatnonzero(ask)) == set(np.argsort(-priorities.ravel(), kind="stable")[:requests])
