"""Stores corrections to a PDF's record, and a collection's constants.

A correction is keyed by the PDF's hash, so it applies in every collection and survives the removal of its corpus.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from archivesift.crawls.pdf_resolution import parse_sha256
from archivesift.deposit.records.authorities import match_authorities
from archivesift.deposit.records.catalogue import (
    CHECKED_FIELDS,
    build_author,
    format_kinds,
    read_authors,
    read_constants,
    read_field_rows,
    resolve_authors,
)
from archivesift.deposit.records.extraction_input import FIELDS, GROUP_ORIGIN
from archivesift.deposit.records.name_parser import MAX_AUTHORS
from archivesift.deposit.records.names import Author, NameKind, parse_author, parse_kind
from archivesift.deposit.records.values import (
    AUTHOR_KINDS,
    compute_record_key,
    is_record_key,
    is_unedited,
    split_names,
    validate_value,
)
from archivesift.documents.labels.collections import check_collection
from archivesift.documents.labels.hold_rules import update_holds
from archivesift.documents.labels.holds import REVIEW_PAGE
from archivesift.errors import InputError
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.workspace import QuerySource, Workspace

CONSTANT_FIELDS = ("rights", "type", "publisher", "language", "series", "subjects")
KIND_PREFIX = "kind:"

_HISTORY = "select * from record_corrections semi join requested using (sha256) order by corrected_at, field"


class Correction(NamedTuple):
    sha256: str
    field: str
    value: str | None
    """An empty string clears the field, and None restores the extracted value."""
    author_kinds: str | None = None
    is_check: bool = False
    """It pins a reading against later extractions. A constant or a confirmed issuing body still overrides it."""


def correct_record(
    workspace: Workspace,
    sha256: str,
    values: Mapping[str, str | None],
    *,
    is_checked: bool = False,
    by: str = "",
    source: str = REVIEW_PAGE,
) -> None:
    """Set `values` in the record `sha256`, and check the rest if `is_checked`. If any is invalid, none is stored.

    `values` may have `author_kinds`: one kind for each author, or one for all.
    """
    _check_fields(values, (*FIELDS, AUTHOR_KINDS), "A record")
    corrections = [
        Correction(sha256, field, None if text is None else validate_value(field, text))
        for field, text in values.items()
        if field != AUTHOR_KINDS
    ]
    kinds = {sha256: text} if (text := values.get(AUTHOR_KINDS)) else {}
    with workspace.open_reader() as reader:
        corrections = add_author_kinds(reader, corrections, kinds)
        corrections += build_checks(reader, [sha256], corrections) if is_checked else []
    store_corrections(workspace, corrections, by=by, source=source)


def mark_checked(workspace: Workspace, sha256s: Iterable[str], *, by: str = "") -> None:
    """Mark the records `sha256s` as checked. Raise `InputError`, and store nothing, if one has no title."""
    with workspace.open_reader() as reader:
        checks = build_checks(reader, sha256s, [])
    store_corrections(workspace, checks, by=by, source=REVIEW_PAGE)


def accept_suggestions(workspace: Workspace, values: Mapping[tuple[str, str], str], *, by: str = "") -> None:
    """Store `values`, by hash and field, except where a person has set that field since they were suggested."""
    _check_fields((field for _, field in values), FIELDS, "A record")
    with workspace.open_reader() as reader:
        history = read_correction_history(reader, build_hash_frame({sha256 for sha256, _ in values}))
        corrected = set(history.filter("is_standing").select("sha256", "field").iter_rows())
    corrections = []
    for (sha256, field), text in values.items():
        if (sha256, field) not in corrected and parse_sha256(sha256) == sha256:
            value = validate_value(field, text)
            names = split_names(value) if field == "authors" else ()
            kinds = format_kinds(parse_author(name, is_likely_person=True) for name in names)
            corrections.append(Correction(sha256, field, value, kinds or None))
    store_corrections(workspace, corrections, by=by, source=REVIEW_PAGE)


def build_checks(reader: QuerySource, sha256s: Iterable[str], edits: Sequence[Correction]) -> list[Correction]:
    """Return the corrections that pin the `CHECKED_FIELDS` of `sha256s`, other than those in `edits`.

    A proposed issuing body is not pinned, since it is confirmed for its whole group.
    """
    requested = set(sha256s)
    rows = read_field_rows(reader, requested, CHECKED_FIELDS).drop_nulls("value").to_dicts()
    edited = {(edit.sha256, edit.field): edit.value for edit in edits}
    values = {(row["sha256"], row["field"]): row["value"] for row in rows} | edited
    if not all(values.get((sha256, "title")) for sha256 in requested):
        raise InputError("A checked record needs a title. Type one, or make one up in square brackets.")
    checks = [
        Correction(row["sha256"], row["field"], row["value"], is_check=True)
        for row in rows
        if row["confidence"] < 1 and row["origin"] != GROUP_ORIGIN and (row["sha256"], row["field"]) not in edited
    ]
    return add_author_kinds(reader, checks, {})


def parse_kinds(text: str, author_count: int) -> list[NameKind]:
    """Return one kind for each of `author_count` authors. A single kind in `text` applies to all."""
    kinds = [parse_kind(word) for word in split_names(re.sub(r"[,|\r\n]", ";", text))]
    if len(kinds) not in (1, author_count):
        raise InputError(t"There are {len(kinds)} kinds for {author_count} authors. Give one for each, or one for all.")
    return kinds * author_count if len(kinds) == 1 else kinds


def add_author_kinds(
    reader: QuerySource, corrections: Sequence[Correction], kinds: Mapping[str, str]
) -> list[Correction]:
    """Return `corrections` with the kinds of their authors. `kinds` has the text of `author_kinds` by hash.

    A record in `kinds` whose authors are not corrected gains a correction to the same names. In a record that is not
    in `kinds`, each name keeps its current kind.
    """
    corrected = {correction.sha256: correction for correction in corrections if correction.field == "authors"}
    if not (corrected or kinds):
        return list(corrections)
    rows = read_field_rows(reader, {*corrected, *kinds}, ["authors"])
    current_authors, values = resolve_authors(reader, rows.to_dicts()), rows.select("sha256", "value").rows()
    unchanged = {sha256: Correction(sha256, "authors", value) for sha256, value in values if sha256 in kinds}
    authorities = match_authorities(reader, (name for row in corrected.values() for name in split_names(row.value)))
    results = [correction for correction in corrections if correction.field != "authors"]
    for sha256, correction in (unchanged | corrected).items():
        names = split_names(correction.value)
        known = {author.name: author for author in current_authors.get(sha256, ())}
        if sha256 in kinds and names:
            text = "; ".join(parse_kinds(kinds[sha256], len(names)))
        else:
            text = format_kinds(known.get(name) or build_author(name, None, authorities.get(name)) for name in names)
        results.append(correction._replace(author_kinds=text or None))
    return results


def parse_form_authors(reader: QuerySource, sha256: str, form: Mapping[str, str]) -> tuple[Author, ...]:
    """Return the authors that saving the editor's `form` would give the record `sha256`."""
    names = split_names(re.sub(r"[|\r\n]", ";", form.get("authors", "")))[:MAX_AUTHORS]
    kinds = {author.name: author.kind for author in read_authors(reader, [sha256])[sha256]}
    kinds |= {name: parse_kind(text) for name in names if (text := form.get(f"{KIND_PREFIX}{name}"))}
    authorities = match_authorities(reader, names)
    return tuple(build_author(name, kinds.get(name), authorities.get(name)) for name in names)


def get_form_edits(values: Mapping[str, Mapping[str, Any]], form: Mapping[str, str]) -> dict[str, str | None]:
    """Return the fields that `form` changes in the record `values`, from `read_values`.

    Unedited fields are omitted, so concurrent edits of one record merge. In `form`, `accept` and `restore` name a field
    that takes its extracted value, and `kind:NAME` gives the kind of the author NAME.
    """
    current_values = {field: values[field]["value"] or "" for field in FIELDS}
    key = form["key"] if is_record_key(form.get("key")) else compute_record_key(current_values | {AUTHOR_KINDS: ""})
    edits: dict[str, str | None] = {
        field: form[field] for field in FIELDS if field in form and not is_unedited(field, form[field], key)
    }
    names = split_names(validate_value("authors", form.get("authors", "")))
    if any(f"{KIND_PREFIX}{name}" in form for name in names):
        kinds = "; ".join(form.get(f"{KIND_PREFIX}{name}") or parse_author(name).kind for name in names)
        if "authors" in edits or not is_unedited(AUTHOR_KINDS, kinds, key):
            edits |= {"authors": form["authors"], AUTHOR_KINDS: kinds}
    for action in ("accept", "restore"):
        if (field := form.get(action, "")) in FIELDS:
            edits[field] = values[field]["as_read"] if action == "accept" else None
            if field == "authors":
                edits.pop(AUTHOR_KINDS, None)
    return edits


def store_corrections(workspace: Workspace, corrections: Iterable[Correction], *, by: str, source: str) -> None:
    schema = dict.fromkeys(Correction._fields, pl.String) | {"is_check": pl.Boolean}
    rows = pl.DataFrame(list(corrections), schema, orient="row")
    workspace.append_rows(
        {"rows": "record corrections"}, "record_corrections", rows, corrected_by=by or None, source=source
    )
    if (rows["field"].is_in(["title", "doi"]) & ~rows["is_check"]).any():
        update_holds(workspace)


def read_correction_history(reader: Reader, requested: pl.DataFrame) -> pl.DataFrame:
    """Return all corrections to the PDFs in `requested`, oldest first."""
    return reader.query(_HISTORY, requested=requested)


def set_constants(workspace: Workspace, collection: str, constants: Mapping[str, str]) -> None:
    """Set `constants` for every record of `collection`. An empty value removes the constant."""
    check_collection(workspace, collection)
    _check_fields(constants, CONSTANT_FIELDS, "A constant")
    validated = {field: validate_value(field, text) or None for field, text in constants.items()}
    current_values = read_constants(workspace, collection)
    changed = [(collection, field, value) for field, value in validated.items() if value != current_values.get(field)]
    schema = dict.fromkeys(("collection", "field", "value"), pl.String)
    workspace.append_rows({"collection": collection}, "record_constants", pl.DataFrame(changed, schema, orient="row"))


def _check_fields(fields: Iterable[str], allowed_fields: tuple[str, ...], subject: str) -> None:
    if (field := next((name[:80] for name in fields if name not in allowed_fields), None)) is not None:
        raise InputError(t"{subject} cannot set {field!r}. Choose one of: {', '.join(allowed_fields)}.")
