"""Linear models of a URI, and the method `linear`, which calibrates one for each archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl

from archivesift.arrays import Floats, Integers, quantize
from archivesift.routing.features.uri_features import COUNTS, RoutingVocabulary, compute_counts, split_uris
from archivesift.routing.models.base import Router
from archivesift.routing.models.calibration import Calibrator
from archivesift.routing.models.single_uri import SingleUriFeatures, UriParts, split_uri

MAX_COUNT = 4095
_LOG_COUNTS = quantize(np.log1p(np.arange(MAX_COUNT + 1.0)), bits=10)
FEATURE_PARTS = ("host", "path", "query")
MAX_REASONS = 3
MIN_EXPLAINED_EFFECT = 0.1


def scale_counts(counts: Integers | list[int] | list[list[int]]) -> Floats:
    """Return log(1 + `counts`), since raw lengths would outweigh the binary terms."""
    return _LOG_COUNTS.take(counts, mode="clip")


@dataclass(frozen=True, eq=False)
class LinearModels:
    """Several models over the same features. Each predicts a lift: log-odds relative to its base rate.

    The weights have one column per model. `term_weights` stacks the vocabularies in order.
    """

    counts: tuple[str, ...]
    vocabularies: tuple[RoutingVocabulary, ...]
    count_means: Floats
    count_weights: Floats
    term_weights: Floats
    intercepts: Floats

    def predict_lifts(self, parts: pl.DataFrame) -> Floats:
        lifts = self._predict_count_lifts(compute_counts(parts, self.counts).to_numpy())
        hosts = parts.select(pl.col("host").unique())
        host_lifts = np.zeros((len(hosts), len(self.intercepts)))
        for vocabulary, start in zip(self.vocabularies, self._vocabulary_offsets, strict=False):
            weights = self.term_weights[start : start + len(vocabulary)]
            if vocabulary.part == "host":
                host_lifts += vocabulary.sum_weights(hosts, weights)
            else:
                lifts += vocabulary.sum_weights(parts, weights)
        indexed = parts.select("host").join(hosts.with_row_index(), on="host", maintain_order="left")
        lifts += host_lifts[indexed["index"].to_numpy()]
        return lifts

    def predict_lifts_few(self, rows: Sequence[UriParts]) -> Floats:
        features = self._single_uri_features
        lifts = self._predict_count_lifts([features.compute_counts(parts) for parts in rows])
        lifts += [features.sum_term_weights(parts, self.term_weights) for parts in rows]
        return lifts

    def explain(self, parts: UriParts, column: int) -> str:
        """Return the features of `parts` with the largest effect on model `column`, with odds ratios."""
        rows = self._single_uri_features.find_term_indices(parts)
        counts = scale_counts(self._single_uri_features.compute_counts(parts)) - self.count_means
        effects = {self._term_names[row]: self.term_weights[row, column] for row in rows}
        for part in FEATURE_PARTS:
            is_in_part = np.array([COUNTS[name][0] == part for name in self.counts])
            shape = f"the {part}'s length and punctuation" if parts[part].strip("/") else f"no {part}"
            effects[shape] = counts[is_in_part] @ self.count_weights[is_in_part, column]
        strongest = sorted(effects.items(), key=lambda item: -abs(item[1]))[:MAX_REASONS]
        return ", ".join(f"{name} ×{np.exp(e):.2g}" for name, e in strongest if abs(e) >= MIN_EXPLAINED_EFFECT)

    def _predict_count_lifts(self, counts: Integers | list[list[int]]) -> Floats:
        lifts: Floats = scale_counts(counts).dot(self.count_weights) + self._uncentred_intercepts
        return lifts

    @cached_property
    def _uncentred_intercepts(self) -> Floats:
        """The intercepts for counts from which `count_means` is not subtracted. Exact: see `quantize`."""
        intercepts: Floats = self.intercepts - self.count_means @ self.count_weights
        return intercepts

    @cached_property
    def _single_uri_features(self) -> SingleUriFeatures:
        return SingleUriFeatures(self.counts, self.vocabularies)

    @cached_property
    def _vocabulary_offsets(self) -> list[int]:
        return [0, *accumulate(map(len, self.vocabularies))]

    @cached_property
    def _term_names(self) -> list[str]:
        return [f"{v.part} {v.kind} '{term}'" for v, term in self._single_uri_features.terms]


@dataclass(eq=False)
class LinearRouter(Router):
    """An archive with too few hits for a model has weights of 0, which leaves its smoothed base rate."""

    archives: tuple[str, ...]
    models: LinearModels
    base_log_odds: Floats
    calibrator: Calibrator

    def predict(self, uris: pl.Series) -> Floats:
        return self.calibrator(self.base_log_odds + self.models.predict_lifts(split_uris(uris)))

    def predict_few(self, uris: Sequence[str]) -> Floats:
        return self.calibrator(self.base_log_odds + self.models.predict_lifts_few(list(map(split_uri, uris))))

    def explain(self, uri: str) -> list[str]:
        parts, has_model = split_uri(uri), np.count_nonzero(self.models.count_weights, axis=0)
        return [
            self.models.explain(parts, column) if has_model[column] else "too few hits for a model"
            for column in range(len(self.archives))
        ]
