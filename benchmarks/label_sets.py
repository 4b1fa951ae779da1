"""The real label sets, as the benchmarks of the classifier read them."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from archivesift.documents.evaluation.measures import Decisions
from archivesift.documents.features.document_types import KindModel
from archivesift.documents.features.examples import get_labels, read_examples
from archivesift.documents.labels.load import load_labels
from archivesift.documents.labels.options import LabelSheetOptions
from archivesift.documents.models.best.classifier import BestClassifier, add_kind_columns
from archivesift.intervals import Interval, bootstrap_interval
from archivesift.store.workspace import Workspace
from benchmarks.fit_kinds import fit_without_corpus, read_kinds

LABEL_SETS = {
    "scholarly": ("scholarly", "label"),
    "govdocs-broad": ("govdocs", "label_broad"),
    "govdocs-narrow": ("govdocs", "label"),
    "webmix": ("webmix", "label"),
}
"""The corpus and the label file's column of each model-labelled set."""
GREY = "grey"
"""The set whose labels follow the types that people gave the PDFs on their own sites."""
POLICIES = {
    "scholarly": "Papers, theses and talks.",
    "govdocs-broad": ("Reports, papers, handbooks and newsletters, but not letters, agendas, minutes or forms."),
    "govdocs-narrow": "Technical reports and papers.",
    "webmix": "Papers and reports.",
    GREY: "Reports, papers and specifications.",
}


@dataclass(frozen=True)
class LabelSet:
    name: str
    corpus: str
    examples: pl.DataFrame
    kinds: KindModel
    """Fitted without the sites of this corpus, which the shipped model has seen. The examples' columns come from it."""
    labelled_kinds: pl.DataFrame
    """Every PDF with a known kind, from `read_kinds`."""


def open_label_sets(
    description: str, *, has_grey: bool = False, default_workspace: str = "build/classifiers"
) -> tuple[Workspace, list[LabelSet]]:
    """Read the command line, and load the corpora and labels unless the workspace has them."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workspace", type=Path, default=default_workspace)
    options = parser.parse_args()
    workspace, sets = Workspace.open(options.workspace), []
    labelled_kinds = read_kinds(options.data, workspace)
    for name, (corpus, column) in (LABEL_SETS | ({GREY: (GREY, "label")} if has_grey else {})).items():
        sheet = options.data / "data" / ("grey/labels.csv" if name == GREY else f"pdfs/{corpus}-labels.csv")
        load_labels(
            workspace, sheet, collection=name, options=LabelSheetOptions(label_column=column, group_column="site")
        )
        with workspace.open_reader() as reader:
            examples = read_examples(reader, name).with_columns(collection=pl.lit(name))
        kinds = fit_without_corpus(labelled_kinds, corpus)
        examples = BestClassifier().prepare_features(add_kind_columns(examples, kinds))
        sets.append(LabelSet(name, corpus, examples, kinds, labelled_kinds))
    return workspace, sets


def average_by_set(name: str, rows: pl.DataFrame, measure: Callable[[pl.DataFrame], float]) -> dict[str, object]:
    """Apply `measure` to each seed's pooled folds, then average over seeds, then over `LABEL_SETS`."""
    values = {
        label_set: float(np.mean([measure(run) for run in rows.filter(label_set=label_set).partition_by("seed")]))
        for label_set in rows["label_set"].unique(maintain_order=True)
    }
    return {"": name, **values, "mean": float(np.mean([values[label_set] for label_set in LABEL_SETS]))}


def make_metric(measure: str, column: str = "accepted") -> Callable[[pl.DataFrame], float]:
    return lambda rows: getattr(Decisions(rows[column].to_numpy(), get_labels(rows)), f"compute_{measure}")()


def compute_mean_f1(rows: pl.DataFrame, *, resampling: str = "cluster") -> Interval:
    """Return the mean over label sets and seeds, with an interval from resampling clusters or sites."""
    runs = rows.with_row_index("row").partition_by("label_set", "seed")
    parts = [(run["row"].to_numpy(), Decisions(run["accepted"].to_numpy(), get_labels(run))) for run in runs]

    def compute_mean(weights: np.ndarray) -> float:
        return float(np.nanmean([decisions.compute_f1(weights[indices]) for indices, decisions in parts]))

    return bootstrap_interval(compute_mean, rows[resampling].to_numpy())


def build_f1_row(name: str, rows: pl.DataFrame, *, resampling: str = "cluster") -> dict[str, object]:
    row = average_by_set(name, rows, make_metric("f1"))
    for column, part in ("mean", rows.remove(label_set=GREY)), (GREY, rows.filter(label_set=GREY)):
        if len(part):
            row[column] = str(compute_mean_f1(part, resampling=resampling))
    return row
