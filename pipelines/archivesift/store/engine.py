"""DuckDB connections that work offline and exchange frames with Polars without pyarrow."""

import re
import secrets
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import psutil

from archivesift.store import definitions

if TYPE_CHECKING:
    import duckdb

SETTINGS = {
    "autoinstall_known_extensions": "false",  # No query uses the network.
    "arrow_large_buffer_size": "true",  # Otherwise a result is limited to 2 GB of text.
}
MAX_IDLE_DATABASES = 3
MAX_RETAINED_BYTES = 64 << 20
"""DuckDB returns the memory of finished queries to the system only when their database is closed."""

_COLUMN = re.compile(r'(\w+)"?\s+(\w+)(?:\((.*?)\))?(\[\])?')
_TYPES: dict[str, pl.DataType] = {
    "varchar": pl.String(),
    "blob": pl.Binary(),
    "boolean": pl.Boolean(),
    "integer": pl.Int32(),
    "uinteger": pl.UInt32(),
    "bigint": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "timestamp": pl.Datetime("us"),
}


def connect_in_memory() -> duckdb.DuckDBPyConnection:
    import duckdb  # Deferred: it would cost a process that only writes 15 MB.

    # DuckDB creates it on demand.
    spill_directory = Path(tempfile.gettempdir()) / f"archivesift-{secrets.token_hex(8)}"
    connection = duckdb.connect(config={**SETTINGS, "temp_directory": str(spill_directory)})
    connection.execute("set enable_progress_bar = false; create schema stored; create schema blank")
    return connection


def _read_resident_bytes() -> int:
    return psutil.Process().memory_info().rss


@dataclass(frozen=True)
class Database:
    """An in-memory database, and the select of each view that has been created in it."""

    connection: duckdb.DuckDBPyConnection = field(default_factory=connect_in_memory)
    view_selects: dict[str, str] = field(default_factory=dict)
    initial_resident_bytes: int = field(default_factory=_read_resident_bytes)


_idle_databases: deque[Database] = deque(maxlen=MAX_IDLE_DATABASES)


@contextmanager
def acquire_database(*, is_private: bool = False) -> Iterator[Database]:
    """Yield a database for exclusive use. Unless `is_private`, it comes from a pool and returns to it.

    Connecting and creating views take longer than most queries. A database is not reused after an error, or once
    the process has grown by `MAX_RETAINED_BYTES` since it was opened.
    """
    try:
        database = Database() if is_private else _idle_databases.pop()
    except IndexError:
        database = Database()
    with ExitStack() as stack:
        stack.enter_context(database.connection)
        yield database
        if not is_private and _read_resident_bytes() - database.initial_resident_bytes < MAX_RETAINED_BYTES:
            stack.pop_all()
            _idle_databases.append(database)


def quote_literal(text: str) -> str:
    """Return `text` as a SQL string literal, for statements that take no parameters: views and comments."""
    return "'" + text.replace("'", "''") + "'"


def escape_glob(path: Path) -> str:
    """Return a glob pattern that matches only `path`."""
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))


class ArrowStream:
    """Exposes only a frame's Arrow C interface. Given the frame itself, DuckDB imports pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def create_empty_table(connection: duckdb.DuckDBPyConnection, table: str) -> str:
    """Create `table` without rows in the schema `blank`, and return a select of it."""
    connection.execute(definitions.load_tables()[table].replace("create table ", "create or replace table blank.", 1))
    return f"select *, null::timestamp as loaded_at from blank.{table}"


@cache
def get_schema(table: str) -> pl.Schema:
    """Return the columns that `sql/tables` declares for `table`, and `loaded_at`.

    Asking DuckDB would cost a process that only writes 50 ms and 35 MB.
    """
    statement = re.sub("--.*", "", definitions.load_tables()[table])
    return pl.Schema({**_parse_columns(statement.partition("(")[2]), "loaded_at": _TYPES["timestamp"]})


def _parse_columns(text: str) -> dict[str, pl.DataType]:
    columns = {}
    for name, type_name, fields, brackets in _COLUMN.findall(text):
        dtype = pl.Struct(_parse_columns(fields)) if fields else _TYPES[type_name]
        columns[name] = pl.List(dtype) if brackets else dtype
    return columns


def get_input_schema(table: str) -> dict[str, pl.DataType]:
    """Return the columns of `table` that a writer gives: all but `loaded_at`."""
    return {name: dtype for name, dtype in get_schema(table).items() if name != "loaded_at"}
