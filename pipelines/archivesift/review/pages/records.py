"""The Records page: the table of catalogue records, its sheet, the serials, and a collection's constants."""

from pathlib import Path

import polars as pl
from fastapi import APIRouter, Request, Response, UploadFile

from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.deposit.export.items import read_items, serialize_csv
from archivesift.deposit.records.catalogue import list_accepted, read_constants, read_records
from archivesift.deposit.records.correction_sheets import load_corrections
from archivesift.deposit.records.corrections import CONSTANT_FIELDS, set_constants
from archivesift.deposit.records.extract_metadata import describe_collection, describe_pdfs
from archivesift.deposit.records.issuing_bodies import read_groups
from archivesift.deposit.records.serials import Gap, order_issues
from archivesift.reports.report import Report, format_count
from archivesift.review.jobs import Job
from archivesift.review.pages.common import (
    CollectionDependency,
    Reviewer,
    ServiceDependency,
    build_csv_response,
    paginate,
    redirect,
    render_template,
    start_job,
)
from archivesift.review.pages.record_editor import FormValues, editor_router
from archivesift.review.pages.record_selection import (
    LISTED_PDFS,
    extract_if_few,
    get_records_url,
    list_exportable,
    sort_by_certainty,
)
from archivesift.review.pages.sheet_upload import start_sheet_job
from archivesift.store.reader import build_hash_frame

router = APIRouter(prefix="/collections/{collection}/records")


@router.get("")
def show_records(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    words: str = "",
    page: int = 1,
    saved: bool = False,
    finished: bool = False,
) -> Response:
    if (sha256s := list_exportable(service, state)) is None:
        return render_template(request, "records.html", state=state, pagination=None)
    unread = extract_if_few(service, sha256s)
    with service.workspace.open_reader() as reader:
        records = sort_by_certainty(read_records(reader, sha256s, state.collection).drop("abstract"))
        text = pl.concat_str("title", "authors", "publisher", "series", "subjects", separator=" ", ignore_nulls=True)
        conditions = (text.str.to_lowercase().str.contains(word, literal=True) for word in words.lower().split())
        pagination = paginate(records.filter(True, *conditions), page)
        untitled = build_hash_frame(row["sha256"] for row in pagination.rows if not row["title"])
        located = add_titles_and_sources(reader, untitled).to_dicts() if untitled.height else []
        constants, groups = read_constants(reader, state.collection), read_groups(reader, sha256s)
    return render_template(
        request,
        "records.html",
        state=state,
        pagination=pagination,
        included_count=len(sha256s),
        unextracted_count=len(unread),
        waiting_count=int(records["needs_check"].sum()),
        unconfirmed_count=sum(not group.is_confirmed for group in groups),
        words=words,
        sources={row["sha256"]: row["source"] for row in located},
        constants={field: constants.get(field, "") for field in CONSTANT_FIELDS},
        is_saved=saved,
        is_finished=finished,
    )


@router.get("/serials")
def show_serials(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    serial: str = "",
    page: int = 1,
) -> Response:
    """List the serials of the accepted PDFs, or else the issues and gaps of `serial`."""
    accepted = list_accepted(service.workspace, state.collection)
    unread = extract_if_few(service, accepted)
    with service.workspace.open_reader() as reader:
        records = read_records(reader, accepted, state.collection).select("serial", "sha256", "title", "number", "date")
    records = records.filter(serial=serial) if serial else records.filter(pl.col("serial").is_duplicated())
    serials = {
        name: order_issues(issues.to_dicts())
        for (name,), issues in records.drop_nulls("serial")
        .sort("serial", "sha256")
        .group_by("serial", maintain_order=True)
    }
    summaries = [
        (
            name,
            [entry for entry in entries if not isinstance(entry, Gap)],
            [gap for gap in entries if isinstance(gap, Gap)],
        )
        for name, entries in serials.items()
    ]
    pagination = paginate(serials.get(serial, []) if serial else summaries, page)
    return render_template(
        request, "serials.html", state=state, serial=serial, pagination=pagination, unextracted_count=len(unread)
    )


@router.post("/read")
def extract_remaining_records(service: ServiceDependency, state: CollectionDependency) -> Response:
    job = Job(f"Read the records of {state.collection}", back_url=get_records_url(state))

    def extract_records() -> Report:
        count = describe_collection(service.workspace, state.collection).extracted_count
        return Report("Records").add_text(f"Records read: {count:,}.")

    return start_job(service, job, extract_records)


@router.post("/constants")
def save_constants(
    service: ServiceDependency, state: CollectionDependency, _: Reviewer, form_values: FormValues
) -> Response:
    set_constants(service.workspace, state.collection, form_values)
    return redirect(f"{get_records_url(state)}?saved=true#constants")


@router.get("/sheet")
def download_sheet(service: ServiceDependency, state: CollectionDependency) -> Response:
    """Return the export's spreadsheet for editing, without recording an export."""
    plan = None
    while plan is None:  # A download cannot poll. Each call blocks until its timeout.
        plan = service.export_plans.get_plan(state.collection, LISTED_PDFS)
    describe_pdfs(service.workspace, plan.included["sha256"])
    with service.workspace.open_reader() as reader:
        sheet = serialize_csv(read_items(reader, plan.included, state.collection))
    return build_csv_response(sheet, f"{state.collection}-records.csv")


@router.post("/sheet")
def upload_sheet(
    service: ServiceDependency, state: CollectionDependency, reviewer: Reviewer, file: UploadFile
) -> Response:
    job = Job("Load the corrections", back_url=get_records_url(state))

    def load_sheet(path: Path) -> Report:
        result = load_corrections(service.workspace, path, collection=state.collection, by=reviewer, source=path.name)
        if reject_count := len(result.rejects):
            job.warnings.append(f"{format_count(reject_count, 'row')} could not be applied.")
        return result.build_report(max_rejects=None)

    return start_sheet_job(service, file, job, load_sheet)


router.include_router(editor_router)
