"""Writing tables as CSV or Parquet. CSV cells are escaped against formula injection."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from archivesift.errors import InputError
from archivesift.files.atomic_io import write_atomically
from archivesift.files.paths import is_directory, path_exists

OUTPUT_SUFFIXES = (".csv", ".parquet")
ZSTD_LEVEL = 1  # Against the default of 3, writing takes a third less time, and files are 6% larger.

# A spreadsheet in a semicolon locale starts a cell after each semicolon, even within quotes.
_FORMULA_START = re.compile(r"""(^|;)([\s"]*[=+\-@＝＋－＠])""")


def check_output(
    path: Path, *, inputs: Iterable[str | Path | None] = (), suffixes: Sequence[str] = OUTPUT_SUFFIXES
) -> None:
    """Raise `InputError` if `path` has none of `suffixes`, cannot be written, or is one of `inputs`."""
    if path.suffix.lower() not in suffixes:
        raise InputError(t"Cannot tell a format from the name {path}. End it with {' or '.join(suffixes)}.")
    if not is_directory(path.parent):
        raise InputError(t"The directory {path.parent} does not exist. Create it, or write elsewhere.")
    if is_directory(path):
        raise InputError(t"{path} is a directory. Name a file to write.")
    check_not_input(path, inputs)


def check_not_input(output: Path, inputs: Iterable[str | Path | None]) -> None:
    """Raise `InputError` if `output` exists and is one of `inputs`, a link to one, or inside one."""
    if not path_exists(output):
        return
    ancestors = [output, *output.resolve().parents]
    for source in (Path(source).expanduser() for source in inputs if source):
        if os.path.exists(source) and any(map(source.samefile, ancestors)):  # noqa: PTH110 (accepts URLs)
            raise InputError(t"Writing to {output} would replace one of the inputs. Choose another output.")


def write_frames(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Stream one or more `frames` of one schema to `path`, as CSV or Parquet by its extension."""
    check_output(path)
    write = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
    with write_atomically(path) as temporary_path:
        write(iter(frames), temporary_path)


def _write_csv(frames: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            escaped = pl.col(pl.String).str.replace_all(_FORMULA_START.pattern, "${1}'${2}")
            frame.with_columns(escaped).write_csv(file, include_header=index == 0)


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first = next(frames)
    failures: list[Exception] = []

    def iter_frames(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        try:
            yield from frames
        except Exception as error:  # Polars would wrap it, and the caller could no longer catch it.
            failures.append(error)

    register_io_source(iter_frames, schema=first.schema).sink_parquet(path, compression_level=ZSTD_LEVEL)
    if failures:
        raise failures[0]


def format_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return `rows` as CSV under the header `names`, with the byte-order mark that Excel needs for UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(names)
    writer.writerows(map(_format_cell, row) for row in rows)
    return codecs.BOM_UTF8 + text.getvalue().encode()


def _format_cell(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case float():
            return f"{value:.4f}"
        case tuple():
            return _format_cell("; ".join(value))
    return _FORMULA_START.sub(r"\1'\2", str(value))
