"""The editor of one record, the path through the records that wait for a check, and the offers for similar PDFs."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.deposit.records.catalogue import (
    FieldValues,
    find_unchecked,
    format_kinds,
    list_accepted,
    read_records,
    read_values,
    resolve_authors,
)
from archivesift.deposit.records.corrections import (
    accept_suggestions,
    correct_record,
    get_form_edits,
    parse_form_authors,
    read_correction_history,
)
from archivesift.deposit.records.extraction_input import FIELDS
from archivesift.deposit.records.values import AUTHOR_KINDS, compute_record_key
from archivesift.errors import InputError
from archivesift.review.collection.collection_state import CollectionState
from archivesift.review.pages.common import (
    CollectionDependency,
    Reviewer,
    ServiceDependency,
    redirect,
    render_template,
    sanitize_url,
    update_query,
)
from archivesift.review.pages.pdfs import Sha256
from archivesift.review.pages.record_selection import (
    extract_if_few,
    get_records_url,
    list_exportable,
    sort_by_certainty,
)
from archivesift.review.service import ReviewService
from archivesift.store.reader import build_hash_frame

MAX_DISPLAYED_PAGES = 5

editor_router = APIRouter()
"""The router of the Records page includes it last, since `/{sha256}` matches any path segment."""

_REPLACED_PDF = "select any_value(replaces) from replacements where sha256 = $sha256"
_SIBLING_COUNT = """
with latest as (select distinct on (sha256) sha256, template from stored.record_readings order by loaded_at desc)
select count(*) from latest where sha256 <> $sha256 and template = (select template from latest where sha256 = $sha256)
"""


async def _read_form_values(request: Request) -> dict[str, str]:
    """Return the form's text fields, including empty ones, which clear a value."""
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


FormValues = Annotated[dict[str, str], Depends(_read_form_values)]


@editor_router.get("/check")
def show_next_waiting(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    after: str = "",
    back: str = "",
) -> Response:
    """Redirect to the first waiting record whose hash follows `after`, or else to the first."""
    url = get_records_url(state)
    if (sha256s := list_exportable(service, state, allow_stale=bool(after))) is None:
        return render_template(request, "records.html", state=state, pagination=None)
    if extract_if_few(service, sha256s):
        return redirect(url)
    if not (waiting := sorted(find_unchecked(service.workspace, sha256s))):
        return redirect(update_query(url, finished=True))
    sha256 = next((sha256 for sha256 in waiting if sha256 > after), waiting[0])
    return redirect(update_query(f"{url}/{sha256}", waiting=len(waiting), back=back or None))


@editor_router.get("/{sha256}")
def show_record(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    sha256: Sha256,
    back: str = "",
    part: bool = False,
    saved: bool = False,
    waiting: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """With `part`, return only the editor's HTML fragment. `waiting` counts the records on the checking path."""
    service.extract_records({sha256})
    return _render_editor(
        request, service, state, sha256, back=back, is_fragment=part, is_saved=saved, waiting_count=waiting
    )


@editor_router.post("/{sha256}")
def save_record(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    reviewer: Reviewer,
    sha256: Sha256,
    form_values: FormValues,
) -> Response:
    back, part, is_checked = form_values.get("back", ""), "part" in form_values, "confirm" in form_values
    waiting_count = int(text) if (text := form_values.get("waiting", "")[:9]).isdecimal() else 0
    _read_pdf_row(service, sha256)
    with service.workspace.open_reader() as reader:
        values = read_values(reader, [sha256], state.collection)[sha256]
    try:
        edits = get_form_edits(values, form_values)
        correct_record(service.workspace, sha256, edits, is_checked=is_checked, by=reviewer)
    except InputError as error:
        context: dict[str, Any] = {"form_values": form_values, "error": error.message, "waiting_count": waiting_count}
        return _render_editor(request, service, state, sha256, back=back, is_fragment=part, is_saved=False, **context)
    url = get_records_url(state)
    if part or not is_checked:
        query = {"back": back or None, "part": part or None, "waiting": waiting_count or None}
        next_url = update_query(f"{url}/{sha256}", **query, saved=True)
    elif waiting_count:
        next_url = update_query(f"{url}/check", after=sha256, back=back or None)
    elif next_sha256 := _find_least_certain(service, state):
        next_url = update_query(f"{url}/{next_sha256}", back=back or None)
    else:
        next_url = back or url
    fields = [field for field in FIELDS if edits.get(field)]
    if fields and not part and _count_siblings(service, sha256):
        return redirect(
            update_query(f"{url}/{sha256}/similar", fields=",".join(fields), back=next_url, is_optional=True)
        )
    return redirect(next_url)


@editor_router.get("/{sha256}/names")
def show_names(
    request: Request, service: ServiceDependency, state: CollectionDependency, _: Reviewer, sha256: Sha256
) -> Response:
    """Return the editor's list of names for the unsaved form in the query."""
    authors = parse_form_authors(service.workspace, sha256, request.query_params)
    return render_template(request, "record_names.html", state=state, authors=authors)


@editor_router.get("/{sha256}/similar")
def show_suggestions(
    request: Request,
    service: ServiceDependency,
    state: CollectionDependency,
    _: Reviewer,
    sha256: Sha256,
    fields: str = "",
    back: str = "",
    is_optional: bool = False,
) -> Response:
    """Offer the corrected `fields` for the siblings of `sha256`. With `is_optional`, go `back` if there is no offer."""
    _read_pdf_row(service, sha256)
    with service.workspace.open_reader() as reader:
        values = read_values(reader, [sha256], state.collection)[sha256]
        accepted = list_accepted(reader, state.collection)
    corrected = {field: values[field]["value"] for field in FIELDS if field in fields.split(",")}
    suggestions = service.suggest_sibling_values(sha256, corrected, among=accepted)
    back_url = sanitize_url(back) if back else f"{get_records_url(state)}/{sha256}"
    if is_optional and not suggestions:
        return redirect(back_url)
    siblings = sorted({sibling for offers in suggestions.values() for sibling in offers})
    records = _read_sibling_records(service, state, siblings) if siblings else []
    return render_template(
        request,
        "record_siblings.html",
        state=state,
        sha256=sha256,
        corrected=corrected,
        suggestions=suggestions,
        records=records,
        back_url=back_url,
    )


@editor_router.post("/{sha256}/similar")
def save_suggestions(
    service: ServiceDependency, _: CollectionDependency, reviewer: Reviewer, form_values: FormValues
) -> Response:
    """Accept the form's `HASH:FIELD` values. The button `only` accepts those of one PDF, and returns to the offers."""
    only = form_values.get("only", "")
    pairs = ((name.split(":", 1), value) for name, value in form_values.items() if ":" in name)
    accepted = {(sibling, field): value for (sibling, field), value in pairs if sibling == (only or sibling)}
    accept_suggestions(service.workspace, accepted, by=reviewer)
    return redirect(form_values.get("current" if only else "back", ""))


def _render_editor(
    request: Request,
    service: ReviewService,
    state: CollectionState,
    sha256: str,
    *,
    back: str,
    is_fragment: bool,
    form_values: Mapping[str, str] | None = None,
    **extra_context: Any,
) -> Response:
    pdf = _read_pdf_row(service, sha256)
    with service.workspace.open_reader() as reader:
        values = read_values(reader, [sha256], state.collection)[sha256]
        authors = resolve_authors(reader, [values["authors"]])[sha256]
        needs_check = bool(find_unchecked(reader, [sha256]))
        replaces = reader.query(_REPLACED_PDF, sha256=sha256).item()
        history = read_correction_history(reader, build_hash_frame([sha256])).reverse().to_dicts()
        displayed_authors = parse_form_authors(reader, sha256, form_values) if form_values else authors
    current_values = {field: values[field]["value"] or "" for field in FIELDS}
    key = compute_record_key(current_values | {AUTHOR_KINDS: format_kinds(authors)})
    standing = [row for row in history if row["is_standing"]]
    corrected_fields = [row["field"] for row in standing if row["value"] and not row["is_check"]]
    return render_template(
        request,
        "record_form.html" if is_fragment else "record.html",
        status_code=400 if form_values else 200,
        state=state,
        pdf=pdf,
        pages=range(1, min(pdf["page_count"] or 1, MAX_DISPLAYED_PAGES) + 1),
        record=_to_record(values) | {"needs_check": needs_check, "replaces": replaces},
        values=values,
        authors=displayed_authors,
        form_values=current_values | {"key": key} | dict(form_values or {}),
        history=history,
        checked_fields={row["field"] for row in standing if row["is_check"]},
        offered_fields=corrected_fields if corrected_fields and _count_siblings(service, sha256) else [],
        back_url=sanitize_url(back) if back else get_records_url(state),
        is_fragment=is_fragment,
        **extra_context,
    )


def _to_record(values: FieldValues) -> dict[str, Any]:
    return {field: row["value"] for field, row in values.items()}


def _read_sibling_records(service: ReviewService, state: CollectionState, sha256s: list[str]) -> list[dict[str, Any]]:
    """Return the fields of each of `sha256s`, with its `sha256` and `source`."""
    with service.workspace.open_reader() as reader:
        values = read_values(reader, sha256s, state.collection)
        sources = add_titles_and_sources(reader, build_hash_frame(sha256s)).select("sha256", "source")
    return [_to_record(values[row["sha256"]]) | row for row in sources.to_dicts()]


def _read_pdf_row(service: ReviewService, sha256: str) -> dict[str, Any]:
    query = "select sha256, max(page_count) as page_count from stored.documents where sha256 = $sha256 group by sha256"
    if (rows := service.workspace.query(query, sha256=sha256)).is_empty():
        raise HTTPException(404, "There is no such PDF. Its corpus may have been removed.")
    return rows.row(0, named=True)


def _count_siblings(service: ReviewService, sha256: str) -> int:
    return int(service.workspace.query(_SIBLING_COUNT, sha256=sha256).item())


def _find_least_certain(service: ReviewService, state: CollectionState) -> str | None:
    """Return the hash of the first record in the table's order that no person has checked."""
    with service.workspace.open_reader() as reader:
        records = read_records(reader, list_exportable(service, state, allow_stale=True) or [], state.collection)
    return next(iter(sort_by_certainty(records).filter(is_checked=False)["sha256"]), None)
