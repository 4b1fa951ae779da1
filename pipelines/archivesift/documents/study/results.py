"""The result rows of each experiment, and the tables derived from them."""

import json
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import polars as pl

from archivesift.documents.features.examples import get_labels
from archivesift.documents.features.stems import FULL_TEXT, DocumentVocabulary
from archivesift.documents.models.methods import PAPER_METHODS
from archivesift.documents.models.papers import structural
from archivesift.documents.models.papers.bag_of_words import MIN_DOCUMENTS, count_document_stems, rank_stems
from archivesift.documents.models.papers.fusion_rules import BASES
from archivesift.documents.models.papers.tuning import NATURAL, PAPERS_RATIO, Trial, compute_f1
from archivesift.documents.study.data import RANDOM
from archivesift.documents.study.experiments import DEFAULT_METHOD, METHODS_SERIES, DocumentExperiment, SelectedTrial
from archivesift.documents.study.figures import SUMMARY_SERIES
from archivesift.documents.study.measures import KEY_COLUMNS, BootstrapMetrics, Key
from archivesift.messages import MessageLike

TOP_FEATURES = 30
IS_RANDOM = pl.col("split") == RANDOM
IS_TABLE_3 = (pl.col("series") == METHODS_SERIES) & (pl.col("ratio") == PAPERS_RATIO)


@dataclass(frozen=True)
class StudyRows:
    """Frames with `split` and `seed` columns, so that those of many experiments can be concatenated."""

    members: pl.DataFrame
    choices: pl.DataFrame
    """Each entry's settings and development F1."""
    predictions: pl.DataFrame
    """Each entry's score for each test document."""
    trials: pl.DataFrame
    gains: pl.DataFrame
    overlaps: pl.DataFrame

    @classmethod
    def from_experiment(cls, experiment: DocumentExperiment, entries: list[SelectedTrial]) -> Self:
        frames = {
            "members": experiment.partition.list_members(),
            "choices": _tabulate_choices(experiment, entries),
            "predictions": pl.concat(_tabulate_predictions(experiment, entry) for entry in entries),
            "trials": _tabulate_trials(experiment),
            "gains": _tabulate_gains(experiment),
            "overlaps": _tabulate_overlap(experiment, entries),
        }
        keys = {"split": pl.lit(experiment.partition.kind), "seed": pl.lit(experiment.partition.seed)}
        return cls(**{name: frame.with_columns(**keys) for name, frame in frames.items()})

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(*(pl.concat(getattr(part, field.name) for part in parts) for field in fields(cls)))


def _tabulate_choices(experiment: DocumentExperiment, entries: list[SelectedTrial]) -> pl.DataFrame:
    return pl.DataFrame(
        {"series": entry.series, "method": entry.name, "ratio": entry.ratio} | _describe_trial(experiment, entry.trial)
        for entry in entries
    )


def _describe_trial(experiment: DocumentExperiment, trial: Trial) -> dict[str, object]:
    return {"settings": json.dumps(trial.settings), "development_f1": experiment.compute_development_f1(trial)}


def _tabulate_predictions(experiment: DocumentExperiment, entry: SelectedTrial) -> pl.DataFrame:
    test, null_list = experiment.partition.test, pl.lit(None, pl.List(pl.String))
    keys = {"series": pl.lit(entry.series), "method": pl.lit(entry.name), "ratio": pl.lit(entry.ratio)}
    predictions = test.select("sha256", "cluster", "site", "in_scope", **keys, score=entry.trial.scores[-len(test) :])
    if entry.selections is None:
        return predictions.with_columns(chosen=null_list, neighbours=null_list)
    return predictions.hstack(entry.selections.tail(len(test)))


def _tabulate_trials(experiment: DocumentExperiment) -> pl.DataFrame:
    offset, labels = len(experiment.development_labels), get_labels(experiment.partition.test)
    return pl.DataFrame(
        {"method": name, **_describe_trial(experiment, trial), "test_f1": compute_f1(trial.scores[offset:], labels)}
        for name, trials in experiment.searches.items()
        for trial in trials
    )


def _tabulate_gains(experiment: DocumentExperiment) -> pl.DataFrame:
    sample = experiment.split.training
    vocabulary, _, gains = rank_stems(sample, FULL_TEXT)
    rows = [("word", stem, float(gain)) for stem, gain in zip(vocabulary.terms, gains, strict=True)]
    rows += [("structure", name, gain) for name, gain in structural.rank_features(sample).items()]
    return pl.DataFrame(rows, ["kind", "feature", "information_gain"], orient="row")


def _tabulate_overlap(experiment: DocumentExperiment, entries: list[SelectedTrial]) -> pl.DataFrame:
    """Count the selected stems that occur in the best portion: at all, and in `MIN_DOCUMENTS`."""
    chosen = {entry.name: entry.trial.settings for entry in entries if entry.series == SUMMARY_SERIES}
    sample, portion = experiment.split.training, chosen["BoW-PD"]["portion"]
    selected = set(rank_stems(sample, FULL_TEXT)[0].terms[: chosen["FS-BoW"]["top"]])
    counts = count_document_stems(sample.documents, portion)
    occurring, used = (
        len(selected.intersection(DocumentVocabulary.fit(counts, min_documents=min_documents).terms))
        for min_documents in (1, MIN_DOCUMENTS)
    )
    return pl.DataFrame({"portion": portion, "selected": len(selected), "occurring": occurring, "used": used})


def make_key(method: str, *, series: str = METHODS_SERIES, split: str = RANDOM, ratio: str | None = None) -> Key:
    return split, series, method, ratio or (NATURAL if method == DEFAULT_METHOD else PAPERS_RATIO)


@dataclass(frozen=True)
class StudyResults:
    collection: str
    rows: StudyRows
    is_full: bool
    caveats: list[MessageLike]
    """Warnings about the labels and about omitted methods or splits."""

    @cached_property
    def measures(self) -> BootstrapMetrics:
        return BootstrapMetrics(self.rows.predictions)

    @cached_property
    def development_f1(self) -> dict[Key, float]:
        """Each entry's mean over the seeds."""
        means = self.rows.choices.group_by(KEY_COLUMNS, maintain_order=True).agg(pl.col("development_f1").mean())
        return {row[:-1]: row[-1] for row in means.iter_rows()}

    @property
    def splits(self) -> list[str]:
        return self.rows.members["split"].unique(maintain_order=True).to_list()

    @property
    def methods(self) -> list[str]:
        return [method for method in PAPER_METHODS if make_key(method) in self.measures]

    def list_names(self, series: str) -> list[str]:
        return [name for split, title, name, _ in self.development_f1 if (split, title) == (RANDOM, series)]

    @property
    def best_paper_method(self) -> str:
        """The papers' method with the highest development F1. Ties go to the first listed."""
        return max(self.methods, key=lambda method: round(self.development_f1[make_key(method)], 9))

    @property
    def recommended(self) -> str:
        """The default method, unless `best_paper_method` has a significantly higher test F1.

        Development scores cannot compare the two, since only one of them was tuned on that set.
        """
        is_beaten = self.measures.compare_f1(make_key(self.best_paper_method), make_key(DEFAULT_METHOD)).low > 0
        return self.best_paper_method if is_beaten else DEFAULT_METHOD

    def rank_top_features(self) -> pl.DataFrame:
        """Rank words and structural features by their mean gain over the random splits' training sets."""
        gains = self.rows.gains.filter(IS_RANDOM)
        return (
            gains.group_by("kind", "feature")
            .agg(pl.col("information_gain").sum() / gains["seed"].n_unique())
            .sort("kind", -pl.col("information_gain").round(12), "feature")
            .with_columns(rank=pl.int_range(1, pl.len() + 1).over("kind"))
            .filter(pl.col("rank") <= TOP_FEATURES)
        )

    def compute_agreement(self) -> pl.DataFrame:
        """Return how often each base classifier, all, none and at least one are correct (LREC Table 2)."""
        bases = [base for base in BASES if base in self.methods]
        is_correct = (
            self.rows.predictions.filter(IS_TABLE_3, pl.col("method").is_in(bases))
            .with_columns(is_correct=(pl.col("score") >= 0.5) == pl.col("in_scope"))
            .pivot("method", index=["split", "seed", "sha256", "in_scope"], values="is_correct")
        )
        cases = {
            **{f"{base} is right": pl.col(base) for base in bases},
            "all are right": pl.all_horizontal(bases),
            "all are wrong": ~pl.any_horizontal(bases),
            "at least one is right": pl.any_horizontal(bases),
        }
        return pl.concat(
            is_correct.group_by("split", maintain_order=True).agg(
                outcome=pl.lit(name), share_in_scope=case.filter("in_scope").mean(), share_of_all=case.mean()
            )
            for name, case in cases.items()
        )

    def build_tables(self) -> dict[str, pl.DataFrame]:
        """Return the rows to store, by table name."""
        predictions = self.rows.predictions.filter(series=METHODS_SERIES).drop("series", "cluster", "site")
        frames = {
            "study_scores": self.measures.to_frame(),
            "study_choices": self.rows.choices,
            "study_trials": self.rows.trials,
            "study_splits": self.rows.members,
            "study_predictions": predictions,
            "study_features": self.rank_top_features(),
            "study_agreement": self.compute_agreement(),
        }
        return {name: frame.with_columns(collection=pl.lit(self.collection)) for name, frame in frames.items()}
