"""A classifier loaded from the registry, and its output rows."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl
from threadpoolctl import threadpool_limits

from archivesift.documents.models.calibration import CalibratedClassifier, Calibration, DecisionRule
from archivesift.documents.models.methods import get_method
from archivesift.documents.prediction.out_of_distribution import TrainingDistribution
from archivesift.serialization import deserialize
from archivesift.store.registry import Model, unpack_model

_REASON = pl.Struct({"kind": pl.String, "reason": pl.String, "weight": pl.Float64})
_SIMILAR = pl.Struct({"sha256": pl.String, "in_scope": pl.Boolean, "similarity": pl.Float64})
_TEXT_PROBLEM = (
    pl.when(pl.col("status") == "ok").then(None).when("is_garbled").then(pl.lit("garbled")).otherwise(pl.lit("missing"))
)


@dataclass(frozen=True)
class PublishedClassifier:
    collection: str
    version: int
    method: str
    model: CalibratedClassifier
    training_distribution: TrainingDistribution | None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        method, state = model.manifest["method"], unpack_model(model)
        rule = DecisionRule(Calibration(**state["calibration"]), state["cutoff"])
        calibrated = CalibratedClassifier(get_method(method).restore(state["classifier"]), rule)
        return cls(model.name, model.version, method, calibrated, deserialize(TrainingDistribution, state["familiar"]))

    def prepare_features(self, documents: pl.DataFrame, *, cache_directory: Path | None = None) -> pl.DataFrame:
        """Return `documents` with the columns that `classify` and `flag_out_of_distribution` would each compute."""
        with threadpool_limits(1):
            return self.model.classifier.prepare_features(documents, cache_directory=cache_directory)

    def classify(self, documents: pl.DataFrame) -> pl.DataFrame:
        """Return rows of the `classifications` table."""
        classifier, documents = self.model.classifier, self.prepare_features(documents)
        with threadpool_limits(1):
            prediction, selections = classifier.predict_with_reasons(documents), classifier.get_selections(documents)
        probabilities, is_accepted = self.model.rule.apply(prediction.scores)
        rows = documents.select(
            "sha256",
            collection=pl.lit(self.collection),
            version=self.version,
            probability=pl.Series(probabilities),
            in_scope=pl.Series(is_accepted),
            text_problem=_TEXT_PROBLEM,
            reason_list=_build_struct_lists(prediction.reasons, _REASON),
            similar_list=_build_struct_lists(prediction.similar, _SIMILAR),
        )
        return rows if selections is None else rows.hstack(selections.select("chosen", "neighbours"))

    def flag_out_of_distribution(self, documents: pl.DataFrame) -> pl.DataFrame:
        """Return rows of the `unfamiliar_pdfs` table."""
        distribution = self.training_distribution
        flags = (
            distribution.flag_documents(documents, self.model.classifier.predict_kinds(documents))
            if distribution
            else pl.lit(None, pl.String)
        )
        rows = documents.select("sha256", collection=pl.lit(self.collection), version=self.version, unfamiliar=flags)
        return rows.drop_nulls("unfamiliar")


def _build_struct_lists(lists: list[list[dict[str, Any]]], entry_type: pl.Struct) -> pl.Series:
    # Polars reads nested rows from JSON many times faster than from Python objects.
    return pl.Series(map(json.dumps, lists), dtype=pl.String).str.json_decode(pl.List(entry_type))
