"""The hyperlink targets of workbook cells, whose text is often only a title."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from archivesift.errors import InputError, reraise_system_error
from archivesift.files.containers import Member

_OPERAND = r'"(?:[^"]|"")*+"|\$?[A-Z]{1,3}\$?[1-9]\d{0,5}\b'
_FORMULA = re.compile(rf"=\s*HYPERLINK\(\s*((?:{_OPERAND})(?:\s*&\s*(?:{_OPERAND}))*)\s*[,;)]", re.IGNORECASE)


class Tab(NamedTuple):
    name: str
    rows: Iterator[tuple[int, list[str | None]]]
    """The number and the stripped cells of each row that has a value or a hyperlink."""
    hyperlinks: Mapping[int, Mapping[int, str]]
    """Targets by row number and column index."""


def iter_tabs(member: Member) -> Iterator[Tab]:
    """Yield each tab of the workbook `member`. Raise `InputError` if it is damaged."""
    import openpyxl  # Deferred: the import takes 0.3 s.

    with (
        translate_workbook_errors(member.source),
        warnings.catch_warnings(action="ignore"),
    ):  # openpyxl warns about styles.
        targets = _read_targets(member.stream)
        workbook = openpyxl.load_workbook(member.stream, read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        hyperlinks = targets.get(sheet.title, {})
        yield Tab(sheet.title, _iter_rows(sheet, hyperlinks, member.source), hyperlinks)


def read_hyperlinks(workbook: IO[bytes]) -> dict[tuple[str, int], str]:
    """Return the first hyperlink target in each row of `workbook`, by tab name and row number."""
    tabs = _read_targets(workbook)
    return {(name, number): row[min(row)] for name, rows in tabs.items() for number, row in rows.items()}


def _iter_rows(
    sheet: Any, hyperlinks: Mapping[int, Mapping[int, str]], source: str
) -> Iterator[tuple[int, list[str | None]]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would truncate the table.
    with translate_workbook_errors(source):
        for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            targets = hyperlinks.get(number, {})
            # A formula has no value until a spreadsheet program has calculated it.
            cells = [targets.get(i) if value is None else str(value).strip() or None for i, value in enumerate(values)]
            if any(cells):
                yield number, cells


@contextmanager
def translate_workbook_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, SyntaxError, TypeError, ValueError, zipfile.BadZipFile) as error:
        reraise_system_error(error)
        raise InputError(t"{source} is a damaged workbook ({error}). Save it again.") from error


def _read_targets(workbook: IO[bytes]) -> dict[str, dict[int, dict[int, str]]]:
    """Return the hyperlink targets in `workbook`, by tab name, row number and column index."""
    import openpyxl  # Deferred: the import takes 0.3 s.

    targets: dict[str, dict[int, dict[int, str]]] = {}
    # openpyxl's read-only mode omits hyperlinks, and a full load is costly.
    if _has_hyperlinks(workbook):
        for sheet in openpyxl.load_workbook(workbook).worksheets:
            for cell in [cell for row in sheet.iter_rows() for cell in row if cell.value is not None]:
                if target := _get_target(cell):
                    targets.setdefault(sheet.title, {}).setdefault(cell.row, {})[cell.column - 1] = target
    return targets


def _get_target(cell: Any) -> str | None:
    """Return the target of a hyperlink, or of a formula that concatenates strings and constant cells."""
    if (hyperlink := cell.hyperlink) and hyperlink.target:
        return f"{hyperlink.target}#{hyperlink.location}" if hyperlink.location else str(hyperlink.target)
    if not (formula := _FORMULA.match(str(cell.value))):
        return None
    parts = []
    for operand in re.findall(_OPERAND, formula[1], re.IGNORECASE):
        if operand.startswith('"'):
            parts.append(operand[1:-1].replace('""', '"'))
        elif (referenced := cell.parent[operand.replace("$", "")]).value is None or referenced.data_type == "f":
            return None
        else:
            parts.append(str(referenced.value))
    return "".join(parts)


def _has_hyperlinks(workbook: IO[bytes]) -> bool:
    with zipfile.ZipFile(workbook) as archive:
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as part:
                if any(b"hyperlink" in chunk.lower() for chunk in iter(partial(part.read, 1 << 22), b"")):
                    return True
    return False
