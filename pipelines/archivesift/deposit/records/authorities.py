"""Loads authority lists, and matches names against their preferred names and variants."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from archivesift.crawls.sources.files import to_source_name
from archivesift.deposit.records.names import NameKind, parse_author, parse_kind
from archivesift.deposit.records.values import split_names, validate_name
from archivesift.documents.labels.sheet import (
    MAX_REPORTED_REJECTS,
    add_rejects,
    add_unread_notice,
    build_reject_frame,
    check_any_usable,
    replace_rejects,
)
from archivesift.errors import InputError
from archivesift.files.tabular import Columns, normalize_heading, read_sheet
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.workspace import QuerySource, Workspace

MAX_AUTHORITY_NAMES = 1_000_000

_COLUMNS = Columns(
    {
        "preferred": (
            *(
                "preferred_name",
                "preferred_form",
                "preferred_label",
                "pref_label",
                "authorized_name",
                "authorised_name",
            ),
            *("authorized_form", "authorised_form", "authorized_heading", "heading", "name", "label"),
        ),
        "identifier": ("uri", "url", "id", "authority_id", "ror", "ror_id", "isni", "viaf", "lccn", "orcid"),
        "kind": ("name_type",),
    },
    required=("preferred",),
    includes_unread=True,
)
_VARIANT_HEADING = re.compile(
    r"(?:variant|alias|alt|acronym|abbreviation|other(?:name|form)|seefrom|usedfor|synonym).*"
)
_MATCHES = "select name, preferred, kind, identifier from keyed join authority_names using (name_key)"
_LISTS = (
    "select source, count(distinct preferred) as name_count from stored.authority_names group by all order by source"
)


class Authority(NamedTuple):
    preferred: str
    kind: NameKind | None
    identifier: str | None


@dataclass(frozen=True)
class AuthorityLoadResult:
    source: str
    preferred_count: int
    variant_count: int
    ambiguous_names: list[str]
    """The variants of several preferred names, which match none."""
    rejects: pl.DataFrame
    ignored_columns: tuple[str, ...]

    def build_report(self, *, max_rejects: int | None = MAX_REPORTED_REJECTS) -> Report:
        report = Report(f"Authority list {self.source}").add_text(
            f"Preferred names: {self.preferred_count:,}. Variants: {self.variant_count:,}. "
            f"Rows set aside: {self.rejects.height:,}."
        )
        if self.ambiguous_names:
            examples = "; ".join(self.ambiguous_names[:MAX_REPORTED_REJECTS])
            count = len(self.ambiguous_names)
            report.add_text(t"Names that belong to several preferred names, and match none: {count:,} ({examples}).")
        add_unread_notice(report, self.ignored_columns)
        add_rejects(report, self.rejects, max_rejects)
        return report


def match_authorities(reader: QuerySource, names: Iterable[str]) -> dict[str, Authority]:
    """Return the authority of each of `names` that has exactly one, ignoring case, accents and punctuation."""
    requested = pl.DataFrame({"name": list(set(names))}, {"name": pl.String})
    matches = reader.query(_MATCHES, keyed=reader.query(load_query("documents/name_keys"), names=requested))
    return {
        name: Authority(preferred, NameKind(kind) if kind else None, identifier)
        for name, preferred, kind, identifier in matches.iter_rows()
    }


def load_authorities(workspace: Workspace, file: Path, *, source: str | None = None) -> AuthorityLoadResult:
    """Store the list in `file`. It replaces an earlier list with the same file name."""
    list_name, row_count = source or file.name, 0
    names: list[tuple[str, str, str | None, str | None]] = []
    rejected_rows = []
    ignored_columns: dict[str, None] = {}
    with track_progress("Reading the authority list") as task:
        for frame in read_sheet(file, _COLUMNS, name=source):
            headings = {column: column.partition(":")[2] for column in frame.columns if ":" in column}
            variant_columns = [column for column, text in headings.items() if _is_variant_heading(text)]
            unread = (column for column in headings if column not in variant_columns and frame[column].count())
            ignored_columns |= dict.fromkeys(headings[column] or f"column {column[:-1]}" for column in unread)
            for row in frame.drop_nulls("line").iter_rows(named=True):
                row_count += 1
                try:
                    names += _parse_row(row, variant_columns)
                except InputError as error:
                    rejected_rows.append((row["line"], str(error), (row["preferred"] or "")[:500]))
                if len(names) > MAX_AUTHORITY_NAMES:
                    raise InputError(t"{list_name} has over {MAX_AUTHORITY_NAMES:,} names. Load only those you need.")
                task.advance()
    if not row_count:
        raise InputError(t"{list_name} has a header but no rows. Add a row for each preferred name.")
    rejects = build_reject_frame(rejected_rows)
    check_any_usable(list_name, rejects, row_count=row_count)
    schema = dict.fromkeys(("name", "preferred", "kind", "identifier"), pl.String)
    rows = pl.DataFrame(names, schema, orient="row").unique(maintain_order=True)
    rows = workspace.query(load_query("documents/name_keys"), names=rows)
    with workspace.open_batch(_get_scope(list_name), replace=True) as batch:
        batch.write("authority_names", rows, source=list_name)
    location = source or to_source_name(file, workspace.root)
    replace_rejects(workspace, {"rows": "rejected authorities", "sheet": location}, location, rejects)
    ambiguous_names = sorted(set(rows["name"]) - set(match_authorities(workspace, rows["name"])))
    variant_count = rows.filter(pl.col("name") != pl.col("preferred")).n_unique(["name", "preferred"])
    return AuthorityLoadResult(
        list_name, rows["preferred"].n_unique(), variant_count, ambiguous_names, rejects, tuple(ignored_columns)
    )


def count_authorities(reader: QuerySource) -> dict[str, int]:
    """Return the number of preferred names in each loaded list, by its file name."""
    return dict(reader.query(_LISTS).iter_rows())


def remove_authorities(workspace: Workspace, list_name: str) -> None:
    workspace.remove(_get_scope(list_name))


def _get_scope(list_name: str) -> dict[str, str]:
    return {"rows": "authority names", "sheet": list_name}


def _is_variant_heading(heading: str) -> bool:
    return bool(_VARIANT_HEADING.fullmatch(normalize_heading(heading)))


def _parse_row(row: Mapping[str, Any], variant_columns: list[str]) -> list[tuple[str, str, str | None, str | None]]:
    """Return the name, preferred name, kind and identifier of each name in `row`, or raise `InputError`."""
    if row["fault"] or not (preferred := validate_name(row["preferred"] or "")):
        raise InputError(row["fault"] or "it has no preferred name")
    kind = parse_kind(row["kind"]).value if row.get("kind") else None
    variants = split_names(re.sub(r"[|\r\n]", ";", ";".join(row[column] or "" for column in variant_columns)))
    if kind == NameKind.PERSON and (person := parse_author(preferred, NameKind.PERSON)).family:
        variants += (f"{person.given} {person.family}",)  # The order in which a PDF prints it.
    identifier = " ".join((row.get("identifier") or "").split()) or None
    return [(name, preferred, kind, identifier) for name in (preferred, *map(validate_name, variants))]
