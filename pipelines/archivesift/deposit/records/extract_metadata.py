"""The stage that extracts and stores the records of PDFs.

A record is extracted again only when its PDF gains OCR or links, or when its site doubles in size or gains pages.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import polars as pl

from archivesift.crawls.extraction.language import detect_language
from archivesift.crawls.extraction.result import DEFAULT_LIMITS
from archivesift.crawls.source_files import read_pdfs
from archivesift.crawls.sources.files import SourceError
from archivesift.crawls.subprocess_worker import CrashError
from archivesift.crawls.workers import Workers, get_thread_worker, start_local_workers
from archivesift.deposit.records import sites
from archivesift.deposit.records.catalogue import list_accepted, read_records
from archivesift.deposit.records.extraction_input import (
    EXTRACTED_FIELDS,
    GROUP_ORIGIN,
    MIN_CONFIDENCE,
    MIN_ISSUER_CONFIDENCE,
    ExtractionInput,
    FieldCandidate,
)
from archivesift.deposit.records.issuers import Issuer
from archivesift.deposit.records.lines import LAYOUT_PAGE_COUNT, PrintedLine, read_lines, split_plain_lines
from archivesift.deposit.records.record import extract_record
from archivesift.deposit.records.values import to_single_line
from archivesift.documents.labels.collections import check_collection
from archivesift.documents.labels.hold_rules import update_holds
from archivesift.documents.labels.journal import flush_decisions
from archivesift.files.atomic_io import hash_text
from archivesift.messages import Message, Operation, RunOperation
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.engine import get_input_schema
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

READER_VERSION = 2
"""Increment it when extraction changes, to invalidate the stored records."""
SCOPE = {"built_from": "corpus", "rows": "records"}
PDFS_PER_BATCH = 500
TIMEOUT_SECONDS = 30
MAX_WORKERS = 4
"""Workers read layouts, and the parent extracts fields from them. More workers would wait for the parent."""
MIN_PDFS_PER_WORKER = 20
"""Starting a worker takes as long as reading a few PDFs."""
QUEUED_PDFS_PER_WORKER = 3
"""Each queued PDF is in memory."""
MAX_REPORTED_RECORDS = 5

_WITHOUT_LAYOUT = " without layout"
_INPUTS = ("status", "is_ocr", "title", "author", "created", "language", "link_texts", "tags", "has_site_pages")


@dataclass(frozen=True)
class MetadataExtractionResult:
    collection: str
    extracted_count: int
    records: pl.DataFrame
    """The records of all accepted PDFs of the collection."""

    @property
    def is_changed(self) -> bool:
        return self.extracted_count > 0

    def build_report(self) -> Report:
        report = Report(f"Records of {self.collection}")
        if self.records.is_empty():
            return report.add_text("No PDF is in scope yet, so there is nothing to describe.")
        record_count = self.records.height
        report.add_text(t"PDFs in scope: {record_count:,}. Read just now: {self.extracted_count:,}.")
        filled = self.records.select(pl.col(EXTRACTED_FIELDS).count()).unpivot(
            variable_name="field", value_name="filled"
        )
        lowest_confidence = self.records.sort("confidence", "sha256").head(MAX_REPORTED_RECORDS)
        displayed = lowest_confidence.select(pl.col("sha256").str.head(12), pl.col("title").str.head(60), "confidence")
        return report.add_table(filled).add_table(displayed, "The least certain records", digits=2)


def describe_collection(workspace: Workspace, collection: str) -> MetadataExtractionResult:
    """Extract the missing records of the PDFs that people or the model accepted for `collection`."""
    flush_decisions(workspace)
    check_collection(workspace, collection)
    accepted = list_accepted(workspace, collection)
    extracted_count = describe_pdfs(workspace, accepted)
    update_holds(workspace)
    with workspace.open_reader() as reader:
        return MetadataExtractionResult(collection, extracted_count, read_records(reader, accepted, collection))


def describe_pdfs(workspace: Workspace, sha256s: Iterable[str], *, workers: Workers | None = None) -> int:
    """Extract the missing or stale records of `sha256s`, and return their count.

    A PDF with a missing source is extracted from its stored text, and again when the source is available.
    `workers` defaults to a pool that lasts for this call.
    """
    with workspace.open_reader() as reader:
        pending, pdf_sites = find_stale_pdfs(reader, build_hash_frame(set(sha256s)))
    if pending.is_empty():
        return 0
    extracted_count = 0
    with (
        nullcontext(workers) if workers else start_layout_workers(pending.height) as pool,
        track_progress("Reading records", total=pending.height) as task,
    ):
        for chunk in pending.iter_slices(PDFS_PER_BATCH):
            rows = []
            for pdf, document in iter_extraction_inputs(workspace, chunk, pdf_sites, pool):
                if pdf["inputs_key"] != pdf["last_key"]:
                    rows.append(_build_reading_row(pdf, document))
                task.advance()
            workspace.append_rows(SCOPE, "record_readings", pl.DataFrame(rows, get_input_schema("record_readings")))
            extracted_count += len(rows)
    return extracted_count


def start_layout_workers(pdf_count: int) -> AbstractContextManager[Workers]:
    """Return a pool of suitable size for reading the layouts of `pdf_count` PDFs."""
    return start_local_workers(min(os.process_cpu_count() or 1, MAX_WORKERS, 1 + pdf_count // MIN_PDFS_PER_WORKER))


def find_stale_pdfs(reader: Reader, requested: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the inputs of the `requested` PDFs that need extraction, and the rows of `pdf_sites.sql`."""
    inputs, pdf_sites = read_pdf_inputs(reader, requested)
    return inputs.filter(pl.col("inputs_key").ne_missing(pl.col("last_key"))), pdf_sites


def read_pdf_inputs(reader: Reader, requested: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows of `record_inputs.sql` for `requested`, each with its `inputs_key`, and of `pdf_sites.sql`."""
    pdf_sites = reader.query(load_query("documents/pdf_sites"), requested=requested)
    inputs = reader.query(load_query("documents/record_inputs"), requested=requested, pdf_sites=pdf_sites)
    keys = pl.Series(map(_compute_inputs_key, inputs.iter_rows(named=True)), dtype=pl.String)
    return inputs.with_columns(inputs_key=keys), pdf_sites


def _compute_inputs_key(pdf: dict[str, Any]) -> str:
    doublings = (min(pdf["site_size"] or 1, sites.SAMPLE_SIZE) // sites.MIN_WORKS).bit_length()
    inputs = (READER_VERSION, doublings, *(pdf[name] for name in _INPUTS))
    return hash_text(repr(inputs))[:16]


def iter_extraction_inputs(
    workspace: Workspace, pdfs: pl.DataFrame, pdf_sites: pl.DataFrame | None, workers: Workers
) -> Iterator[tuple[dict[str, Any], ExtractionInput]]:
    """Yield each row of `pdfs`, with its `group_key` and `issuer`, and its input. The order is arbitrary.

    If `pdf_sites` is None, the inputs lack what their sites' PDFs share, which is faster.
    """
    requested = pdfs.select("sha256", "site", "status", "is_ocr", "loaded_at")
    with workspace.open_reader() as reader:
        pages = reader.query(load_query("documents/record_pages"), requested=requested)
        profiles = {} if pdf_sites is None else _read_site_profiles(reader, requested, pdf_sites)
    by_hash = {pdf["sha256"]: pdf for pdf in pdfs.join(pages, on="sha256", how="left").iter_rows(named=True)}
    for pdf, lines in _iter_layouts(workspace, by_hash, workers):
        profile = profiles.get(pdf["site"]) or sites.SiteProfile(pdf["site"])
        group_key, issuer = profile.find_group(pdf["directory"])
        yield pdf | {"group_key": group_key, "issuer": issuer}, _build_extraction_input(pdf, lines, profile, issuer)


def _read_site_profiles(
    reader: Reader, requested: pl.DataFrame, pdf_sites: pl.DataFrame
) -> dict[str, sites.SiteProfile]:
    samples = reader.query(
        load_query("documents/site_samples"), requested=requested, pdf_sites=pdf_sites, count=sites.SAMPLE_SIZE
    )
    web_pages = reader.query(load_query("documents/site_pages"), requested=requested, count=sites.SAMPLE_SIZE)
    pages_by_site = {site: rows.to_dicts() for (site,), rows in web_pages.group_by("site")}
    samples_by_site = {
        site: list(map(sites.SampledPdf._make, rows.drop("site").iter_rows()))
        for (site,), rows in samples.group_by("site")
    }
    return {
        site: sites.SiteProfile.from_sample(site, samples_by_site.get(site, ()), pages_by_site.get(site, ()))
        for site in requested["site"].drop_nulls().unique()
    }


def _iter_layouts(
    workspace: Workspace, pdfs: dict[str, dict[str, Any]], workers: Workers
) -> Iterator[tuple[dict[str, Any], list[PrintedLine]]]:
    """Yield each of `pdfs` with the lines of its first pages, or none for a scan or an unreadable source."""
    unread = {sha256 for sha256, pdf in pdfs.items() if pdf["status"] == "ok" and not pdf["is_ocr"]}
    yield from ((pdf, []) for sha256, pdf in pdfs.items() if sha256 not in unread)
    pool = replace(workers, jobs_per_slot=QUEUED_PDFS_PER_WORKER)
    for (sha256, _), lines in pool.run(_read_lines_in_subprocess, _iter_readable_pdfs(workspace, list(unread))):
        unread.remove(sha256)
        yield pdfs[sha256], lines
    if unread:
        remedy = RunOperation(Operation.RELOCATE, ("OLD", "NEW"))
        log.warning(
            Message(
                t"PDFs whose source cannot be read: {len(unread):,}. Their records come from the stored text "
                t"alone. If the source has moved, {remedy}."
            )
        )
    for sha256 in unread:
        yield pdfs[sha256] | {"inputs_key": pdfs[sha256]["inputs_key"] + _WITHOUT_LAYOUT}, []


def _iter_readable_pdfs(workspace: Workspace, sha256s: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    with suppress(SourceError):
        yield from read_pdfs(workspace, sha256s)


def _read_lines_in_subprocess(pdf: tuple[str, bytes]) -> list[PrintedLine]:
    _, data = pdf
    try:
        return get_thread_worker().call(
            read_lines, data, timeout_seconds=TIMEOUT_SECONDS, max_memory_bytes=DEFAULT_LIMITS.max_memory_bytes
        )
    except TimeoutError, MemoryError, CrashError:
        return []


def _build_extraction_input(
    pdf: dict[str, Any], lines: list[PrintedLine], profile: sites.SiteProfile, issuer: Issuer | None
) -> ExtractionInput:
    pages = dict(enumerate(pdf["first_pages"] or [], 1))
    if pages:
        pages[pdf["page_count"]] = pdf["last_page"]
    stored = [
        line
        for page, text in pages.items()
        if page > LAYOUT_PAGE_COUNT or not lines
        for line in split_plain_lines(text, page)
    ]
    tags = defaultdict(list)
    for tag in pdf["tags"] or []:
        tags[tag["name"]].append(tag["value"])
    is_confident = issuer and issuer.confidence >= MIN_ISSUER_CONFIDENCE
    return ExtractionInput(
        lines=lines or [line for line in stored if line.page <= LAYOUT_PAGE_COUNT],
        later_lines=[line for line in stored if line.page > LAYOUT_PAGE_COUNT],
        metadata_title=pdf["title"],
        metadata_author=pdf["author"],
        created=pdf["created"],
        is_scan=(pdf["is_ocr"] or pdf["status"] == "no_text") and not pdf["is_garbled"],
        language=pdf["language"] or detect_language("\n".join(pages.values())),  # The stored language may be null.
        file_name=unquote(pdf["file_name"] or ""),
        link_texts=pdf["link_texts"] or (),
        link_heading=pdf["link_heading"],
        tags=dict(tags),
        repeated_lines=profile.repeated_lines,
        serial_names=profile.serial_names,
        issuer=FieldCandidate(issuer.name, GROUP_ORIGIN, issuer.confidence) if issuer and is_confident else None,
        site_organizations=profile.organizations,
    )


def _build_reading_row(pdf: dict[str, Any], document: ExtractionInput) -> dict[str, Any]:
    issuer = pdf["issuer"]
    return {
        "sha256": pdf["sha256"],
        "inputs_key": pdf["inputs_key"],
        "readings": _extract_field_rows(document),
        "directory": pdf["directory"],
        "group_key": pdf["group_key"],
        "issuer": issuer and to_single_line(issuer.name),
        "issuer_confidence": issuer and issuer.confidence,
        "issuer_evidence": issuer and issuer.evidence,
        "template": sites.compute_template_key(pdf["site"], document),
    }


def _extract_field_rows(document: ExtractionInput) -> list[dict[str, Any]]:
    return [
        {
            "field": field,
            "value": to_single_line(candidate.value),
            "origin": candidate.origin,
            "confidence": round(min(candidate.confidence, 0.99), 2),  # Only a person's value is certain.
            "is_sure": candidate.confidence >= MIN_CONFIDENCE,
        }
        for field, candidate in extract_record(document).items()
    ]
