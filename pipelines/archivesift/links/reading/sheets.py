"""Reads a list or a sheet. Each input row gives one row for each of its links, or one row with a problem."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import polars as pl

from archivesift.errors import InputError
from archivesift.files import tabular
from archivesift.files.containers import Member
from archivesift.files.dates import DateOrder, find_date_order, is_order_ambiguous
from archivesift.files.hyperlinks import Tab, iter_tabs
from archivesift.files.text import decode_head, read_lines
from archivesift.links.reading import headers
from archivesift.links.reading.citations import Citation, clean_target, to_citations
from archivesift.links.reading.dates import extract_date
from archivesift.links.reading.finder import MAX_JOINED_LINES, find_cell_links
from archivesift.links.rows import InputRow, InputTable, check_row_count, deduplicate_names
from archivesift.messages import Message, OptionName, SetOption

log = logging.getLogger(__name__)

_INPUT_PREFIX = "input:"  # Keeps the input's column names apart from `line` and `fault`.
_SKIPPED_LINE = re.compile(r"#(?!N/A|[A-Z]+[!?]$)|[,;]*$")  # `#N/A` and `#REF!` are cell errors, not comments.


@dataclass(frozen=True)
class _Sheet:
    """One list, table or tab."""

    source: str
    cells: pl.DataFrame
    lines: Sequence[int]
    faults: Sequence[str | None]
    location_prefix: str = "line"
    hyperlinks: dict[str, list[str | None]] = field(default_factory=dict)
    """The target of each cell, by column name."""


@dataclass(frozen=True)
class _AllColumns(tabular.Columns):
    """Selects every column of the row that equals `header`, or of any row if `header` is None."""

    header: Sequence[str] | None = None

    def locate(self, header: Sequence[str | None]) -> dict[str, int]:
        if self.header is not None and list(header) != self.header:
            return {}
        names = deduplicate_names((cell or "").strip() for cell in header)
        return {_INPUT_PREFIX + name: index for index, name in enumerate(names)}


def read_sheets(file: Path, datetime_column: str | None, date_order: DateOrder | None) -> InputTable:
    """Read the lists or tables in `file`, skipping empty lines and a list's `#` comments."""
    frames, rows = list[pl.DataFrame](), list[InputRow]()
    for member in tabular.iter_input_members(file):
        for sheet in _iter_sheets(member, file):
            row_indices = []
            for row_index, row in _iter_rows(sheet, datetime_column, date_order):
                row_indices.append(row_index)
                rows.append(row)
                check_row_count(len(rows), file)
            frames.append(sheet.cells[row_indices])
    if not any(row.uri_r for row in rows):
        raise InputError(t"{file} has no valid URI. Give one URI to a line, or a table with a column `url`.")
    cells = pl.concat(frames, how="diagonal")
    if datetime_column and not _find_date_column(cells, column_name := datetime_column):
        raise InputError(
            t"{file} has no column {column_name!r} for {OptionName('datetime_column')}. "
            t"It has {', '.join(cells.columns[:20])}."
        )
    unused = [c.name for c in cells if re.fullmatch(r"column(_\d+)?", c.name) and c.is_null().all()]
    return InputTable(cells.drop(unused), rows)


def _iter_sheets(member: Member, file: Path) -> Iterator[_Sheet]:
    if member.is_workbook:
        yield from filter(None, (_read_tab(tab, member.source) for tab in iter_tabs(member)))
        return
    head_text = decode_head(member)
    has_own_header = head_text.lstrip().startswith(("PAR1", "{")) or member.head.startswith(b"\xd0\xcf\x11\xe0")
    header = None if has_own_header else headers.find_text_header(head_text)
    is_table = has_own_header or header is not None
    columns = _AllColumns({"uri_r": tabular.URI_ALIASES}, header=header)
    chunks, row_count = [], 0
    for chunk in tabular.read_member(member, columns) if is_table else _read_list(member):
        chunks.append(chunk)
        check_row_count(row_count := row_count + chunk.height, file)
    if row_count:
        table = pl.concat(chunks, how="diagonal")
        cells = table.drop("line", "fault").rename(lambda name: name.removeprefix(_INPUT_PREFIX))
        yield _Sheet(member.source, cells, table["line"].to_list(), table["fault"].to_list())


def _read_tab(tab: Tab, source: str) -> _Sheet | None:
    """Return the table in `tab`, or None if it has neither a header nor a link."""
    numbers, rows = list[int](), list[list[str | None]]()
    for number, cells in tab.rows:
        numbers.append(number)
        rows.append(cells)
        check_row_count(len(rows) - 1, source)
    link_indices = [
        index
        for index, cells in enumerate(rows[: tabular.MAX_TITLE_LINES])
        if any(map(headers.has_link, [*cells, *tab.hyperlinks.get(numbers[index], {}).values()]))
    ]
    header_index = headers.find_header_index(rows[: tabular.MAX_TITLE_LINES], link_indices)
    if (
        header_index is None
        and not any(headers.has_link(cell) for cells in rows for cell in cells)
        and not link_indices
    ):
        return None
    header, first_index = ([], 0) if header_index is None else (rows[header_index], header_index + 1)
    indices = [index for index in range(first_index, len(rows)) if rows[index] != header]
    names = deduplicate_names(_get_cell(header, column) or "" for column in range(max(map(len, rows))))
    lines = [numbers[index] for index in indices]
    columns = {name: [_get_cell(rows[index], column) for index in indices] for column, name in enumerate(names)}
    targets = {name: [tab.hyperlinks.get(line, {}).get(column) for line in lines] for column, name in enumerate(names)}
    frame = pl.DataFrame(columns, dict.fromkeys(names, pl.String))
    return _Sheet(source, frame, lines, [None] * len(lines), f"{tab.name}, row", targets) if lines else None


def _get_cell(cells: headers.Cells, index: int) -> str | None:
    return cells[index] if index < len(cells) else None


def _read_list(member: Member) -> Iterator[pl.DataFrame]:
    schema = {"line": pl.Int64, f"{_INPUT_PREFIX}uri_r": pl.String}
    for chunk_index, chunk in enumerate(batched(_iter_list_cells(member), tabular.CHUNK_ROWS, strict=False)):
        cells = chunk if chunk_index else _remove_list_header(chunk, member)
        yield pl.DataFrame(cells, schema, orient="row").with_columns(fault=pl.lit(None, pl.String))


def _iter_list_cells(member: Member) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text. A quoted cell can span lines, and a comma is part of its cell."""
    for frame in read_lines(member):
        lines, next_index = frame["text"].to_list(), 0
        for index, number in enumerate(frame["line"]):
            if index < next_index:
                continue
            text = lines[index]
            if text.startswith('"'):
                following = range(index + 1, min(index + MAX_JOINED_LINES, len(lines))) if text.count('"') % 2 else ()
                last_index = next((other for other in following if lines[other].count('"') % 2), index)
                text, next_index = "\n".join(lines[index : last_index + 1]), last_index + 1
                text = text[1:].removesuffix('"').replace('""', '"')
            if not _SKIPPED_LINE.match(text):
                yield number, text


def _remove_list_header(cells: Sequence[tuple[int, str]], member: Member) -> Sequence[tuple[int, str]]:
    """Return `cells` without a heading and the title above it. Raise `InputError` for a table without a header."""
    for index, (_, text) in enumerate(cells[: tabular.MAX_TITLE_LINES]):
        if headers.is_list_heading(text):
            cells = cells[index + 1 :]
            break
        if any(match.start == 0 for match in find_cell_links(text)):
            break
    first_line = cells[0][1] if cells else ""
    # The cells after the link would be read as a part of it, and it would be reported as never archived.
    if re.match(r'(?!https?://)[^,;\t]*(?:[,;\t][^,;\t]*)*?[,;\t]"?https?://', first_line[:1000]):
        raise InputError(
            t"{member.source} seems to be a table, but its first line, {first_line[:80]!r}, is not a header. "
            t"Give it a header in which the column of URIs is named `url`."
        )
    if len(cells) > 1 and all(re.match(r"\S*[,;]\S", text[:1000]) for _, text in cells):
        log.warning(
            Message(
                t"Each line of {member.source} is read as one URI, though all have a comma or a "
                t"semicolon. If it is a table, give it a header with a column `url`."
            )
        )
    return cells


def _iter_rows(sheet: _Sheet, datetime_column: str | None, order: DateOrder | None) -> Iterator[tuple[int, InputRow]]:
    """Yield each output row, with the index of its input row."""
    empty_cells: list[str | None] = [None] * sheet.cells.height
    columns = {column.name: column.to_list() for column in sheet.cells}
    name = headers.choose_link_column(
        {
            name: [target or cell for cell, target in zip(cells, sheet.hyperlinks.get(name, empty_cells), strict=True)]
            for name, cells in columns.items()
        }
    )
    date_column = _find_date_column(sheet.cells, datetime_column)
    dates = columns[date_column] if date_column else empty_cells
    order = order or _infer_date_order(sheet, dates)
    for index, (cell, target) in enumerate(zip(columns[name], sheet.hyperlinks.get(name, empty_cells), strict=True)):
        location, fault = f"{sheet.location_prefix} {sheet.lines[index]}", sheet.faults[index]
        citations = [] if fault else _read_cell(cell or "", target, location)
        for citation in citations:
            yield index, citation._replace(date=dates[index] or citation.date).to_row(order)
        if not citations:
            problem = fault or ("not a valid URI" if cell else "the row has no URI")
            yield index, InputRow(None, None, problem, location=location)


def _read_cell(cell: str, target: str | None, location: str) -> list[Citation]:
    """Return the citations in `cell`. Its hyperlink's `target` replaces a single link in its text."""
    citations = to_citations(cell, find_cell_links(cell), location)
    if not target or not (link := clean_target(target)) or any(item.link.uri_r == link.uri_r for item in citations):
        return citations
    link = link._replace(cleanings=("hyperlink", *link.cleanings))
    if len(citations) == 1:
        return [citations[0]._replace(link=link)]
    return [Citation(link, target, location), *citations]


def _find_date_column(cells: pl.DataFrame, column_name: str | None) -> str | None:
    indices = tabular.Columns({column_name: ()}).locate(cells.columns) if column_name else {}
    return next((cells.columns[index] for index in indices.values()), None)


def _infer_date_order(sheet: _Sheet, cells: Iterable[str | None]) -> DateOrder | None:
    """Return the order that `cells` show. Raise `InputError` if they show none, and most of them need one."""
    dates = {line: extract_date(cell) for line, cell in zip(sheet.lines, cells, strict=True) if cell}
    order = find_date_order(pl.Series(list(dates.values()), dtype=pl.String)) if dates else None
    ambiguous = [(line, date) for line, date in dates.items() if is_order_ambiguous(date)]
    if order is None and 2 * len(ambiguous) > len(dates):
        line, value = ambiguous[0]
        raise InputError(
            t"{sheet.source}, line {line}: cannot tell whether dates like {value!r} put the day or the month first. "
            t"If the day is first, {SetOption('date_order', 'dmy')}. Otherwise, {SetOption('date_order', 'mdy')}."
        )
    return order
