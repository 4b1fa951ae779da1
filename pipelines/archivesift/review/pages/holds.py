"""The Holds page: bulk holds, and the sensitive-data rules that require a review before deposit."""

from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Form, Request, Response, UploadFile

from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.deposit.export.sensitive import SIGN_KINDS
from archivesift.deposit.export.sensitive_rules import NO_GUARANTEE, read_sign_settings, save_sign_settings
from archivesift.documents.labels.collections import get_loaded_corpora
from archivesift.documents.labels.hold_rules import update_holds
from archivesift.documents.labels.hold_sheets import change_corpus_hold, load_holds
from archivesift.documents.labels.holds import REVIEW_PAGE, read_held_corpora, read_holds, release_holds
from archivesift.documents.labels.options import HOLD_REASONS, HoldOptions, HoldReason
from archivesift.reports.report import Report
from archivesift.review.jobs import Job
from archivesift.review.pages.common import (
    CollectionDependency,
    FormFlag,
    FormText,
    Reviewer,
    ServiceDependency,
    get_collection_url,
    paginate,
    redirect,
    render_template,
)
from archivesift.review.pages.sheet_upload import start_sheet_job

router = APIRouter(prefix="/collections/{collection}")


@router.get("/holds")
def show_holds(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    page: int = 1,
    saved: bool = False,
) -> Response:
    update_holds(service.workspace)
    with service.workspace.open_reader() as reader:
        pdf_holds = read_holds(reader, state.collection).filter(pl.col("corpus").is_null())
        pagination = paginate(pdf_holds.sort("held_at", "sha256", descending=True), page)
        located_holds = add_titles_and_sources(reader, pl.DataFrame(pagination.rows, pdf_holds.schema).drop("source"))
        corpus_holds = read_held_corpora(reader, state.collection)
        signs = read_sign_settings(reader, state.collection)
    return render_template(
        request,
        "holds.html",
        state=state,
        pagination=pagination,
        holds=located_holds.to_dicts(),
        held_corpora=corpus_holds.to_dicts(),
        other_corpora=sorted(get_loaded_corpora(service.workspace) - set(corpus_holds["corpus"])),
        hold_reasons=HOLD_REASONS,
        signs=signs,
        sign_kinds=SIGN_KINDS,
        no_guarantee=NO_GUARANTEE,
        is_saved=saved,
    )


@router.post("/holds/sheet")
def upload_holds(
    service: ServiceDependency,
    state: CollectionDependency,
    reviewer: Reviewer,
    file: UploadFile,
    reason: Annotated[HoldReason | None, Form()] = None,
    release: FormFlag = False,
) -> Response:
    options = HoldOptions(collection=state.collection, release=release, reason=reason, by=reviewer)
    job = Job(f"{'Lift' if release else 'Load'} the holds", back_url=_get_holds_url(state.collection))

    def load_sheet(path: Path) -> Report:
        return load_holds(service.workspace, path, options, source=path.name).build_report(max_rejects=None)

    return start_sheet_job(service, file, job, load_sheet)


@router.post("/holds/corpus")
def set_corpus_hold(
    service: ServiceDependency,
    state: CollectionDependency,
    reviewer: Reviewer,
    corpus: FormText,
    release: FormFlag = False,
) -> Response:
    options = HoldOptions(collection=state.collection, corpus=corpus, release=release, by=reviewer)
    change_corpus_hold(service.workspace, options, source=REVIEW_PAGE)
    state.holds.reload()
    return redirect(_get_holds_url(state.collection))


@router.post("/holds/release")
def release_pdf(
    service: ServiceDependency, state: CollectionDependency, reviewer: Reviewer, sha256: FormText, back: FormText = ""
) -> Response:
    """Release `sha256`. Unlike the H key, this also covers a held PDF's copy or an unselected corpus."""
    release_holds(service.workspace, state.collection, [sha256], released_by=reviewer)
    state.holds.reload()
    return redirect(back or _get_holds_url(state.collection))


@router.post("/signs")
def save_sensitive_rules(
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    kinds: Annotated[list[str], Form(default_factory=list)],
    patterns: FormText = "",
) -> Response:
    kinds_off, lines = set(SIGN_KINDS) - set(kinds), list(filter(str.strip, patterns.splitlines()))
    save_sign_settings(service.workspace, state.collection, kinds_off=kinds_off, patterns=lines)
    return redirect(f"{_get_holds_url(state.collection)}?saved=true#signs")


def _get_holds_url(collection: str) -> str:
    return f"{get_collection_url(collection)}/holds"
