"""Scores a corpus with a collection's current classifier."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.documents.features.examples import stream_documents
from archivesift.documents.labels.collections import check_corpus, clear_deselection, get_loaded_corpora
from archivesift.documents.options import ClassifyOptions
from archivesift.errors import InputError
from archivesift.files.outputs import check_output, write_frames
from archivesift.messages import Operation, QueryView, RunOperation
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.locks import Lock
from archivesift.store.registry import Model, Registry
from archivesift.store.workspace import Workspace

ROWS_PER_BATCH = 1000
"""The number of PDFs per commit, which bounds the work that an interrupted run loses."""
PREVIEW_ROWS = 10
OUTPUT_COLUMNS = ("sha256", "source", "probability", "in_scope")

_FLAGGED_COUNT_SQL = """
select count(unfamiliar) from classifications semi join scored using (sha256) where collection = $collection
"""


@dataclass(frozen=True)
class ClassifiedCorpus:
    collection: str
    corpus: str
    version: int
    scored_count: int
    counts: dict[str, int]
    preview: pl.DataFrame
    output: Path | None
    out_of_distribution_count: int = 0

    @property
    def is_changed(self) -> bool:
        return bool(self.scored_count or self.output)

    def build_report(self) -> Report:
        report = Report(f"{self.corpus}, classified for {self.collection}")
        total = sum(self.counts.values())
        report.add_text(f"Version {self.version} scored {self.scored_count:,} of the {total:,} PDFs in this run.")
        report.add_table(pl.DataFrame({"verdict": list(self.counts), "PDFs": list(self.counts.values())}))
        if self.out_of_distribution_count:
            report.add_text(
                f"PDFs unlike every labelled one in language, kind, size or site: {self.out_of_distribution_count:,}. "
                "Their scores are less reliable, so review some of them."
            )
        if not self.preview.is_empty():
            report.add_pdf_table(self.preview, "The highest scores:", collection=self.collection)
        if self.output:
            report.add_text(t"The scores were written to {self.output}.")
        return report.add_text(
            t"For every score, {QueryView('classifications')}. "
            t"For a score's reasons, {RunOperation(Operation.EXPLAIN)}."
        )


def classify_corpus(workspace: Workspace, options: ClassifyOptions) -> ClassifiedCorpus:
    """Score the unscored PDFs of `options.corpus`, and write all of its scores to `options.output`."""
    collection, corpus, output = options.collection, options.corpus, options.output
    if output:
        check_output(output, inputs=workspace.list_input_paths())
    model = Registry(workspace).get(collection, kind="classifier")
    scored_count = classify_unscored(workspace, model, corpus)
    clear_deselection(workspace, collection, corpus)
    with workspace.open_reader() as reader:
        parameters = {"collection": collection, "version": model.version, "corpus": corpus}
        scores = reader.query(load_query("documents/corpus_scores"), **parameters)
        if output:
            write_frames([add_titles_and_sources(reader, scores, corpus=corpus).select(OUTPUT_COLUMNS)], output)
        top_rows = scores.filter("in_scope").head(PREVIEW_ROWS).select("sha256", "probability")
        preview = add_titles_and_sources(reader, top_rows, corpus=corpus).drop("source")
        flagged_count = reader.query(_FLAGGED_COUNT_SQL, collection=collection, scored=scores.select("sha256")).item()
    counts = _count_verdicts(scores)
    return ClassifiedCorpus(collection, corpus, model.version, scored_count, counts, preview, output, flagged_count)


def classify_unscored(workspace: Workspace, model: Model, corpus: str) -> int:
    """Score the PDFs of `corpus` that `model` has not scored, and return their count."""
    scope = {"model": model.name, "version": str(model.version), "corpus": corpus}
    with workspace.lock(Lock.CLASSIFICATION, model.name), workspace.open_reader() as reader:
        check_corpus(workspace, corpus)
        parameters = {"collection": model.name, "version": model.version, "corpus": corpus}
        unscored = reader.query(load_query("documents/unscored"), **parameters)["sha256"]
        if unscored.is_empty():
            if not workspace.list_tag_values("corpus", scope):
                with workspace.open_batch(scope, key="run"):
                    pass  # Record the corpus, so that later versions are run on it.
                _abort_if_corpus_removed(workspace, scope)
            return 0
        from archivesift.documents.prediction.published import (
            PublishedClassifier,  # Slow import.
        )

        published = PublishedClassifier.from_model(model)
        with track_progress("Classifying", total=len(unscored)) as task:
            for documents in stream_documents(reader, unscored, chunk_size=ROWS_PER_BATCH):
                prepared = published.prepare_features(documents, cache_directory=workspace.cache)
                with workspace.open_batch(scope) as batch:
                    batch.write("classifications", published.classify(prepared))
                    batch.write("unfamiliar_pdfs", published.flag_out_of_distribution(prepared))
                _abort_if_corpus_removed(workspace, scope)
                task.advance(len(documents))
    return len(unscored)


def _abort_if_corpus_removed(workspace: Workspace, scope: dict[str, str]) -> None:
    """Delete the scores in `scope` and raise `InputError` if its corpus was removed concurrently."""
    if scope["corpus"] not in get_loaded_corpora(workspace):
        workspace.remove(scope)
        raise InputError(
            t"The corpus {scope['corpus']!r} was removed while it was being classified. No score was kept."
        )


def _count_verdicts(scores: pl.DataFrame) -> dict[str, int]:
    scope_label = pl.when("in_scope").then(pl.lit("in scope")).otherwise(pl.lit("out of scope"))
    flagged = pl.format("{}, though its text is {}", scope_label, "text_problem")
    verdict = pl.when(pl.col("probability").is_null()).then(pl.format("no score: {}", "status"))
    verdicts = scores.select(verdict=verdict.otherwise(pl.coalesce(flagged, scope_label)))["verdict"]
    counts = dict(verdicts.value_counts().sort(pl.col("verdict").str.starts_with("no"), "verdict").iter_rows())
    return counts if "in scope" in counts else {"in scope": 0} | counts
