"""The metadata of each exported PDF, and its CSV serialization."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Self
from urllib.parse import unquote

import polars as pl

from archivesift.deposit.records.catalogue import format_kinds, read_authors, read_records
from archivesift.deposit.records.extraction_input import FIELDS
from archivesift.deposit.records.names import Author
from archivesift.deposit.records.values import LIST_FIELDS, compute_record_key, split_names, to_single_line
from archivesift.files.outputs import format_csv
from archivesift.store.definitions import load_query
from archivesift.store.reader import Reader

_MAX_NAME_CHARACTERS = 60
_COPIED_COLUMNS = (
    *("url", "captured_at", "decided_at", "probability", "note", "sha256", "size_bytes", "page_count", "status"),
    *("created", "linking_page", "link_text"),
)


@dataclass(frozen=True)
class Item:
    """One PDF's metadata. Strings are single lines without control characters, and unknown values are None.

    The fields before `names` are the CSV export's columns, in order. The view `records` documents the record's.
    """

    file_name: str
    title: str
    """The record's title, or else the source file's name."""
    authors: tuple[str, ...]
    date: str | None
    url: str | None
    captured_at: datetime | None
    source_record: str
    decided_by: str
    """The person, the label file, or the model and its version."""
    decision_source: str
    """The label file, the review page or `model`."""
    decided_at: datetime | None
    probability: float | None
    note: str | None
    sha256: str
    size_bytes: int
    page_count: int | None
    status: str
    publisher: str | None = None
    language: str | None = None
    abstract: str | None = None
    doi: str | None = None
    isbn: str | None = None
    issn: str | None = None
    series: str | None = None
    number: str | None = None
    linking_page: str | None = None
    link_text: str | None = None
    created: str | None = None
    """The creation date in the PDF's metadata."""
    rights: str | None = None
    type: str | None = None
    serial: str | None = None
    replaces: str | None = None
    record_key: str = ""
    """Per-field checksums, which identify the edited cells when the CSV is loaded as corrections."""
    subjects: tuple[str, ...] = ()
    author_kinds: str = ""
    exported_authors: tuple[str, ...] = ()
    confidence: float | None = None
    needs_check: str | None = None
    """`yes` if the record waits for a check."""
    checked: None = None
    """Always empty, so that only a person's entry marks a record as checked."""
    names: tuple[Author, ...] = ()

    def strip_local_paths(self) -> Self:
        """Return a copy without directory names or `file:` URLs, for publication."""
        source = _get_basename(self.decision_source)
        parts = re.split(r"(, member |(?:, offset \d+)?(?:, record \S+)?$)", self.source_record, maxsplit=2)
        return replace(
            self,
            source_record="".join(part if index % 2 else _get_basename(part) for index, part in enumerate(parts)),
            decision_source=source,
            decided_by=source if self.decided_by == self.decision_source else self.decided_by,
            url=None if (self.url or "").lower().startswith("file:") else self.url,
            linking_page=None if (self.linking_page or "").lower().startswith("file:") else self.linking_page,
        )

    @property
    def provenance(self) -> list[str]:
        """Sentences that give the PDF's capture, source and linking page."""
        sentences = [f"Source: {self.source_record}."]
        if self.url and self.captured_at:
            sentences.insert(0, f"Captured from {self.url} on {self.captured_at:%Y-%m-%dT%H:%M:%SZ}.")
        if self.linking_page:
            sentences.append(
                f"Linked from {self.linking_page}" + (f' as "{self.link_text}".' if self.link_text else ".")
            )
        return sentences


COLUMNS = tuple(field.name for field in fields(Item) if field.name != "names")


def read_items(reader: Reader, rows: pl.DataFrame, collection: str) -> list[Item]:
    """Join the plan's `rows` to their records. Call `describe_pdfs` first."""
    frame = read_records(reader, rows["sha256"], collection)
    authors = read_authors(reader, frame["sha256"])
    records = {record["sha256"]: record | {"names": authors[record["sha256"]]} for record in frame.to_dicts()}
    links = reader.query(load_query("documents/linking_pages"), requested=rows.select("sha256"))
    empty_record = dict.fromkeys((*FIELDS, "serial", "replaces", "confidence")) | {"names": (), "needs_check": True}
    return [
        _build_item(_normalize_row(row), _normalize_row(records.get(row["sha256"], empty_record)), collection)
        for row in rows.join(links, on="sha256", how="left", maintain_order="left").iter_rows(named=True)
    ]


def serialize_csv(items: Sequence[Item]) -> bytes:
    return format_csv(COLUMNS, ([getattr(item, name) for name in COLUMNS] for item in items))


def build_file_name(title: str, sha256: str) -> str:
    """Return a portable ASCII file name: a slug of `title`, and a prefix of `sha256` for uniqueness."""
    letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall(r"[a-z0-9]+", letters))[:_MAX_NAME_CHARACTERS].strip("-")
    return f"{words or 'document'}-{sha256[:16]}.pdf"


def split_suffix(author: Author) -> tuple[str, str]:
    """Return the terms of address in `author.suffix`, such as "Jr.", and the life dates."""
    terms, _, last = author.suffix.rpartition(", ")
    return (terms, last) if re.match(r"\d{4}", last) else (author.suffix, "")


def _normalize_row(row: dict[str, Any]) -> dict[str, Any]:
    return {name: to_single_line(value) or None if isinstance(value, str) else value for name, value in row.items()}


def _build_item(row: dict[str, Any], record: dict[str, Any], collection: str) -> Item:
    url_path = unquote((row["url"] or "").partition("?")[0].rstrip("/"))
    title = (
        record["title"] or to_single_line(_get_basename(url_path or row["member"] or row["source"] or "")) or "Untitled"
    )
    record_values: dict[str, Any] = record | {"title": title, "author_kinds": format_kinds(record["names"])}
    decision_source = (row["decision_source"] or "a label") if row["is_decided"] else "model"
    model = to_single_line(f"model {collection}, version {row['version']}")
    return Item(
        **{name: record_values[name] for name in FIELDS if name not in LIST_FIELDS},
        **{name: record_values[name] for name in ("serial", "replaces", "author_kinds", "confidence", "names")},
        **{name: row[name] for name in _COPIED_COLUMNS},
        file_name=build_file_name(title, row["sha256"]),
        authors=split_names(record["authors"]),
        subjects=split_names(record["subjects"]),
        exported_authors=tuple(author.heading for author in record["names"]),
        needs_check="yes" if record["needs_check"] else None,
        source_record=_format_source_record(row),
        decided_by=(row["decided_by"] or decision_source) if row["is_decided"] else model,
        decision_source=decision_source,
        record_key=compute_record_key(record_values),
    )


def _format_source_record(row: dict[str, Any]) -> str:
    details = {"member": row["member"], "offset": row["record_offset"], "record": row["record_id"]}
    parts = (f"{name} {value}" for name, value in details.items() if value is not None)
    return ", ".join([row["source"] or "unknown", *parts])


def _get_basename(path: str) -> str:
    """Return the last segment of `path`. A URL's query is dropped, since it may contain a credential."""
    return re.split(r"[/\\]", path.partition("?")[0] if "://" in path else path)[-1]
