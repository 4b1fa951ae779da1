from datetime import datetime

import numpy as np
import polars as pl
import pytest

from archivesift.errors import TrainingDataError
from archivesift.messages import Operation, RunOperation, SetOption
from archivesift.routing.features.outcomes import (
    compute_recency_weights,
    compute_training_weights,
    draw_sample_weights,
    read_outcomes,
)
from archivesift.routing.training.data import DataWarnings, Snapshot, Sources, merge_outcomes, prepare_split
from tests.builders.lookups import load_dataset, make_outcomes, make_synthetic_outcomes
from tests.messages import assert_message, raises_error

A, B, C = "http://a.org/", "http://b.org/", "http://c.org/"
OLD, NEW = datetime(2020, 1, 1), datetime(2024, 1, 1)


def test_a_dataset_becomes_arrays(workspace):
    rows = {"uri_r": [B, A, A, C], "archive_id": ["pt", "ia", "pt", None], "polled_at": "2020-01-01"}
    load_dataset(workspace, pl.DataFrame(rows), "tiny")
    with workspace.open_reader() as reader:
        tiny = read_outcomes(reader, "tiny")
    assert (tiny.archives, tiny.uris["uri_r"].to_list()) == (("ia", "pt"), [A, B, C])
    assert tiny.is_held.tolist() == [[True, True], [False, True], [False, False]]
    assert tiny.uris["polled_at"].to_list() == [OLD] * 3
    assert tiny.select_archives(["loc", "pt"]).is_known.tolist() == [[False, True]] * 3


def test_merging_keeps_the_newest_known_outcome():
    newer = make_outcomes([A], [[0, 0]], archives=("ia", "pt"), polled_at=[NEW], weights=[[1, 0]])
    older = make_outcomes([A, B], [[1, 1], [1, 0]], archives=("ia", "pt"), polled_at=[OLD, OLD])
    union = merge_outcomes([newer, older])
    assert union.is_held.tolist() == [[False, True], [True, False]]
    assert union.uris["polled_at"].to_list() == [NEW, OLD]


def test_held_out_domains_are_not_trained_on():
    train, calibration = prepare_split(make_synthetic_outcomes("cache"), None)
    assert not set(train.uris["domain"]) & set(calibration.uris["domain"])
    assert len(train) + len(calibration) == len(make_synthetic_outcomes("cache"))
    assert 0.15 <= len(calibration) / len(make_synthetic_outcomes("cache")) <= 0.25


@pytest.mark.parametrize("seed", range(3))
def test_a_few_new_domains_barely_change_the_held_out_domains(seed):
    def hold_out(domain_count):
        uris = [f"http://d{n}.org/{page}" for n in range(domain_count) for page in range(1 + n % 3)]
        outcomes = make_outcomes(uris, [[n % 2] for n in range(len(uris))], archives=["ia"])
        return set(prepare_split(outcomes, None, seed=seed)[1].uris["domain"])

    before, after = hold_out(500), hold_out(506)
    assert len(before) > 80 and len(before ^ after) <= 8


@pytest.mark.parametrize("seed", range(10))
def test_a_domain_with_most_uris_is_never_held_out(seed):
    uris = [f"http://large.org/{n}" for n in range(60)] + [f"http://d{n}.org/" for n in range(40)]
    assert len(make_outcomes(uris, [[0]] * 100, archives=["ia"]).hold_out(0.2, seed=seed)[1]) == 20


def test_a_variant_of_a_training_uri_is_not_calibrated_on():
    train = make_outcomes([A, B], [[1], [0]], archives=["ia"])
    calibration = make_outcomes(["https://WWW.a.org", C, C + "x"], [[1], [1], [0]], archives=["ia"])
    assert prepare_split(train, calibration)[1].uris["uri_r"].to_list() == [C, C + "x"]


def test_added_data_contributes_some_domains_to_the_calibration():
    by_dataset = {name: make_synthetic_outcomes(name) for name in ("cache", "requests", "later")}
    train, calibration = Snapshot(Sources(("cache",), "requests", ("later",)), by_dataset, NEW).split()
    assert len(calibration) > len(by_dataset["requests"])
    assert len(train) + len(calibration) == sum(map(len, by_dataset.values()))


@pytest.mark.parametrize(
    ("is_held", "expected"),
    [
        ([[0], [0]], {"missing": "hit"}),
        ([[1], [1]], {"missing": "miss"}),
        ([[1], [0]], {"remedy": SetOption("calibrate")}),
    ],
)
def test_data_without_both_classes_in_each_part_is_rejected(is_held, expected):
    with raises_error(TrainingDataError, **expected):
        prepare_split(make_outcomes([A, B], is_held, archives=["ia"]), None)


def test_data_without_a_uri_held_nowhere_gets_a_warning():
    data = make_outcomes([A, B], [[1, 0], [1, 1]], archives=["ia", "pt"])
    all_held, no_misses, few_hits = DataWarnings.from_outcomes(data, data).iter_messages()
    assert_message(all_held, remedy=RunOperation(Operation.LOAD_DUMPS, ("PATH",), {"asked": "FILE"}))
    assert_message(no_misses, remedy=RunOperation(Operation.PROBE_ARCHIVES), archives="ia")
    assert_message(few_hits, hit_count=3)


def test_a_poll_loses_half_its_weight_in_a_year_but_never_all():
    dates = [NEW, datetime(2023, 1, 1), datetime(2000, 1, 1)]
    data = make_outcomes([A, B, C], [[0]] * 3, archives=["ia"], polled_at=dates)
    assert compute_recency_weights(data)[:, 0] == pytest.approx([1, 0.55, 0.1], abs=1e-3)


def test_sampling_weights_are_scaled_to_the_effective_sample_size():
    data = make_outcomes([A, B, C], [[0]] * 3, archives=["ia"], weights=[[20], [20], [0]])
    assert compute_training_weights(data)[:, 0] == pytest.approx([1, 1, 0])


def test_a_sample_keeps_a_small_archives_hits_and_its_weights_sum_to_the_row_count():
    is_held = np.random.default_rng(0).random((50_000, 2)) < [0.5, 0.002]
    sample_weights = draw_sample_weights(is_held, seed=0, size=4000)[:, 0]
    assert (sample_weights > 0).sum() < 4000
    assert (sample_weights[is_held[:, 1]] == 1).all()
    assert sample_weights.sum() == pytest.approx(50_000, rel=0.05)
