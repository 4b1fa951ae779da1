"""Looks up the links of a file, a directory or a collection. PDFs are read in a subprocess, within limits."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from archivesift.crawls.extraction.result import DEFAULT_LIMITS
from archivesift.crawls.subprocess_worker import CrashError, SubprocessWorker
from archivesift.errors import InputError
from archivesift.files.paths import is_directory
from archivesift.links.options import FileLookupOptions
from archivesift.links.reading.documents import Document, build_table, get_format, iter_documents
from archivesift.links.reading.pdf import read_pdf_pages
from archivesift.links.reading.sheets import read_sheets
from archivesift.links.rows import InputTable
from archivesift.links.run import look_up_file
from archivesift.links.summary import BatchLookupResult
from archivesift.messages import OptionName, Renderer
from archivesift.progress import track_progress
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace


def look_up_links(workspace: Workspace, options: FileLookupOptions) -> BatchLookupResult:
    """Look up the links of `options.file` or `options.collection`, and write the results to `options.output`."""
    return look_up_file(workspace, options, partial(read_links, workspace, options))


def read_links(workspace: Workspace, options: FileLookupOptions) -> InputTable:
    file = options.file
    if file and not (is_directory(file) or get_format(file)):
        return read_sheets(file, options.datetime_column, options.date_order)
    if options.datetime_column:
        raise InputError(t"{OptionName('datetime_column')} applies only to a sheet. Documents have their own dates.")
    with SubprocessWorker() as worker:
        if file:
            return build_table(iter_documents(file, partial(_extract_pdf, worker)), str(file), options.date_order)
        documents = _iter_collection(workspace, options.collection or "", worker)
        return build_table(documents, f"The collection {options.collection!r}", options.date_order)


def _extract_pdf(worker: SubprocessWorker, data: bytes) -> tuple[list[tuple[str, list[str]]], str | None]:
    from archivesift.crawls.extraction.annotations import extract_linked_pages  # Deferred: it imports pdfium.

    limits = DEFAULT_LIMITS
    try:
        pages, created, problem = worker.call(
            extract_linked_pages,
            data,
            limits,
            timeout_seconds=limits.timeout_seconds,
            max_memory_bytes=limits.max_memory_bytes,
        )
    except (CrashError, MemoryError, TimeoutError) as error:
        raise InputError(t"The PDF parser crashed or exceeded its time or memory limit ({error}).") from error
    if problem:
        raise InputError(t"{problem}")
    return pages, created


def _iter_collection(workspace: Workspace, collection: str, worker: SubprocessWorker) -> Iterator[Document]:
    """Yield each accepted PDF of `collection`, dated by its record or else by its metadata."""
    from archivesift.crawls.pdf_resolution import add_titles_and_sources
    from archivesift.crawls.source_files import read_pdfs
    from archivesift.crawls.sources.files import SourceError
    from archivesift.deposit.records.catalogue import list_accepted
    from archivesift.documents.labels.collections import check_collection

    check_collection(workspace, collection)
    with workspace.open_reader() as reader:
        accepted = pl.DataFrame({"sha256": list_accepted(reader, collection)}, {"sha256": pl.String})
        pdfs = reader.query(load_query("documents/citing_pdfs"), pdfs=accepted, collection=collection)
        pdfs = add_titles_and_sources(reader, pdfs)
    if pdfs.is_empty():
        raise InputError(t"The collection {collection!r} has no accepted PDF.")
    cells = {row["sha256"]: row for row in pdfs.select("sha256", "title", file="source").iter_rows(named=True)}
    dates = dict(pdfs.filter(~pdfs["has_personal_data"]).select("sha256", "date").iter_rows())
    for sha256 in pdfs.filter("has_personal_data")["sha256"]:
        yield Document(cells[sha256], problem="It is on hold for personal data, so no archive is sent its links.")
    try:
        with track_progress("Reading PDFs", total=len(dates)) as progress:
            for sha256, data in read_pdfs(workspace, list(dates)):
                yield _read_pdf(worker, data, Document(cells[sha256], date=dates.pop(sha256)))
                progress.advance()
    except SourceError as error:
        yield from (Document(cells[sha256], problem=Renderer().render(error.message)) for sha256 in dates)


def _read_pdf(worker: SubprocessWorker, data: bytes, document: Document) -> Document:
    try:
        pages, created = _extract_pdf(worker, data)
    except InputError as error:
        return document._replace(problem=Renderer().render(error.message))
    return document._replace(citations=list(read_pdf_pages(pages)), date=document.date or created)
