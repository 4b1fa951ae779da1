import numpy as np
import polars as pl
import pytest

from archivesift.documents.study.data import BY_SITE, RANDOM, Partition
from archivesift.documents.study.measures import METRICS, BootstrapMetrics
from tests.builders.paper_documents import make_labelled_frame

PARTS = ("training", "development", "test")


@pytest.fixture(scope="module")
def examples():
    return make_labelled_frame(100)[0]


def test_a_split_is_60_20_20_in_each_class_and_differs_by_seed(examples):
    partitions = [Partition.from_examples(examples, examples.clear(), kind=RANDOM, seed=seed) for seed in range(3)]
    for partition in partitions:
        parts = [getattr(partition, part) for part in PARTS]
        assert [(part["in_scope"].sum(), len(part)) for part in parts] == [(15, 60), (5, 20), (5, 20)]
    assert len({tuple(partition.test["sha256"]) for partition in partitions}) == 3


@pytest.mark.parametrize(("kind", "column"), [(RANDOM, "cluster"), (BY_SITE, "cluster"), (BY_SITE, "site")])
def test_no_cluster_or_site_leaks_across_a_split_even_through_the_supplement(examples, kind, column):
    examples = examples.with_columns(cluster=(pl.int_range(pl.len()) + 1) // 2 % 45)
    supplement = examples.filter("in_scope").with_columns(sha256="copy of " + pl.col("sha256"))
    partition = Partition.from_examples(examples, supplement, kind=kind, seed=0)
    learned, development, test = (
        set(frame[column])
        for frame in (partition.build_split("1:1").training.documents, partition.development, partition.test)
    )
    assert not (learned & development or learned & test or development & test)
    assert 0 < len(partition.supplement) < len(supplement)


def test_held_out_sets_are_independent_of_the_ratio_and_have_no_labels(examples):
    partition = Partition.from_examples(examples, examples.clear(), kind=RANDOM, seed=0)
    natural, balanced = partition.build_split("natural"), partition.build_split("1:1")
    assert natural.held_out.equals(balanced.held_out)
    assert "in_scope" not in balanced.held_out


def make_predictions(method, scores, labels, seed=0):
    columns = {"score": scores, "in_scope": labels, "cluster": map(str, range(len(labels))), "seed": seed}
    frame = pl.DataFrame({**columns, "split": RANDOM, "series": "s", "method": method, "ratio": "r"})
    return frame.with_columns(site=pl.lit(None, pl.String))


def make_key(method):
    return RANDOM, "s", method, "r"


def test_measures_are_means_over_the_seeds():
    labels = [True, True, False, False]
    seeds = [make_predictions("m", [0.9, 0.5, 0.6, 0.1], labels), make_predictions("m", [0.1] * 4, labels, seed=1)]
    measures = BootstrapMetrics(pl.concat(seeds))
    assert [measures.get_interval(make_key("m"), metric).value for metric in METRICS] == pytest.approx(
        [1 / 3, 0.5, 0.4, 0.625]
    )


def test_an_error_free_test_set_has_an_interval_that_narrows_with_size():
    small, large = (
        BootstrapMetrics(make_predictions("m", [1.0, 0.0] * n, [True, False] * n)).get_interval(make_key("m"))
        for n in (3, 100)
    )
    assert small.value == small.high == 1
    assert small.low < 0.7 < 0.95 < large.low


@pytest.mark.parametrize(("extra_errors", "is_significant"), [(1, False), (12, True)])
def test_a_difference_is_significant_only_when_many_documents_show_it(extra_errors, is_significant):
    labels = np.arange(80) < 40
    rows = [
        make_predictions(name, 1.0 * (np.arange(80) < 35 - n), labels) for name, n in (("a", 0), ("b", extra_errors))
    ]
    assert (BootstrapMetrics(pl.concat(rows)).compare_f1(make_key("a"), make_key("b")).low > 0) == is_significant
