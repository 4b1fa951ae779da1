import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from archivesift.documents.models.splits import assign_groups, make_folds, partition_groups


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 15)), min_size=1, max_size=80), st.integers(0, 9))
def test_every_row_is_tested_once_and_no_group_is_split(rows, seed):
    is_in_scope, groups = map(np.array, zip(*rows, strict=True))
    pairs = make_folds(is_in_scope, groups, seed=seed)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(len(rows)))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in pairs)


def test_parts_are_stratified_by_class():
    is_in_scope = np.arange(100) < 20
    parts = partition_groups(is_in_scope, np.arange(100), [0.6, 0.2, 0.2], seed=0)
    assert [(len(part), is_in_scope[part].sum()) for part in parts] == [(60, 12), (20, 4), (20, 4)]


def test_the_seed_decides_the_folds():
    first, repeated, other = (make_folds(np.arange(50) < 10, np.arange(50), seed=seed)[0][1] for seed in (1, 1, 2))
    assert list(first) == list(repeated) != list(other)


def test_sites_that_share_a_cluster_stay_together_and_unnamed_sites_stay_apart():
    documents = pl.DataFrame(
        {"sha256": list("abcdef"), "cluster": list("abbdef"), "site": ["x", "x", "y", "y", None, None]}
    )
    groups = assign_groups(documents, by_site=True)
    assert len(set(groups[:4])) == 1
    assert len(set(groups)) == 3
