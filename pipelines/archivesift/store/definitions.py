"""Loads the table, view, check and query definitions in `sql/`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from archivesift.files.atomic_io import hash_text
from archivesift.files.paths import is_directory, list_directory

_PACKAGE = Path(__file__).parents[1]
# The directory is inside the package in a wheel, and at the root in a checkout.
SQL_DIRECTORY = _PACKAGE / "sql" if is_directory(_PACKAGE / "sql") else _PACKAGE.parents[1] / "sql"

_COMMENT = re.compile(r"--.*")
_COLUMN_COMMENT = re.compile(r"--\s{2,}(\w+): (.+)")
_NAME = re.compile(r"(?:\bstored\.)?\w+")


@dataclass(frozen=True)
class View:
    """A file of `sql/views`: a select under a header that describes a row, then each column."""

    name: str
    select: str
    comment: str
    column_comments: dict[str, str]


@cache
def load_tables() -> dict[str, str]:
    """Return the `create table` statement of each stored table."""
    return _read_sql_files("tables")


@cache
def load_views() -> dict[str, View]:
    return {name: _parse_view(name, text) for name, text in _read_sql_files("views").items()}


def load_checks(subject: str) -> dict[str, str]:
    """Return the data checks of `subject` ("routing" or "documents"). Each selects the offending rows."""
    return _read_sql_files(f"checks/{subject}")


@cache
def load_query(name: str) -> str:
    """Return the SQL of `sql/queries/NAME.sql`, for a `name` such as "routing/held_pairs"."""
    return (SQL_DIRECTORY / "queries" / f"{name}.sql").read_text(encoding="utf-8")


@cache
def hash_schema() -> str:
    """Return a short hash that changes with any table or view."""
    return hash_text(repr((load_tables(), load_views(), load_query("store/live_rows"))))[:16]


def list_relations() -> list[str]:
    """Return the name of every stored table and view, in topological order."""
    return list_dependencies(" ".join([*(f"stored.{table}" for table in load_tables()), *load_views()]))


def list_dependencies(sql: str) -> list[str]:
    """Return the stored tables and views that `sql` may read, in topological order."""
    seen: set[str] = set()

    def visit(text: str) -> Iterator[str]:
        for name in _NAME.findall(_COMMENT.sub("", text).lower()):
            if name in seen:
                continue
            seen.add(name)
            if name in load_views():
                yield from visit(load_views()[name].select)
                yield name
            elif name.startswith("stored.") and name.removeprefix("stored.") in load_tables():
                yield name

    return list(visit(sql))


def parse_header(sql: str) -> str:
    """Return the leading comment of `sql`, without its column comments."""
    lines = (line for line in _get_header_lines(sql) if not _COLUMN_COMMENT.match(line))
    return " ".join(line.removeprefix("--").strip() for line in lines).strip()


def _get_header_lines(sql: str) -> list[str]:
    match = re.match(r"(--.*\n)*", sql)
    return match[0].splitlines() if match else []


def _parse_view(name: str, text: str) -> View:
    matches = filter(None, map(_COLUMN_COMMENT.match, _get_header_lines(text)))
    return View(name, text.strip().removesuffix(";"), parse_header(text), {m[1]: m[2] for m in matches})


def _read_sql_files(directory: str) -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in list_directory(SQL_DIRECTORY / directory, "*.sql")}
