"""Explains the classification of one PDF, and lists suspected label errors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from archivesift.crawls.pdf_resolution import add_titles_and_sources, format_for_terminal
from archivesift.documents.features.examples import read_documents
from archivesift.documents.options import DoubtsOptions, ExplainOptions
from archivesift.documents.prediction.out_of_distribution import FLAG_DESCRIPTIONS
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.errors import InputError
from archivesift.files.outputs import check_output, write_frames
from archivesift.files.paths import is_file
from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

_TERM_PREFIXES = {"word": "the words", "url": "in its URL", "metadata": "in its metadata", "link": "in links to it"}
_LABELS_SQL = "select sha256, in_scope from labels semi join requested using (sha256) where collection = $collection"

PREVIEW_ROWS = 30

_SUSPECT_LABELS_SQL = """
select sha256, in_scope as label, probability from doubtful_labels
where collection = $collection order by doubt desc, sha256
"""


@dataclass(frozen=True)
class Explanation:
    method: str
    cutoff: float
    verdict: dict[str, Any]
    """A row of the `classifications` table, with the PDF's `title` and `source`."""
    label: bool | None
    out_of_distribution_flag: str | None
    similar: pl.DataFrame

    def build_report(self) -> Report:
        verdict = self.verdict
        report = Report(verdict["title"]).add_text(f"{verdict['source']}").add_text(f"SHA-256 {verdict['sha256']}")
        report.add_text(
            f"{_format_scope(verdict['in_scope']).capitalize()} for {verdict['collection']}, by version "
            f"{verdict['version']}. Its probability is {verdict['probability']:.3f}, "
            f"and the cut-off is {self.cutoff:.3f}.",
            is_lead=True,
        )
        if self.label is not None:
            report.add_text(f"It is labelled {_format_scope(self.label)}, and a label overrides the model.")
        if problem := verdict["text_problem"]:
            report.add_text(f"Its text is {problem}, so the score is based on its other features.")
        if self.out_of_distribution_flag:
            report.add_text(f"{FLAG_DESCRIPTIONS[self.out_of_distribution_flag]} Do not rely on its score.")
        self._add_reasons(report)
        return report.add_table(self.similar, "The most similar labelled PDFs:") if len(self.similar) else report

    def _add_reasons(self, report: Report) -> None:
        if chosen := self.verdict.get("chosen"):
            report.add_text(f"These did best on similar documents, and so decided: {', '.join(chosen)}.")
        if not self.verdict["reason_list"]:
            remedy = RunOperation(Operation.TRAIN_CLASSIFIER, options={"method": "best"})
            report.add_text(t"The method {self.method} names no words or traits. For one that does, {remedy}.")
            return
        reasons = pl.DataFrame(self.verdict["reason_list"]).sort(pl.col("weight").abs(), descending=True)
        for caption, condition in ("For:", pl.col("weight") > 0), ("Against:", pl.col("weight") < 0):
            if len(rows := _group_term_reasons(reasons.filter(condition))):
                report.add_table(rows, caption)


def explain_document(workspace: Workspace, options: ExplainOptions) -> Explanation:
    """Explain the current model's decision on the loaded PDF that `options.pdf` names."""
    collection = options.collection
    published = PublishedClassifier.from_model(Registry(workspace).get(collection, kind="classifier"))
    with workspace.open_reader() as reader:
        documents = published.prepare_features(_read_document_by_name(reader, options.pdf))
        verdict = add_titles_and_sources(reader, published.classify(documents)).row(0, named=True)
        labels = reader.query(_LABELS_SQL, requested=documents.select("sha256"), collection=collection)
        similar = _read_similar_documents(reader, verdict, collection)
    label = next(iter(labels["in_scope"]), None)
    flag = next(iter(published.flag_out_of_distribution(documents)["unfamiliar"]), None)
    return Explanation(published.method, published.model.rule.cutoff, verdict, label, flag, similar)


def _read_document_by_name(reader: Reader, name: str) -> pl.DataFrame:
    resolved_name = str(Path(name).resolve()) if is_file(name) else name
    sha256s = reader.query(load_query("documents/named_pdfs"), name=resolved_name)["sha256"]
    if sha256s.is_empty():
        raise InputError(t"No loaded PDF is named {name!r}. Give its hash (8 digits or more), URL or file name.")
    if len(sha256s) > 1:
        raise InputError(t"{name!r} names {len(sha256s):,} PDFs. Give the hash of one, such as {sha256s[0][:12]}.")
    documents = read_documents(reader, sha256s)
    if documents.is_empty():
        sql = "select status, problem from documents where sha256 = $sha256"
        status, problem = reader.query(sql, sha256=sha256s[0]).row(0)
        raise InputError(t"{name!r} has no score, since its status is {status}. {problem} Load a copy that opens.")
    return documents


def _read_similar_documents(reader: Reader, verdict: dict[str, Any], collection: str) -> pl.DataFrame:
    if verdict["similar_list"]:
        similar = pl.DataFrame(verdict["similar_list"])
    else:
        neighbours = build_hash_frame(verdict.get("neighbours") or [])
        labels = reader.query(_LABELS_SQL, requested=neighbours, collection=collection)
        similar = neighbours.join(labels, on="sha256", maintain_order="left")
    return format_for_terminal(add_titles_and_sources(reader, similar.rename({"in_scope": "label"})))


def _group_term_reasons(reasons: pl.DataFrame) -> pl.DataFrame:
    """Merge `reasons` into one row per kind of term, since a single word's weight is small."""
    is_term = pl.col("kind").is_in(list(_TERM_PREFIXES))
    terms = reasons.filter(is_term).group_by("kind", maintain_order=True)
    lines = terms.agg(pl.format("“{}”", "reason").alias("reason").str.join(", "), pl.col("weight").sum())
    lines = lines.with_columns(reason=pl.format("{} {}", pl.col("kind").replace(_TERM_PREFIXES), "reason"))
    combined = pl.concat([reasons.filter(~is_term), lines]).drop("kind")
    return combined.sort(pl.col("weight").abs(), descending=True)


def _format_scope(is_in_scope: bool) -> str:
    return "in scope" if is_in_scope else "out of scope"


@dataclass(frozen=True)
class SuspectLabels:
    collection: str
    rows: pl.DataFrame

    def build_report(self) -> Report:
        report = Report(f"Doubtful labels of {self.collection}")
        if self.rows.is_empty():
            return report.add_text("The model doubts none of the labels that it trained on.")
        preview = format_for_terminal(self.rows.head(PREVIEW_ROWS))
        report.add_text("Each PDF was scored by a model that had not seen its label.")
        return report.add_table(preview, f"{len(preview)} of {len(self.rows):,}, the most doubted first:")


def list_suspect_labels(workspace: Workspace, options: DoubtsOptions) -> SuspectLabels:
    """List the labels that cross-validation contradicts. `options.output` can be reloaded as a label sheet."""
    collection, output = options.collection, options.output
    if output:
        check_output(output, inputs=workspace.list_input_paths())
    Registry(workspace).get(collection, kind="classifier")
    with workspace.open_reader() as reader:
        rows = add_titles_and_sources(reader, reader.query(_SUSPECT_LABELS_SQL, collection=collection))
    if output:
        write_frames([rows.drop("title")], output)
    return SuspectLabels(collection, rows)
