"""Fits `best` by cross-fitting: each URI's inputs and score are computed from the other folds.

The calibration data, which is the most recent, can thus be trained on while its scores stay out of sample.
"""

from dataclasses import dataclass
from typing import Self

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse

from archivesift.arrays import Floats, Integers, Mask, sigmoid
from archivesift.progress import ProgressTask, track_progress
from archivesift.routing.features.outcomes import (
    Outcomes,
    compute_base_log_odds,
    compute_recency_weights,
    compute_training_weights,
    draw_sample_weights,
)
from archivesift.routing.features.uri_features import split_uris
from archivesift.routing.models.base import FitOptions, FittedRouter
from archivesift.routing.models.best import (
    LEVEL_COUNT,
    BestRouter,
    UriNeighbours,
    build_tree_inputs,
    compute_initial_log_odds,
    extract_tree_features,
)
from archivesift.routing.models.calibration import Calibrator
from archivesift.routing.models.linear import FEATURE_PARTS
from archivesift.routing.models.trees import MAX_LEAVES, Bins, BitmaskTrees, to_bins
from archivesift.routing.training.learners.linear import DesignMatrix, has_enough_answers

MAX_NEIGHBOURHOODS = 500_000
# Added to both the hits and the expected hits, to shrink the ratio of a small neighbourhood towards 1.
PRIOR_HITS = 0.5

FOLDS = 5
TREE_COUNT = 64
TREE_SETTINGS = {
    "objective": "binary",
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.12,
    "feature_fraction": 0.5,
    "lambda_l2": 20,
    "min_sum_hessian_in_leaf": 2,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "force_row_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
MISSES_PER_HIT = 6
MIN_MISS_SAMPLING_RATE = 0.05
# Added to a period's hits and expected hits, to shrink a small archive's offsets towards 0.
PERIOD_PRIOR_HITS = 2
URIS_PER_CHUNK = 100_000


@dataclass(frozen=True, eq=False)
class NeighbourCounts:
    """`rows[uri, level]` indexes `names`, and is `len(names)` for a neighbourhood that was dropped."""

    names: list[str]
    rows: Integers
    is_held: Mask
    weights: Floats

    @classmethod
    def from_keys(cls, names: pl.Series, is_held: Mask, weights: Floats) -> Self:
        """Keep the largest neighbourhoods, regardless of outcomes. `names` is from `extract_tree_features`."""
        # Sorting millions of hashes takes a fraction of the memory that grouping the names would.
        _, first, inverse, sizes = np.unique_all(names.hash().to_numpy())
        selected = np.lexsort((first, first % LEVEL_COUNT, -sizes))[:MAX_NEIGHBOURHOODS]
        row_indices = np.full(len(sizes), len(selected), np.int32)
        row_indices[selected] = np.arange(len(selected))
        rows = row_indices[inverse].reshape(-1, LEVEL_COUNT)
        return cls(names.gather(first[selected]).to_list(), rows, is_held, weights)

    def build_neighbours(self) -> UriNeighbours:
        sizes = np.bincount(self.rows.ravel(), minlength=len(self.names) + 1).astype(np.uint32)
        return UriNeighbours(self.names, sizes, self._compute_evidence(np.ones(len(self.rows), np.bool_)))

    def compute_out_of_fold(self, uris: Integers, folds: Integers) -> Bins:
        """Return (URI, level, column) evidence for the row indices `uris`, from the other folds only."""
        evidence = np.empty((len(uris), LEVEL_COUNT, self.is_held.shape[1] + 1), np.uint8)
        for fold in np.unique(folds):
            is_in_fold = folds[uris] == fold
            evidence[is_in_fold] = self._compute_evidence(folds != fold)[self.rows[uris[is_in_fold]]]
        return evidence

    def _compute_evidence(self, is_counted: Mask) -> Bins:
        is_member = is_counted[:, None] & (self.rows < len(self.names))
        starts = np.arange(len(self.rows) + 1, dtype=np.int32) * LEVEL_COUNT
        cells = (is_member.ravel().astype(np.float32), self.rows.ravel(), starts)
        members = sparse.csc_array(cells, shape=(len(self.names) + 1, len(self.rows)))
        hits = self.weights * self.is_held
        rates = (is_counted @ hits) / np.maximum(is_counted @ self.weights, 1)
        ratios = (members @ hits + PRIOR_HITS) / (members @ self.weights * rates + PRIOR_HITS)
        return to_bins(np.column_stack([np.log(ratios), np.log1p(members.sum(axis=1))]))


def fit_best(train: Outcomes, calibration: Outcomes, options: FitOptions) -> FittedRouter:
    outcomes = train.concatenate(calibration)
    archive_count = len(outcomes.archives)
    folds = np.concatenate([_assign_periods(train), _assign_calibration_folds(train, calibration, options.seed)])
    is_calibration = np.arange(len(outcomes)) >= len(train)
    targets, weights = _add_pooled_targets(outcomes)
    base = compute_base_log_odds(targets, weights)[:archive_count]
    sample_weights = draw_sample_weights(outcomes.is_held, seed=options.seed)
    rows = np.flatnonzero((sample_weights[:, 0] > 0) | is_calibration)
    with track_progress("Fitting the router", total=2 * FOLDS + 3) as task:
        neighbour_counts, counts = _count_neighbours(outcomes, targets, weights)
        design = DesignMatrix.from_parts(options.read_features(outcomes.uris["uri_r"].gather(rows)))
        task.advance(detail="linear models")
        sample = _Sample(targets[rows], weights[rows] * sample_weights[rows], folds[rows], is_calibration[rows])
        lifts, coefficients, model_indices = _cross_fit_linear(design, sample, task)
        evidence = neighbour_counts.compute_out_of_fold(rows, folds)
        inputs = build_tree_inputs(to_bins(base), lifts, evidence, counts[rows])
        initial_log_odds = compute_initial_log_odds(base, lifts)
        offsets = _compute_period_offsets(sigmoid(base + lifts[:, :archive_count]), sample)
        trees, tree_log_odds = _cross_fit_trees(inputs, initial_log_odds + offsets, sample, options.seed, task)
    log_odds = (initial_log_odds + tree_log_odds)[sample.is_calibration]
    models, calibrator = design.build_models(coefficients), Calibrator.make_identity(archive_count)
    router = BestRouter(
        outcomes.archives, base, models, model_indices, neighbour_counts.build_neighbours(), trees, calibrator
    )
    return FittedRouter(router, sigmoid(log_odds))


@dataclass(frozen=True)
class _Sample:
    """The URIs that are fitted on or scored. Those that are only scored have weight 0."""

    targets: Mask
    weights: Floats
    folds: Integers
    is_calibration: Mask


def _assign_periods(outcomes: Outcomes) -> Integers:
    """Return folds that are consecutive periods of polling, as a router always predicts a new period.

    URIs arrive in bursts from one site. Random folds would split a burst and overrate the neighbourhoods, and folds by
    domain would hide them. Only a date with most of the URIs is split, by the hash of `uri_key`.
    """
    dates = outcomes.uris.select(pl.col("polled_at").min().over("uri_key").dt.epoch().fill_null(0)).to_series()
    start, end = ((dates.rank("min") - 1).to_numpy(), dates.rank("max").to_numpy())
    within = np.where(end - start > len(outcomes) / 2, outcomes.hash_keys() % 1000 / 1000, 0.5)
    periods: Integers = ((start + within * (end - start)) * FOLDS / len(outcomes)).astype(np.intp)
    return periods


def _assign_calibration_folds(train: Outcomes, calibration: Outcomes, seed: int) -> Integers:
    """Return folds by domain if `calibration` shares no domain with `train`, and otherwise by period."""
    has_common_domains = calibration.uris["domain"].is_in(train.uris["domain"].implode()).any()
    return _assign_periods(calibration) if has_common_domains else calibration.assign_folds(FOLDS, seed=seed)


def _add_pooled_targets(outcomes: Outcomes) -> tuple[Mask, Floats]:
    """Return targets and weights for the archives, for any archive, and for any but the largest."""
    is_other = np.arange(len(outcomes.archives)) != outcomes.is_held.sum(axis=0).argmax()
    is_held, is_known = (
        np.column_stack([cells.any(axis=1), cells[:, is_other].any(axis=1)])
        for cells in (outcomes.is_held, outcomes.is_known)
    )
    weights = np.hstack([compute_training_weights(outcomes), is_known * compute_recency_weights(outcomes)])
    return np.hstack([outcomes.is_held, is_held]), weights


def _count_neighbours(outcomes: Outcomes, targets: Mask, weights: Floats) -> tuple[NeighbourCounts, Bins]:
    """Return the outcomes by neighbourhood, and each URI's numeric features."""
    names, counts = [], []
    for chunk in outcomes.uris.iter_slices(URIS_PER_CHUNK):
        chunk_names, chunk_counts = extract_tree_features(split_uris(chunk["uri_r"]).select(FEATURE_PARTS).iter_rows())
        names.append(pl.Series(chunk_names, dtype=pl.String))
        counts.append(chunk_counts)
    # Sampling rates are similar within a neighbourhood, so weighting by them would only add variance.
    recency_weights = (weights > 0) * compute_recency_weights(outcomes)
    return NeighbourCounts.from_keys(pl.concat(names), targets, recency_weights), np.vstack(counts)


def _cross_fit_linear(design: DesignMatrix, sample: _Sample, task: ProgressTask) -> tuple[Floats, Floats, Integers]:
    """Return the out-of-fold lifts, the coefficients from all folds, and `BestRouter.model_of`."""

    def fit(weights: Floats) -> tuple[Floats, Integers]:
        has_model = has_enough_answers(sample.targets, weights > 0)
        coefficients = design.fit(sample.targets, weights)
        task.advance(detail="linear models")
        return coefficients, np.where(has_model, np.arange(len(has_model)), len(has_model) - 1)

    lifts = np.zeros(sample.targets.shape)
    for fold in np.unique(sample.folds):
        is_in_fold = sample.folds == fold
        coefficients, model_indices = fit(sample.weights * ~is_in_fold[:, None])
        lifts[is_in_fold] = design.matrix[is_in_fold] @ coefficients[:, model_indices]
    return lifts, *fit(sample.weights)


def _compute_period_offsets(expected: Floats, sample: _Sample) -> Floats:
    """Return log(hits / expected hits) of each archive in each URI's period.

    Hit rates change over time. These training offsets keep the trees from attributing that to URI features. Calibration
    sets the current rate.
    """
    weights = sample.weights[:, : expected.shape[1]]
    hits, expected = weights * sample.targets[:, : expected.shape[1]], weights * expected
    expected *= hits.sum(axis=0) / np.maximum(expected.sum(axis=0), 1e-9)
    periods, offsets = sample.folds + FOLDS * sample.is_calibration, np.zeros(expected.shape)
    for period in np.unique(periods):
        observed, predicted = (cells[periods == period].sum(axis=0) + PERIOD_PRIOR_HITS for cells in (hits, expected))
        offsets[periods == period] = np.log(observed / predicted)
    return offsets


def _cross_fit_trees(
    inputs: tuple[Bins, Bins], initial_log_odds: Floats, sample: _Sample, seed: int, task: ProgressTask
) -> tuple[BitmaskTrees, Floats]:
    """Return the trees from all folds, and the out-of-fold tree log-odds of each calibration URI."""
    uri_bins, pair_bins = inputs
    is_held = sample.targets[:, : initial_log_odds.shape[1]]
    weights = _downsample_misses(is_held, sample.weights[:, : initial_log_odds.shape[1]], seed)

    def fit(is_used: Mask) -> BitmaskTrees:
        uris, archives = np.nonzero((weights > 0) & is_used[:, None])
        features = np.vstack([uri_bins[:, uris], pair_bins[:, uris, archives]]).T
        trees = _fit_trees(
            features, is_held[uris, archives], weights[uris, archives], initial_log_odds[uris, archives], seed
        )
        task.advance(detail="trees")
        return trees

    tree_log_odds = np.zeros(initial_log_odds.shape)
    for fold in np.unique(sample.folds[sample.is_calibration]):
        is_scored = sample.is_calibration & (sample.folds == fold)
        tree_log_odds[is_scored] = fit(~is_scored).predict(uri_bins[:, is_scored], pair_bins[:, is_scored])
    return fit(np.ones(len(initial_log_odds), np.bool_)), tree_log_odds


def _downsample_misses(is_held: Mask, weights: Floats, seed: int) -> Floats:
    """Return `weights` with small archives' misses sampled, and reweighted by the inverse rate."""
    is_known = weights > 0
    rates = (is_held & is_known).sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    sampling_rates = np.where(is_held, 1, np.clip(rates * MISSES_PER_HIT, MIN_MISS_SAMPLING_RATE, 1))
    is_sampled: Mask = np.random.default_rng(seed).random(is_held.shape) < sampling_rates
    sampled_weights: Floats = weights * is_sampled / sampling_rates
    return sampled_weights


def _fit_trees(features: Bins, is_held: Mask, weights: Floats, initial_log_odds: Floats, seed: int) -> BitmaskTrees:
    data = lightgbm.Dataset(features.astype(np.float32), is_held, weight=weights, init_score=initial_log_odds)
    return BitmaskTrees.from_lightgbm(lightgbm.train(TREE_SETTINGS | {"seed": seed}, data, TREE_COUNT).dump_model())
