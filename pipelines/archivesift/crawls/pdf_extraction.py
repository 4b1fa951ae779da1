"""The second step of loading: extract each distinct PDF that has a capture and no row in `documents`."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from archivesift.batching import batch_items
from archivesift.crawls.extraction.language import detect_language
from archivesift.crawls.extraction.result import MIB, PdfLimits
from archivesift.crawls.source_files import iter_locations
from archivesift.crawls.sources.files import SourceError
from archivesift.crawls.workers import CommitTimer, Row, Workers, extract_pdfs, start_local_workers
from archivesift.progress import track_progress
from archivesift.store.definitions import load_query
from archivesift.store.engine import get_input_schema
from archivesift.store.locks import Lock
from archivesift.store.reader import build_hash_frame
from archivesift.store.workspace import Workspace

ROW_BYTES = 5000
"""The approximate memory of a PDF's row, excluding its text."""

FULL_OCR_LIMITS = PdfLimits(max_ocr_pages=500, timeout_seconds=7200)

ExtractionMode = Literal["new", "retry", "ocr", "full_ocr"]

_REQUIRED_COLUMN_BY_TABLE = {
    "documents": "status",
    "texts": "text",
    "layouts": "text",
    "structural_features": "text",
    "signatures": "signature",
    "languages": "text",
}
"""A row is written to a table only if this column is not null."""


@dataclass
class ExtractionCounts:
    statuses: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    """The number of PDFs for each fetch error. The next run retries them."""


def extract_pending_pdfs(
    workspace: Workspace,
    corpus: str,
    mode: ExtractionMode,
    workers: Workers,
    limits: PdfLimits,
    ocr_language: str | None = None,
    *,
    sha256s: Collection[str] | None = None,
) -> ExtractionCounts:
    """Extract the PDFs of `corpus` that `mode` selects, limited to `sha256s` if set, and commit in batches."""
    query = load_query("documents/pending_pdfs")
    pending = workspace.query(query, corpus=corpus, mode=mode, max_ocr_pages=limits.max_ocr_pages)
    if sha256s is not None:
        pending = pending.filter(pl.col("sha256").is_in(list(sha256s)))
    counts, rows, timer = ExtractionCounts(), list[Row](), CommitTimer()
    if pending.is_empty():
        return counts
    locations = iter_locations(pending, workspace)
    jobs = batch_items(locations, lambda pdf: pdf.size_bytes, max_count=1 if ocr_language else 12, max_size=4 * MIB)
    with track_progress("Reading scans" if ocr_language else "Reading PDFs", total=pending.height) as task:
        for job, results in workers.run(extract_pdfs, jobs, limits, ocr_language):
            extracted = [result for result in results if not isinstance(result, SourceError)]
            counts.statuses.update(row["status"] for row in extracted)
            counts.failures.update(str(result) for result in results if isinstance(result, SourceError))
            rows += extracted
            if timer.is_due(sum(ROW_BYTES + len(row.get("text", "")) for row in extracted)):
                _commit_rows(workspace, corpus, rows)
                rows = []
            task.advance(len(job), detail=f"{counts.statuses.total():,} of {pending.height:,} PDFs")
    _commit_rows(workspace, corpus, rows)
    return counts


def run_full_ocr(workspace: Workspace, sha256s: Collection[str], ocr_language: str = "eng") -> None:
    """Run OCR on every page of the scans in `sha256s` that are not fully read.

    `documents.is_fully_read` then shows where it succeeded. The caller checks that Tesseract is installed.
    """
    query = """
        select distinct corpus from documents semi join pdfs using (sha256)
        where status in ('ok', 'no_text') and not is_fully_read order by corpus
    """
    pdfs = build_hash_frame(sha256s)
    with start_local_workers() as workers:
        for corpus in workspace.query(query, pdfs=pdfs)["corpus"]:
            with workspace.lock(Lock.CORPUS, corpus):
                extract_pending_pdfs(
                    workspace, corpus, "full_ocr", workers, FULL_OCR_LIMITS, ocr_language, sha256s=sha256s
                )


def backfill_languages(workspace: Workspace, corpus: str) -> None:
    """Detect the missing languages of `corpus` from the stored texts."""
    with workspace.open_reader() as reader, workspace.open_batch({"corpus": corpus}) as batch:
        for texts in reader.stream_query(load_query("documents/without_language"), corpus=corpus):
            languages = pl.Series(map(detect_language, texts["text"]), dtype=pl.String)
            batch.write("languages", texts.select("corpus", "sha256", language=languages))


def _commit_rows(workspace: Workspace, corpus: str, rows: list[Row]) -> None:
    with workspace.open_batch({"corpus": corpus}) as batch:
        for table, required in _REQUIRED_COLUMN_BY_TABLE.items():
            schema = get_input_schema(table)
            selected = [row for row in rows if row.get(required) is not None]
            columns = {name: [corpus if name == "corpus" else row[name] for row in selected] for name in schema}
            batch.write(table, pl.DataFrame(columns, schema, strict=False))
