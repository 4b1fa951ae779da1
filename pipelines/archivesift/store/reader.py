"""Queries a snapshot of the tables in an in-memory database, without the warehouse's lock."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from archivesift.store import definitions, engine
from archivesift.store.catalog import SEED_SCOPE, Catalog, make_corruption_error

if TYPE_CHECKING:
    import duckdb


class Reader:
    """Get one from `Workspace.open_reader`. A parameter is bound as `$name`, or as a table if it is a frame."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        view_selects: dict[str, str],
        catalog: Catalog,
        as_of: datetime | None,
    ) -> None:
        self.connection = connection
        self._view_selects = view_selects
        self.as_of = as_of or catalog.get_latest_load_time()
        """Pass this to a later reader to see the same rows again."""
        self._catalog = catalog
        self._load_time_filter = f"where loaded_at <= timestamp '{as_of.isoformat()}'" if as_of else ""
        self._defined: set[str] = set()

    def query(self, sql: str, /, **parameters: Any) -> pl.DataFrame:
        with self.translate_corruption_errors():
            return _cast_decimals(pl.DataFrame(self._build_relation(self.connection, sql, parameters)))

    def stream_query(self, sql: str, /, *, chunk_rows: int = 100_000, **parameters: Any) -> Iterator[pl.DataFrame]:
        """Yield the result of `sql` in frames of at most `chunk_rows`. Other queries may run between frames.

        DuckDB returns up to a million rows at once, so this bounds memory only for narrow rows.
        """
        with self.connection.cursor() as cursor, self.translate_corruption_errors():
            stream = pl.scan_arrow_c_stream(self._build_relation(cursor, sql, parameters))
            yield from map(_cast_decimals, stream.collect_batches(chunk_size=chunk_rows))

    def list_table_paths(self, table: str) -> list[Path]:
        """Return the files of `table` in this snapshot. They are immutable, so they can key a cache."""
        return self._catalog.list_table_paths(table)

    def define_relations(self, relations: Iterable[str], *, is_deferred: bool = False) -> None:
        """Create `relations` in order, except those that an earlier reader of the database left up to date.

        With `is_deferred`, DuckDB binds a view only when a query reads it, so its files are not opened here.
        """
        options = "with (defer_binding)" if is_deferred else ""
        with self.translate_corruption_errors():
            for name in relations:
                if name not in self._defined and self._view_selects.get(name) != (select := self._build_select(name)):
                    self.connection.execute(f"create or replace view {name} {options} as\n{select}")
                    self._view_selects[name] = select
                self._defined.add(name)

    def _build_select(self, name: str) -> str:
        if name in definitions.load_views():
            return definitions.load_views()[name].select
        table = name.removeprefix("stored.")
        paths = ", ".join(
            engine.quote_literal(engine.escape_glob(path)) for path in self._catalog.list_table_paths(table)
        )
        if not paths:
            return engine.create_empty_table(self.connection, table)
        scan = f"read_parquet([{paths}], hive_partitioning = false, union_by_name = true)"
        select = f"select * from {scan} {self._load_time_filter}"
        if any(definitions.hash_schema() in seed.keys for seed in self._catalog.list_with_exact_scope(SEED_SCOPE)):
            return select  # The seed's file has every current column.
        return f"{engine.create_empty_table(self.connection, table)} union all by name {select}"

    def _build_relation(
        self, connection: duckdb.DuckDBPyConnection, sql: str, parameters: dict[str, Any]
    ) -> duckdb.DuckDBPyRelation:
        self.define_relations(definitions.list_dependencies(sql), is_deferred=True)
        values = {}
        for name, value in parameters.items():
            if isinstance(value, pl.DataFrame):
                connection.register(name, engine.ArrowStream(value))
            else:
                values[name] = value
        return connection.sql(sql, params=values or None)

    @contextmanager
    def translate_corruption_errors(self) -> Iterator[None]:
        """Raise `WorkspaceError` instead of a query's error, if a live file is damaged."""
        import duckdb  # Deferred, as in `engine.connect_in_memory`.

        try:
            yield
        except duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException:
            raise
        except (duckdb.Error, pl.exceptions.ComputeError) as error:
            if damaged_path := next(self._catalog.iter_damaged_paths(), None):
                raise make_corruption_error(damaged_path) from error
            raise


def _cast_decimals(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast the decimal columns of `frame`, which come from sums of integers and literals such as 0.5."""
    decimals = ((name, dtype) for name, dtype in frame.schema.items() if isinstance(dtype, pl.Decimal))
    return frame.cast({name: pl.Float64 if dtype.scale else pl.Int64 for name, dtype in decimals})


def build_hash_frame(sha256s: Iterable[str]) -> pl.DataFrame:
    """Return `sha256s` as a one-column frame for a query to join."""
    return pl.DataFrame({"sha256": list(sha256s)}, {"sha256": pl.String})
