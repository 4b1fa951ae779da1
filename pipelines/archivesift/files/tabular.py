"""Reading tables and URI lists from CSV, Excel workbooks, Parquet and JSON Lines.

A table becomes frames of stripped strings, with null for an empty cell, and two more columns: the 1-based `line`, and
`fault`, the parse error of an invalid row.
"""

import csv
import io
import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, takewhile
from pathlib import Path

import polars as pl

from archivesift.errors import InputError, reraise_system_error
from archivesift.files.containers import Member, iter_members, iter_stream_members
from archivesift.files.hyperlinks import read_hyperlinks, translate_workbook_errors
from archivesift.files.text import decode_head, read_lines, read_text, split_lines

MAX_TITLE_LINES = 100
"""The number of lines that are searched for the header."""

CHUNK_ROWS = 100_000
CHUNK_CHARACTERS = 8_000_000
"""A chunk ends at about this size, even if it has fewer than `CHUNK_ROWS`."""
SEPARATORS = ",;\t| "
INVALID_CSV = "the row cannot be split into cells"
INVALID_JSON = "the line is not a JSON object"
EXTRA_CELLS = "the row has more cells than the header: quote any cell that holds the separator"

Row = tuple[int, Sequence[str | None], str | None]
"""A line number, its cells, and its parse error."""

URI_ALIASES = ("uri", "url", "original_uri", "original_url", "original", "uris", "urls", "link", "address")
"""Other headings of the `uri_r` column."""
_URI_PREFIX = re.compile(r"""[\s"<]*(?:\w+(?:://|%3A)|[\w-]+(?:\.[\w-]+)+(?:[/:?"]|\s*$))""", re.I)


class MissingColumnError(InputError):
    """No row of a table has all the required headings."""


@dataclass(frozen=True)
class Columns:
    """The columns to read from a table."""

    aliases: Mapping[str, Sequence[str]]
    """Each column's other headings, by priority. Case, spaces and punctuation are ignored."""
    required: Sequence[str] = ()
    includes_links: bool = False
    """Whether a workbook's rows also get their `tab`, and the `hyperlink` of their first linked cell."""
    includes_unread: bool = False
    """Whether to add all other columns as `NUMBER:HEADING`, and a null `line` for each non-empty, headerless tab."""

    def locate(self, header: Sequence[str | None]) -> dict[str, int]:
        """Return the index in `header` of each column of `aliases` that it has."""
        cells = [normalize_heading(cell or "") for cell in header]
        indices: dict[str, int] = {}
        for name, aliases in self.aliases.items():
            if matches := [alias for alias in map(normalize_heading, (name, *aliases)) if alias in cells]:
                indices[name] = cells.index(matches[0])
        return indices

    def select(self, header: Sequence[str | None]) -> dict[str, int]:
        """Return the index in `header` of each column of the frames."""
        indices = self.locate(header)
        unread = (index for index in range(len(header)) if index not in indices.values())
        return indices | {f"{i + 1}:{(header[i] or '').strip()}": i for i in unread if self.includes_unread}

    def is_header(self, row: Sequence[str | None]) -> bool:
        indices = self.locate(row)
        return bool(indices) and all(name in indices for name in self.required)

    def make_missing_error(self, rows: Iterable[Sequence[str | None]], source: str) -> MissingColumnError:
        """Return an error that names a column missing from the best header candidate in `rows`."""
        nonempty_rows = [row for row in rows if any(row)]
        if not nonempty_rows:
            return MissingColumnError(t"{source} is empty. Check that it was saved completely.")
        header = max(nonempty_rows, key=lambda row: len(self.locate(row)))
        name = next((n for n in self.required if n not in self.locate(header)), next(iter(self.aliases)))
        alias_text = f" (or {', '.join(self.aliases[name][:4])})" if self.aliases[name] else ""
        headings = ", ".join(repr(cell[:40]) for cell in header[:12] if cell)
        return MissingColumnError(
            t"{source} has no column {name!r}{alias_text}. Its header has {headings}. Add or rename the column."
        )


def read_sheet(path: Path, columns: Columns, *, name: str | None = None) -> Iterator[pl.DataFrame]:
    """Yield the table at `path` in chunks, omitting absent optional `columns`. Errors call it `name`."""
    with path.open("rb") if name else nullcontext() as stream:
        for member in iter_stream_members(stream, name) if stream and name else iter_members(path):
            yield from read_member(member, columns)


def read_member(member: Member, columns: Columns) -> Iterator[pl.DataFrame]:
    """Like `read_sheet`, for an open `member`."""
    if member.head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(t"{member.source} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if member.head.startswith(b"PAR1"):
        return _read_parquet(member, columns)
    if member.is_workbook:
        return _read_workbook(member, columns)
    if decode_head(member).lstrip().startswith("{"):
        return _read_json_lines(member, columns)
    if re.match(r'\s*\[\s*(\{|\[\s*")', decode_head(member)):
        raise InputError(t"{member.source} is a JSON array. Write it as JSON Lines, as `jq -c '.[]'` does.")
    return _read_separated(member, columns)


def parse_numbers(cells: pl.Expr) -> pl.Expr:
    """Parse `cells` as floats, with a decimal point or comma and digit grouping. Invalid cells become null.

    A single comma is a decimal mark. Only the caller knows whether `1,234` can exceed a thousand.
    """
    stripped = cells.str.replace_all(r"[\s'’]", "")
    return (
        pl.when(stripped.str.contains(r"^\d{1,3}(,\d{3})+(\.\d+|,\d{3})$"))
        .then(stripped.str.replace_all(",", "", literal=True))
        .when(stripped.str.contains(r"^\d{1,3}(\.\d{3})+(,\d+|\.\d{3})$"))
        .then(stripped.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .otherwise(stripped.str.replace(",", ".", literal=True))
        .cast(pl.Float64, strict=False)
    )


@lru_cache(maxsize=4096)  # Each candidate header row is compared with every alias.
def normalize_heading(name: str) -> str:
    """Return the letters and digits of `name`, without the language of DSpace's `dc.title[en_US]`."""
    return re.sub(r"[\W_]+", "", re.sub(r"^(\s*dc[\w.]+)\[.*", r"\1", name[:200].casefold()))


class _CountedText:
    """Iterates over the text of `member` and counts characters, to bound the size of a chunk."""

    def __init__(self, member: Member) -> None:
        self._member, self._character_count = member, 0

    def __iter__(self) -> Iterator[str]:
        for chunk in read_text(self._member):
            self._character_count += len(chunk)
            yield chunk

    def iter_chunks[Item](self, rows: Iterable[Item], max_rows: int) -> Iterator[list[Item]]:
        """Batch `rows`, which are parsed lazily from this text, by `max_rows` and `CHUNK_CHARACTERS`."""
        chunk: list[Item] = []
        for row in rows:
            chunk.append(row)
            if len(chunk) >= max_rows or self._character_count >= CHUNK_CHARACTERS:
                yield chunk
                chunk, self._character_count = [], 0
        if chunk:
            yield chunk


def _read_separated(member: Member, columns: Columns) -> Iterator[pl.DataFrame]:
    text = _CountedText(member)
    lines = split_lines(text, member.source, is_table=True)
    head_lines = list(islice(lines, MAX_TITLE_LINES))
    candidates = [(n, s, _split_cells(line, s)) for n, line in enumerate(head_lines) for s in SEPARATORS]
    # A title line also splits on spaces, so the space has the lowest priority as a separator.
    headers = [candidate for candidate in candidates if _is_separated_header(*candidate[1:], columns)]
    if not headers:
        raise columns.make_missing_error((row for _, s, row in candidates if s != " "), member.source)
    position, separator, header = max(headers, key=lambda h: (h[1] != " ", len(columns.locate(h[2]))))
    rows = _iter_separated_rows(chain(head_lines[position + 1 :], lines), separator, position + 1, member.source)
    for chunk in text.iter_chunks(rows, CHUNK_ROWS):
        yield from _iter_frames(iter(chunk), header, columns)


def _is_separated_header(separator: str, row: list[str], columns: Columns) -> bool:
    return columns.is_header(row) and (separator != " " or len(columns.locate(row)) > 1)


def _split_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:50_000]], delimiter=separator, skipinitialspace=True), [])


def _iter_separated_rows(lines: Iterator[str], separator: str, lines_above: int, source: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = lines_above + reader.line_num + 1
        try:
            if any(cells := next(reader)):
                yield line, tuple(cells), None  # The garbage collector would rescan lists.
        except StopIteration:
            return
        except csv.Error as error:
            if lines_above + reader.line_num > line:
                raise InputError(
                    t"{source}, line {line}: a quotation mark is never closed. Close or remove it."
                ) from error
            yield line, [], f"{INVALID_CSV} ({error})"


def _read_workbook(member: Member, columns: Columns) -> Iterator[pl.DataFrame]:
    """Yield the rows of every worksheet in `member` that has `columns`."""
    import openpyxl  # Deferred: the import takes 0.3 s.

    header_candidates: list[Sequence[str | None]] = []
    has_table = False
    with translate_workbook_errors(member.source):
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles.
            links = read_hyperlinks(member.stream) if columns.includes_links else {}
            workbook = openpyxl.load_workbook(member.stream, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would truncate the table.
            values = enumerate(sheet.iter_rows(values_only=True), start=1)
            rows: Iterator[Row] = ((line, [_to_text(cell) for cell in cells], None) for line, cells in values)
            head_rows = list(islice(rows, MAX_TITLE_LINES))
            header_candidates += (cells for _, cells, _ in head_rows)
            if headers := [row for row in head_rows if columns.is_header(row[1])]:
                has_table = True
                line, header, _ = max(headers, key=lambda row: len(columns.locate(row[1])))
                below = (_merge_overflow(row, len(header)) for row in chain(head_rows[line:], rows))
                for frame in _iter_frames(below, [*header, None], columns):
                    yield _add_links(frame, sheet.title, links) if columns.includes_links else frame
            elif columns.includes_unread and any(any(cells) for _, cells, _ in chain(head_rows, rows)):
                yield pl.DataFrame({"line": [None], "tab": [sheet.title]}, {"line": pl.Int64, "tab": pl.String})
    if not has_table:
        raise columns.make_missing_error(header_candidates, member.source)


def _merge_overflow(row: Row, width: int) -> Row:
    """Return `row` with one merged cell for those beyond the header's `width`."""
    line, cells, error = row
    padding = [None] * (width - len(cells))
    return line, [*cells[:width], *padding, next(filter(None, cells[width:]), None)], error


def _add_links(frame: pl.DataFrame, tab: str, links: Mapping[tuple[str, int], str]) -> pl.DataFrame:
    targets = pl.Series([links.get((tab, line)) for line in frame["line"]], dtype=pl.String)
    return frame.with_columns(tab=pl.lit(tab), hyperlink=targets)


def _read_parquet(member: Member, columns: Columns) -> Iterator[pl.DataFrame]:
    with member.copy_to_temporary_file() as file:
        try:
            table = pl.scan_parquet(file)
            schema = table.collect_schema()
            header = schema.names()
            if not columns.is_header(header):
                raise columns.make_missing_error([header], member.source)
            cells = {name: pl.nth(index).cast(pl.String) for name, index in columns.locate(header).items()}
            for name, index in columns.select(header).items():
                cells.setdefault(name, pl.when(pl.nth(index).is_not_null()).then(_cast_unread(index, schema)))
            table = table.select(**cells).with_row_index("line", offset=1)
            table = table.with_columns(pl.col("line").cast(pl.Int64), fault=pl.lit(None, pl.String))
            yield from map(_normalize_frame, table.collect_batches(chunk_size=CHUNK_ROWS))
        except pl.exceptions.PolarsError as error:
            reraise_system_error(error)
            cause = str(error).partition("\n")[0]
            raise InputError(t"{member.source} cannot be read as Parquet ({cause}). Write it again.") from error


def _cast_unread(index: int, schema: pl.Schema) -> pl.Expr:
    """Return column `index` as text, or the name of its type if it has no text form."""
    dtype = schema.dtypes()[index]
    has_text = not dtype.is_nested() and dtype not in (pl.Binary, pl.Duration)
    return pl.nth(index).cast(pl.String) if has_text else pl.lit(str(dtype))


def _read_json_lines(member: Member, columns: Columns) -> Iterator[pl.DataFrame]:
    text = _CountedText(member)
    lines = enumerate(split_lines(text, member.source, is_table=True), start=1)
    records = ((number, _parse_json_object(line)) for number, line in lines if line.strip())
    keys: dict[str, None] = {}
    for chunk in text.iter_chunks(records, CHUNK_ROWS // 4):
        keys |= dict.fromkeys(key for _, record in chunk for key in record or ())
        if not columns.is_header(header := list(keys)):
            raise columns.make_missing_error([header or ["{"]], member.source)
        selected_keys = [header[index] for index in columns.select(header).values()]
        rows = (_build_json_row(number, record, selected_keys) for number, record in chunk)
        yield from _iter_frames(rows, selected_keys, columns)


def _parse_json_object(line: str) -> dict[str, object] | None:
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        return None
    return record if isinstance(record, dict) else None


def _build_json_row(line: int, record: dict[str, object] | None, keys: list[str]) -> Row:
    if record is None:
        return line, [], INVALID_JSON
    cells = [_to_text(record.get(key)) for key in keys]
    return line, cells, None if any(cells) else "the object has none of the expected keys"


def _to_text(value: object) -> str | None:
    # JSON can encode a lone surrogate, which is invalid in UTF-8.
    return None if value is None else str(value).encode(errors="replace").decode()


def _iter_frames(rows: Iterator[Row], header: Sequence[str | None], columns: Columns) -> Iterator[pl.DataFrame]:
    positions, width = columns.select(header), len(header)
    repeats = (list(header), tuple(header))  # Concatenated files repeat their header.
    schema = {"line": pl.Int64, **dict.fromkeys(positions, pl.String), "fault": pl.String}
    while chunk := list(islice(rows, CHUNK_ROWS)):
        padded = [row if len(row[1]) == width else _pad_row(row, width) for row in chunk if row[1] not in repeats]
        cells = {name: [row[1][index] for row in padded] for name, index in positions.items()}
        data = {"line": [row[0] for row in padded], **cells, "fault": [row[2] for row in padded]}
        yield _normalize_frame(pl.DataFrame(data, schema=schema))


def _pad_row(row: Row, width: int) -> Row:
    line, cells, error = row
    if len(cells) > width and any(cell and cell.strip() for cell in cells[width:]):
        error = EXTRA_CELLS
    return line, (*cells, *[None] * (width - len(cells))), error


def _normalize_frame(frame: pl.DataFrame) -> pl.DataFrame:
    trimmed = frame.with_columns(pl.exclude("line").str.strip_chars().replace("", None))
    return trimmed.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))


_URI_COLUMNS = Columns({"uri_r": URI_ALIASES}, required=["uri_r"])


def read_uri_list(path: Path | None) -> Iterator[pl.DataFrame]:
    """Yield frames of `line` and `uri_r` from `path`, or from standard input if it is None or `-`.

    Empty lines and `#` comments are skipped. URIs are neither validated nor deduplicated.
    """
    for member in iter_input_members(path):
        yield from read_uris(member)


def iter_input_members(path: Path | None) -> Iterator[Member]:
    is_stdin = path is None or str(path) == "-"
    return iter_stream_members(sys.stdin.buffer, "standard input") if is_stdin else iter_members(Path(path or ""))


def is_table(member: Member, columns: Columns) -> bool:
    """Return whether `member` is a table with a header for `columns`, and not a plain list of URIs."""
    head_text = decode_head(member)
    headers = (line.split(s) for line in _get_lines_before_first_uri(head_text) for s in SEPARATORS.strip(" "))
    is_record = member.is_workbook or head_text.lstrip().startswith(("PAR1", "{"))
    return is_record or any(len(row) > 1 and columns.is_header(row) for row in headers)


def read_uris(member: Member) -> Iterator[pl.DataFrame]:
    """Like `read_uri_list`, for an open `member`."""
    if is_table(member, _URI_COLUMNS):
        for frame in read_member(member, _URI_COLUMNS):
            yield frame.select("line", pl.col("uri_r").fill_null(""))
    else:
        # With a single column, a comma is part of its URI whether or not it was quoted.
        above = _get_lines_before_first_uri(decode_head(member))
        titles = [number for number, line in enumerate(above, start=1) if _URI_COLUMNS.is_header([line])]
        yield from _read_lines(member, skip=max(titles, default=0))


def _get_lines_before_first_uri(head_text: str) -> list[str]:
    lines = islice(io.StringIO(head_text, newline=None), MAX_TITLE_LINES)
    return list(takewhile(lambda line: not _URI_PREFIX.match(line), lines))


def _read_lines(member: Member, *, skip: int) -> Iterator[pl.DataFrame]:
    text = pl.col("text")
    unquoted = text.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    for lines in read_lines(member):
        uris = lines.select("line", uri_r=pl.when(text.str.starts_with('"')).then(unquoted).otherwise(text))
        yield uris.filter(pl.col("line") > skip, ~pl.col("uri_r").str.contains(r"^(#|[,;]*$)"))
