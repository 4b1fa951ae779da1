"""Writes a table as an Excel workbook, in which text is never a formula."""

import re
from pathlib import Path

import openpyxl
import polars as pl
from openpyxl.cell import WriteOnlyCell

from archivesift.errors import InputError
from archivesift.files.atomic_io import write_atomically

MAX_CELL_CHARACTERS = 32_767

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_workbook(frame: pl.DataFrame, path: Path) -> None:
    """Write `frame` to `path`, with datetimes in UTC. Raise `InputError` if a text is too long for a cell."""
    frame = frame.with_columns(pl.selectors.datetime(time_zone="*").dt.replace_time_zone(None))
    for column in frame.select(pl.col(pl.String)):
        if (column.str.len_chars() > MAX_CELL_CHARACTERS).any():
            raise InputError(
                t"The column {column.name!r} has a text of over {MAX_CELL_CHARACTERS:,} characters, which a cell "
                t"of {path} cannot hold. Write a .csv or .parquet file."
            )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"

    def create_cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        # `_xHHHH_` is the format's escape for a character that XML cannot carry.
        cell = WriteOnlyCell(sheet, _INVALID_XML_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", value))
        cell.data_type = "s"
        return cell

    sheet.append(list(map(create_cell, frame.columns)))
    for row in frame.iter_rows():
        sheet.append(list(map(create_cell, row)))
    with write_atomically(path) as temporary_path:
        workbook.save(temporary_path)
