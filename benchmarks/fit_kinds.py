"""Fits the model of kinds that ships with the product, and scores it with each corpus left out.

    python -m benchmarks.fit_kinds DATA --workspace build/classifiers

The kinds come from the types that the grey PDFs' own sites give them, from the model-labelled types in the other label
files, and from `model_labelled_kinds.csv` for PDFs that have no type there. The file that this writes holds our own
patterns and fitted numbers, and no text of any document.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import log_softmax

from archivesift.crawls.load import load_documents
from archivesift.crawls.options import LoadDocumentsOptions
from archivesift.documents.features.document_types import (
    BUNDLED_MODEL_PATH,
    KINDS,
    PUBLICATION_KINDS,
    KindModel,
    get_top_kinds,
)
from archivesift.documents.features.examples import read_documents
from archivesift.documents.features.numeric_features import TRAITS, build_trait_matrix, compute_quantiles
from archivesift.documents.features.trees import Trees
from archivesift.store.workspace import Workspace
from benchmarks.kind_wording import CUES, WORDINGS

MODEL_LABELLED_CORPORA = ("scholarly", "govdocs", "webmix")
SCORED_CORPORA = (*MODEL_LABELLED_CORPORA, "grey")
CORPUS_PATHS = {corpus: f"pdfs/{corpus}" for corpus in MODEL_LABELLED_CORPORA} | {
    "grey": "grey/pdfs",
    "catalogued": "catalogued/pdfs",
    "crawls": "crawls",
    "government": "government",
}
TREE_PARAMETERS = {"rounds": 100, "feature_fraction": 0.1, "num_leaves": 16, "min_data_in_leaf": 5}
WEIGHT_PENALTY, INTERCEPT_PENALTY, SHARED_WEIGHT_PENALTY = 50.0, 10.0, 1.0
UNFITTED = KindModel(CUES, list(TRAITS), np.empty(0), np.empty(0), np.empty(0), wordings=WORDINGS)

DOC_TYPES = {
    "paper": "paper thesis abstract abstract_poster poster talk_notes research_statement",
    "report": "technical_report admin_report white_paper monthly_report strategic_plan student_report",
    "slides": "talk_slides lecture_slides slides_training",
    "minutes": "agenda_notice minutes",
    "letter": "letter_memo",
    "form": "form form_admin model_questionnaire",
    "coursework": "homework exam handout lecture_notes syllabus sample_project course_material",
    "manual": "manual guidance handbook specification",
    "table": "data_table",
    "newsletter": "newsletter magazine_newsletter news_clipping",
    "leaflet": "factsheet product_sheet flyer flyer_menu",
    "legal": "law_legal policy_standard charter patent",
    "proposal": "change_proposal research_proposal",
}
"""The values of `doc_type` that make up each kind. Any other is of the kind "other"."""
GREY_TYPES = {
    "paper": ["inproceedings", "article", "academic-pub"],
    "report": ["report", "techreport", "statistical policy working paper", "abstract"],
    "slides": ["presentation", "presentations"],
    "minutes": ["Minutes", "Agendas"],
    "letter": ["notices", "circulars"],
    "form": ["forms"],
    "manual": ["specification"],
    "table": ["Financials"],
    "newsletter": ["press-releases", "media-releases", "newsletter (titled Minutes)"],
    "leaflet": ["intervention"],
}
CATALOGUED_KINDS = {"report": "report", "consultation paper": "report", "book": "other"}
"""Every other type in the catalogued records is a paper or thesis."""


def read_kind_labels(data: Path) -> pl.DataFrame:
    """Return the `sha256_prefix`, `corpus`, `site` and `kind` of each labelled PDF."""

    def read_file(path: str, corpus: str, site: str, kind: pl.Expr) -> pl.DataFrame:
        rows = pl.read_csv(data / "data" / path, infer_schema=False)
        return rows.select(sha256_prefix=pl.col("sha256").str.head(16), corpus=pl.lit(corpus), site=site, kind=kind)

    doc_kinds = {name: kind for kind, names in DOC_TYPES.items() for name in names.split()}
    grey_kinds = {name: kind for kind, names in GREY_TYPES.items() for name in names}
    doc_kind, type_name = pl.col("doc_type").replace_strict(doc_kinds, default="other"), pl.col("type")
    catalogued_kind = pl.when(type_name.is_not_null()).then(type_name.replace_strict(CATALOGUED_KINDS, default="paper"))
    parts = [
        *(read_file(f"pdfs/{corpus}-labels.csv", corpus, "site", doc_kind) for corpus in MODEL_LABELLED_CORPORA),
        read_file("grey/labels.csv", "grey", "repository", type_name.replace_strict(grey_kinds)),
        read_file("catalogued/records.csv", "other", "repository", catalogued_kind),
        pl.read_csv(Path(__file__).with_name("model_labelled_kinds.csv")).with_columns(corpus=pl.lit("other")),
    ]
    return (
        pl.concat(parts, how="diagonal").drop_nulls("kind").unique("sha256_prefix", keep="first", maintain_order=True)
    )


def read_kinds(data: Path, workspace: Workspace) -> pl.DataFrame:
    """Load every corpus, and return the labelled PDFs with their `corpus`, `site`, `kind` and `text_features`."""
    for corpus, path in CORPUS_PATHS.items():
        load_documents(workspace, LoadDocumentsOptions(paths=(str(data / "data" / path),), corpus=corpus))
    labels = workspace.query("select distinct sha256, left(sha256, 16) as sha256_prefix from documents")
    labels = labels.join(read_kind_labels(data), on="sha256_prefix")
    with workspace.open_reader() as reader:
        documents = read_documents(reader, labels["sha256"]).join(labels, on="sha256", maintain_order="left")
    return documents.with_columns(text_features=pl.Series(UNFITTED.compute_text_features(documents)))


def compute_row_weights(documents: pl.DataFrame, *, kind_exponent: float) -> np.ndarray:
    """Return weights with a mean of 1, which are divided by each kind's total weight to the `kind_exponent`.

    A site's PDFs of one kind share a template, so their total weight is the square root of their count.
    """
    weights = documents.select("kind", weight=pl.len().over("site", "kind") ** -0.5)
    balanced = weights.select(pl.col("weight") / pl.col("weight").sum().over("kind") ** kind_exponent).to_series()
    return (balanced / balanced.mean()).to_numpy()


def fit_softmax(
    inputs: np.ndarray, free_count: int, kind_indices: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and intercepts of a multinomial logistic regression.

    Each of the first `free_count` columns of `inputs` has a weight for every kind. The rest are measures of evidence,
    with a column for each kind. A measure has one shared weight, and a column affects only its own kind.
    """
    identity, means = np.eye(len(KINDS)), inputs.mean(axis=0)
    centred, targets, measure_count = inputs - means, identity[kind_indices], (len(means) - free_count) // len(KINDS)
    sizes = [free_count * len(KINDS), measure_count, len(KINDS)]
    penalties = np.repeat([WEIGHT_PENALTY, SHARED_WEIGHT_PENALTY, INTERCEPT_PENALTY], sizes)

    def unpack_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, shared, intercepts = np.split(parameters, np.cumsum(sizes[:-1]))
        return np.vstack([free.reshape(free_count, -1), np.kron(shared[:, None], identity)]), intercepts

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercepts = unpack_parameters(parameters)
        log_probabilities = log_softmax(centred @ weights + intercepts, axis=1)
        errors = (np.exp(log_probabilities) - targets) * row_weights[:, None]
        free, shared = np.split(centred.T @ errors, [free_count])
        shared = np.trace(shared.reshape(measure_count, len(KINDS), len(KINDS)), axis1=1, axis2=2)
        loss = penalties @ parameters**2 / 2 - row_weights @ (log_probabilities * targets).sum(axis=1)
        return loss, np.r_[free.ravel(), shared, errors.sum(axis=0)] + penalties * parameters

    weights, intercepts = unpack_parameters(minimize(compute_loss, np.zeros(sum(sizes)), jac=True, method="L-BFGS-B").x)
    return weights, intercepts - means @ weights


def fit_kinds(documents: pl.DataFrame) -> KindModel:
    """Fit with equal weight for each kind. A kind that `documents` lack is still recognized by its wording."""
    unfitted = replace(UNFITTED, quantiles=compute_quantiles(build_trait_matrix(documents, list(TRAITS))))
    inputs = unfitted.build_inputs(documents, documents["text_features"].to_numpy())
    kind_indices = documents["kind"].cast(pl.Enum(list(KINDS))).to_physical().to_numpy()
    row_weights = compute_row_weights(documents, kind_exponent=1)
    weights, intercepts = fit_softmax(inputs, len(TRAITS) + 2 * len(CUES), kind_indices, row_weights)
    targets = documents["kind"].is_in(PUBLICATION_KINDS).cast(pl.Float64).to_numpy()
    trees = Trees.fit(inputs, targets, weights=compute_row_weights(documents, kind_exponent=0.5), **TREE_PARAMETERS)
    return replace(unfitted, weights=weights, intercepts=intercepts, publication_trees=trees)


def fit_without_corpus(documents: pl.DataFrame, corpus: str) -> KindModel:
    """Fit without any PDF from a site of `corpus`."""
    return fit_kinds(documents.join(documents.filter(corpus=corpus), on="site", how="anti", maintain_order="left"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workspace", type=Path, default=Path("build/classifiers"))
    options = parser.parse_args()
    documents = read_kinds(options.data, Workspace.open(options.workspace))
    print(f"{len(documents):,} PDFs of {documents['site'].n_unique()} sites")
    for corpus in SCORED_CORPORA:
        model, rows = fit_without_corpus(documents, corpus), documents.filter(corpus=corpus)
        accuracy = (pl.Series(get_top_kinds(model.predict_probabilities(rows))) == rows["kind"]).mean()
        majority_kind = documents.remove(corpus=corpus)["kind"].mode()[0]
        baseline = (rows["kind"] == majority_kind).mean()
        print(f"{corpus} left out: {accuracy:.0%} right, against {baseline:.0%} for the others' commonest kind")
    state = fit_kinds(documents).to_state()
    state["quantiles"] = state["quantiles"].tolist()  # Rounding them would break their ties with the traits.
    text = json.dumps(state, default=lambda array: array.round(4).tolist(), ensure_ascii=False)
    BUNDLED_MODEL_PATH.write_text(text + "\n")


if __name__ == "__main__":
    main()
