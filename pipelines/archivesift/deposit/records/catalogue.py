"""Reads effective records. In order of precedence: a correction, a collection's constant, the view `record_values`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from archivesift.deposit.records.authorities import Authority, match_authorities
from archivesift.deposit.records.extraction_input import FIELDS, GROUP_ORIGIN, MIN_UNCHECKED_TITLE_CONFIDENCE
from archivesift.deposit.records.names import Author, NameKind, parse_author
from archivesift.deposit.records.values import split_names
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.workspace import QuerySource

CONSTANT_ORIGIN = "the collection's constant"
CONFIRMED_ORIGIN = "the confirmed issuing body"
CHECKED_FIELDS = ("title", "authors", "date", "publisher")
"""The fields that determine a record's confidence."""
MAX_FILTERED_HASHES = 1000
"""For more PDFs, computing every record is faster than binding their hashes."""

type FieldValues = dict[str, dict[str, Any]]

_EMPTY_VALUE = dict.fromkeys(("value", "origin", "confidence", "as_read", "read_from", "author_kinds", "is_corrected"))
_CORRECTED = "select sha256, field from record_corrections where is_standing and not is_check"
_UNEXTRACTED = """
select sha256 from requested
semi join captures using (sha256)
anti join (select sha256 from stored.record_readings where directory is not null) as described using (sha256)
"""


def read_field_rows(reader: QuerySource, sha256s: Iterable[str], fields: Sequence[str] = FIELDS) -> pl.DataFrame:
    """Return the rows of `field_values.sql` for the `fields` of `sha256s`."""
    requested = build_hash_frame(set(sha256s))
    hashes = requested["sha256"].to_list() if requested.height <= MAX_FILTERED_HASHES else None
    rows = reader.query(load_query("documents/field_values"), sha256s=hashes, fields=list(fields))
    return rows.join(requested, on="sha256", how="semi")


def read_records(reader: Reader, sha256s: Iterable[str], collection: str | None) -> pl.DataFrame:
    """Return the rows of the view `records` for `sha256s`, with `needs_check` and `collection`'s constants.

    That view computes every record, since `serial` depends on them all. For a few PDFs, `read_values` is faster.
    """
    requested = build_hash_frame(set(sha256s))
    records = reader.query("from records semi join requested using (sha256)", requested=requested).sort("sha256")
    records = records.with_columns(needs_check=pl.col("sha256").is_in(find_unchecked(reader, requested["sha256"])))
    if not (constants := read_constants(reader, collection)):
        return records
    corrected = reader.query(_CORRECTED)
    values = read_field_rows(reader, requested["sha256"], [field for field in CHECKED_FIELDS if field not in constants])
    confidences = values.drop_nulls("value").group_by("sha256").agg(pl.col("confidence").min())
    records = records.update(confidences, on="sha256").with_columns(
        confidence=pl.when(pl.col("title").is_null()).then(0.0).otherwise("confidence")
    )
    return records.with_columns(
        pl.when(pl.col("sha256").is_in(corrected.filter(field=field)["sha256"].implode()))
        .then(field)
        .otherwise(pl.lit(value))
        .alias(field)
        for field, value in constants.items()
    )


def find_unchecked(reader: QuerySource, sha256s: Iterable[str]) -> set[str]:
    """Return those of `sha256s` that must wait for a check: their record has no title, or a doubtful one."""
    requested = set(sha256s)
    titles = reader.query(load_query("documents/record_titles"), requested=build_hash_frame(requested))
    return requested - set(titles.filter(pl.col("confidence") >= MIN_UNCHECKED_TITLE_CONFIDENCE)["sha256"])


def find_unextracted(reader: QuerySource, sha256s: Iterable[str]) -> set[str]:
    """Return the loaded PDFs of `sha256s` that have no record, or one that was stored without a group."""
    return set(reader.query(_UNEXTRACTED, requested=build_hash_frame(set(sha256s)))["sha256"])


def list_accepted(reader: QuerySource, collection: str) -> list[str]:
    """Return the hashes of the PDFs that people or the model accepted for `collection`."""
    return reader.query(load_query("documents/accepted_pdfs"), collection=collection)["sha256"].to_list()


def read_authors(reader: QuerySource, sha256s: Iterable[str]) -> dict[str, tuple[Author, ...]]:
    """Return the authors of each of `sha256s`, in their order."""
    authors: dict[str, tuple[Author, ...]] = dict.fromkeys(sha256s, ())
    return authors | resolve_authors(reader, read_field_rows(reader, authors, ["authors"]).to_dicts())


def resolve_authors(reader: QuerySource, rows: Sequence[Mapping[str, Any]]) -> dict[str, tuple[Author, ...]]:
    """Return the authors by hash, from `rows` of `field_values.sql` for the field `authors`.

    A name has the kind that a person set, else that of its authority, else one inferred from its origin and its words.
    """
    names = {row["sha256"]: split_names(row["value"]) for row in rows}
    authorities = match_authorities(reader, (name for record_names in names.values() for name in record_names))
    authors = {}
    for row in rows:
        kinds = dict(zip(split_names(row["value"]), map(NameKind, split_names(row["author_kinds"])), strict=False))
        read_from, read_names = row["read_from"] or "", split_names(row["as_read"])
        if row["origin"] in (GROUP_ORIGIN, CONFIRMED_ORIGIN):
            kinds = dict.fromkeys(names[row["sha256"]], NameKind.BODY)
        elif read_from == GROUP_ORIGIN:
            kinds = dict.fromkeys(read_names, NameKind.BODY) | kinds
        byline = read_names if read_from.startswith(("page", "metadata")) else ()
        if row["origin"] == "person" and not row["author_kinds"]:  # Such a correction was entered as a list of people.
            byline = names[row["sha256"]]
        authors[row["sha256"]] = tuple(
            build_author(name, kinds.get(name), authorities.get(name), is_likely_person=name in byline)
            for name in names[row["sha256"]]
        )
    return authors


def build_author(
    name: str, kind: NameKind | None, authority: Authority | None, *, is_likely_person: bool = False
) -> Author:
    """Return `name` as an author, under the preferred name of `authority` unless `kind` contradicts it."""
    known_kind = None if kind is NameKind.UNKNOWN else kind
    if authority is None or (known_kind and authority.kind and known_kind is not authority.kind):
        return parse_author(name, kind, is_likely_person=is_likely_person)
    author = parse_author(authority.preferred, known_kind or authority.kind)
    if author.heading != authority.preferred:  # A preferred name is already a heading.
        author = Author(name, author.kind, authority.preferred)
    return replace(author, name=name, identifier=authority.identifier)


def format_kinds(authors: Iterable[Author]) -> str:
    return "; ".join(author.kind for author in authors)


def read_values(reader: Reader, sha256s: Iterable[str], collection: str) -> dict[str, FieldValues]:
    """Return each field of each of `sha256s`, as a row of `field_values.sql` with `collection`'s constants."""
    records = {sha256: {field: _EMPTY_VALUE | {"sha256": sha256} for field in FIELDS} for sha256 in sha256s}
    for row in read_field_rows(reader, records).iter_rows(named=True):
        records[row["sha256"]][row["field"]] = row
    for field, value in read_constants(reader, collection).items():
        for values in records.values():
            if not values[field]["is_corrected"]:
                values[field] |= {"value": value, "origin": CONSTANT_ORIGIN, "confidence": 1.0}
    return records


def read_constants(reader: QuerySource, collection: str | None) -> dict[str, str]:
    query = "select field, value from record_constants where collection = $collection order by field"
    return dict(reader.query(query, collection=collection).iter_rows())
