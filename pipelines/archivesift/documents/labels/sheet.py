"""Reads label, hold and correction sheets, and matches each row to PDFs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from archivesift.crawls.pdf_resolution import find_pdfs, parse_sha256
from archivesift.errors import InputError
from archivesift.files.atomic_io import hash_text
from archivesift.files.tabular import Columns, normalize_heading, read_sheet
from archivesift.messages import QueryView
from archivesift.reports.report import Report
from archivesift.store.batch import Scope
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.workspace import Workspace

MAX_ROWS = 2_000_000
MAX_REPORTED_REJECTS = 10

_URL_WORDS = ("url", "uri", "link", "address", "hyperlink")
_URL_PREFIXES = ("link_to", "link_to_the", "url_of", "url_of_the")
_SUBJECT_WORDS = ("pdf", "document", "file", "original", "source", "download", "full_text", "web", "seed")
IDENTIFIER_COLUMNS = {
    "sha256": ("sha256sum", "hash", "checksum", "digest", "sha", "sha256_hash", "sha256_checksum", "pdf_hash"),
    "url": (
        *("uri", "uri_r", "original_url", *_URL_WORDS),
        *(f"{subject}_{address}" for subject in _SUBJECT_WORDS for address in _URL_WORDS),
        *(f"{prefix}_{subject}" for prefix in _URL_PREFIXES for subject in _SUBJECT_WORDS),
    ),
    "file": (
        *("file_name", "path", "file_path", "pdf", "pdf_file", "pdf_name", "pdf_file_name"),
        *("document", "name", "id", "doc", "source"),
    ),
}
"""The columns that identify a PDF, with their aliases."""
NOTE_ALIASES = ("notes", "comment", "comments")
NO_MATCH = "it matches no loaded PDF"
AMBIGUOUS_MATCH = "it matches {} different PDFs: name one by its sha256"
VALUE_SEPARATOR = "||"
"""Joins the cells of columns with the same heading, as DSpace joins the values of one field."""

_MAX_DISTINCT_VALUES = 20
_YES = "1 yes y true t ja wahr oui vrai si sí"
_NO = "0 no n false f nein falsch non faux"
_DECORATION = r"[.,]0+(e\+?0+)?$|^\+|[\s_]|\b-|\.$"  # As in 1.00, +1, "out-of-scope" and "Yes."


@dataclass(frozen=True)
class Sheet:
    rows: pl.DataFrame
    """`tab`, `line`, `fault`, `hyperlink`, `IDENTIFIER_COLUMNS` and the requested columns, null where a tab lacks one.
    """
    columns_by_tab: dict[str | None, set[str]]
    unread_columns: dict[str, set[str | None]]
    """Some distinct cells of each filled column that was not read, by its heading."""
    unread_tabs: list[str]

    @property
    def unread(self) -> tuple[str, ...]:
        return (*self.unread_columns, *(f"the tab {tab}" for tab in self.unread_tabs))


def read_rows(
    file: Path,
    columns: Mapping[str, Sequence[str]],
    *,
    required: Sequence[str] = (),
    names: Sequence[str] = tuple(IDENTIFIER_COLUMNS),
    multivalued: Sequence[str] = (),
    source: str | None = None,
) -> Sheet:
    """Read `IDENTIFIER_COLUMNS` and `columns` from `file`, which needs one of `names`. `source` is its display name.

    Each of `multivalued` is read from every column that has one of its headings, not only from the best.
    """
    aliases = dict.fromkeys(required, ()) | {**IDENTIFIER_COLUMNS, **columns}
    table, sheet_name = Columns(aliases, required, includes_links=True, includes_unread=True), source or file
    frames, row_count = [], 0
    columns_by_tab: dict[str | None, set[str]] = {}
    unread_columns: dict[str, set[str | None]] = {}
    unread_tabs = []
    for chunk in read_sheet(file, table, name=source):
        if chunk.is_empty():
            continue
        tab = chunk["tab"][0] if "tab" in chunk else None
        if chunk["line"][0] is None:
            unread_tabs.append(str(tab))
            continue
        frame, unread = _split_unread(chunk, table, multivalued)
        frames.append(frame)
        columns_by_tab.setdefault(tab, set()).update(frame.columns)
        for heading, cells in unread.items():
            unread_columns.setdefault(heading, set()).update(cells.unique().head(_MAX_DISTINCT_VALUES))
        if (row_count := row_count + frame.height) > MAX_ROWS:
            raise InputError(t"{sheet_name} has over {MAX_ROWS:,} rows. Split it, and load each part.")
    if not row_count:
        raise InputError(t"{sheet_name} has a header but no rows. Add a row for each PDF.")
    rows = pl.concat(frames, how="diagonal")
    has_links = "hyperlink" in rows and rows["hyperlink"].is_not_null().any()
    if not has_links and not set(names) & set(rows.columns):
        headings = " or ".join(names)
        raise InputError(t"{sheet_name} has no column that names the PDFs. Head one: {headings}.")
    absent = (name for name in ("tab", "hyperlink", *aliases) if name not in rows)
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    is_link_text = pl.col("hyperlink").is_not_null() & ~pl.col("url").str.contains(r"^\S+/")
    rows = rows.with_columns(url=pl.when(is_link_text).then("hyperlink").otherwise("url"))
    filled = {heading: cells for heading, cells in unread_columns.items() if any(cells)}
    return Sheet(rows, columns_by_tab, filled, unread_tabs)


def _split_unread(
    frame: pl.DataFrame, table: Columns, multivalued: Sequence[str]
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Return the requested columns of `frame`, joined with their repeats, and the others by heading."""
    unread = {}
    for column in frame.columns:
        if column in table.aliases or not (match := re.fullmatch(r"(\d+):(.*)", column, re.DOTALL)):
            continue
        number, heading = match.groups()
        name = next(iter(table.locate([heading])), None)
        if name and (name in multivalued or _is_best_heading(heading, name)):
            values = pl.concat_list(name, pl.lit(frame[column])).list.drop_nulls().list.unique(maintain_order=True)
            frame = frame.with_columns(values.list.join(VALUE_SEPARATOR).replace("", None).alias(name))
        else:
            unread[heading[:80] or f"column {number}"] = frame[column]
        frame = frame.drop(column)
    return frame, unread


def _is_best_heading(heading: str, name: str) -> bool:
    """Return whether `heading` is `name` or its Dublin Core field, which DSpace repeats for each language."""
    return normalize_heading(heading) == normalize_heading(name) or heading.lower().startswith("dc.")


def parse_booleans(cells: pl.Expr, *, yes: str = "", no: str = "") -> pl.Expr:
    """Parse `cells` as booleans, with the additional words in `yes` and `no`. Other values become null."""
    variants = dict.fromkeys(f"{_YES} {yes}".split(), True) | dict.fromkeys(f"{_NO} {no}".split(), False)
    words = cells.str.normalize("NFKC").str.to_lowercase().str.replace_all(_DECORATION, "")
    return words.replace_strict(variants, default=None, return_dtype=pl.Boolean)


def build_reject_frame(rows: Sequence[tuple[int, str, str]]) -> pl.DataFrame:
    """Return a frame of `rows`, each of which has a line number, a reason and the rejected content."""
    return pl.DataFrame(rows, {"line": pl.Int64, "reason": pl.String, "content": pl.String}, orient="row")


def check_any_usable(source: object, rejects: pl.DataFrame, *, row_count: int) -> None:
    """Raise `InputError` with the first of `rejects`, if all `row_count` rows were rejected."""
    if 0 < rejects.height == row_count:
        line, reason, content = rejects.select("line", "reason", "content").row(0)
        raise InputError(t"No row of {source} can be used. For line {line} ({content}), {reason}.")


def add_rejects(report: Report, rejects: pl.DataFrame, max_rejects: int | None) -> None:
    """Add the first `max_rejects` of `rejects` to `report`, or all if it is None."""
    if (displayed := rejects[:max_rejects]).height:
        hint = t" For the rest, {QueryView('rejects')}." if displayed.height < rejects.height else t""
        report.add_table(displayed, t"Rows set aside.{hint}")


def add_unread_notice(report: Report, unread: Sequence[str]) -> None:
    if unread:
        report.add_text(t"These columns or tabs have content, but were not read: {', '.join(unread)}.")


def match_rows(reader: Reader, rows: pl.DataFrame) -> pl.Series:
    """Return the PDFs that each of `rows` matches: by its hash if it has one, else by its most selective identifier."""
    names = [[cell for cell in cells if cell] for cells in rows.select(*IDENTIFIER_COLUMNS, "hyperlink").iter_rows()]
    names = [next(([name] for name in cells if parse_sha256(name)), cells) for cells in names]
    matches = find_pdfs(reader, {name for cells in names for name in cells})
    matched = build_hash_frame(set().union(*matches.values()))
    query = "select distinct sha256 from captures semi join matched using (sha256) where url is not null"
    crawled = set(reader.query(query, matched=matched)["sha256"])

    def select_matches(cells: list[str], url: str | None) -> list[str]:
        # An uncrawled URL excludes PDFs with the same file name at other URLs.
        excluded = crawled if url and url in cells and not matches[url] else set()
        return sorted(min(filter(None, (matches[name] - excluded for name in cells)), key=len, default=()))

    return pl.Series("matches", list(map(select_matches, names, rows["url"], strict=False)), pl.List(pl.String))


def explain_mismatch(count: pl.Expr | None = None) -> pl.Expr:
    """Return a row's rejection reason, or null if `count`, by default the length of `matches`, is 1."""
    count = pl.col("matches").list.len() if count is None else count
    return pl.when(count == 0).then(pl.lit(NO_MATCH)).when(count > 1).then(pl.format(AMBIGUOUS_MATCH, count))


def build_content(*cells: pl.Expr) -> pl.Expr:
    """Return a reject's `content`: `cells` joined, after the tab's name if the workbook has several."""
    tab = pl.when(pl.col("tab").n_unique() > 1).then(pl.format("tab {}", "tab"))
    return pl.concat_str(tab, *cells, separator=": ", ignore_nulls=True).str.head(500)


def replace_rejects(
    workspace: Workspace, scope: Scope, source: str, rejects: pl.DataFrame, *, detail_table: str | None = None
) -> None:
    """Replace the stored rejects of `scope` with `rejects`. `detail_table` also gets them, with all their columns."""
    key = hash_text(rejects.write_csv()) if rejects.height else None
    rejects = rejects.with_columns(source=pl.lit(source))
    with workspace.open_batch(scope, key=key, replace=True) as batch:
        batch.write("rejects", rejects.select("source", "reason", "content", position="line"))
        if detail_table:
            batch.write(detail_table, rejects, collection=scope["collection"])
