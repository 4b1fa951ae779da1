"""Ranks PDFs by a written description, for a collection that has no labels yet."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from archivesift.arrays import Scores
from archivesift.crawls.pdf_resolution import add_titles_and_sources, format_for_terminal
from archivesift.documents.features.build import load_or_predict_kinds
from archivesift.documents.features.document_types import KINDS
from archivesift.documents.features.examples import stream_texts
from archivesift.documents.labels.collections import check_corpus
from archivesift.documents.options import SearchOptions
from archivesift.documents.search.policy import CollectingPolicy
from archivesift.documents.search.policy_scores import count_subjects, score_corpus
from archivesift.files.outputs import check_output, write_frames
from archivesift.messages import SetOption, join_messages
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.store.workspace import Workspace

PREVIEW_ROWS = 20
CHUNK_SIZE = 500


@dataclass(frozen=True)
class SearchResult:
    corpus: str
    policy: CollectingPolicy
    pdf_count: int
    preview: pl.DataFrame
    output: Path | None

    def build_report(self) -> Report:
        report = Report(f"Search of {self.corpus}")
        for verb, topics in ("includes", self.policy.included), ("excludes", self.policy.excluded):
            kinds, subjects = ", ".join(topics.kinds), ", ".join(topics.subjects)
            parts = list(compress([t"the kinds {kinds}", t"the subjects {subjects}"], [kinds, subjects]))
            reading = join_messages(parts, ", and ") if parts else "no kind or subject by name"
            report.add_text(t"As read, the description {verb} {reading}.")
        for kind, alternatives in self.policy.exceptions.items():
            report.add_text(t"It includes the kind {kind} only if a PDF mentions: {', or '.join(alternatives)}.")
        report.add_table(self.preview, f"The best {len(self.preview)} of the {self.pdf_count:,} PDFs that opened:")
        return report.add_text(
            t"The full ranking is in {self.output}." if self.output else t"To write them all, {SetOption('output')}."
        )


def search_corpus(workspace: Workspace, options: SearchOptions) -> SearchResult:
    """Rank `options.corpus` by `options.text`, and write the complete ranking to `options.output`."""
    policy, corpus, output = CollectingPolicy.parse(options.text), options.corpus, options.output
    check_corpus(workspace, corpus)
    if output:
        check_output(output, inputs=workspace.list_input_paths())
    sha256s = workspace.query("select sha256 from documents where corpus = $corpus", corpus=corpus)["sha256"]
    ranking = rank_by_policy(workspace, policy, load_or_predict_kinds(workspace, sha256s))
    with workspace.open_reader() as reader:
        if output:
            write_frames([add_titles_and_sources(reader, ranking, corpus=corpus)], output)
        preview = format_for_terminal(add_titles_and_sources(reader, ranking.head(PREVIEW_ROWS), corpus=corpus))
    return SearchResult(corpus, policy, len(ranking), preview, output)


def rank_by_policy(workspace: Workspace, policy: CollectingPolicy, kinds: pl.DataFrame) -> pl.DataFrame:
    """Rank `kinds`, the result of `load_or_predict_kinds`, by `policy`."""
    probabilities = kinds["chances"].list.to_array(len(KINDS)).to_numpy().reshape(-1, len(KINDS))
    counts = _read_subject_counts(workspace, kinds["sha256"], policy.list_subjects())
    ranking = kinds.select(
        "sha256", pl.Series("score", score_corpus(policy, counts, probabilities), pl.Float64), "kind"
    )
    return ranking.sort("score", "sha256", descending=[True, False])


def _read_subject_counts(workspace: Workspace, sha256s: pl.Series, subjects: list[str]) -> Scores:
    """Return `count_subjects` for the stored texts of the sorted `sha256s`."""
    counts = np.zeros((len(sha256s), len(subjects)))
    if not counts.size:
        return counts
    with workspace.open_reader() as reader, track_progress("Searching the texts", total=len(sha256s)) as task:
        for texts in stream_texts(reader, sha256s, chunk_size=CHUNK_SIZE):
            counts[sha256s.search_sorted(texts["sha256"]).to_numpy()] = count_subjects(texts["text"], subjects)
            task.advance(len(texts))
    return counts
