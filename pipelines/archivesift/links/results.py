"""The table that a batch lookup writes, and its rows in the warehouse."""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from archivesift.clock import utc_now
from archivesift.files.outputs import write_frames
from archivesift.files.workbooks import write_workbook
from archivesift.links.journal import UriResult, format_datetime_key
from archivesift.links.rewriting.annotations import ArchivedCopy, Copies, get_copy_key
from archivesift.links.rows import InputRow, InputTable, deduplicate_names
from archivesift.links.verification.selection import count_days_between
from archivesift.store.workspace import Workspace

OUTPUT_SUFFIXES = (".csv", ".parquet", ".xlsx")
COLUMNS = pl.Schema(
    {
        "archived": pl.String(),
        "archives": pl.String(),
        "uri_m": pl.String(),
        "memento_datetime": pl.Datetime("us", "UTC"),
        "days_away": pl.Int64(),
        "skipped": pl.String(),
        "failed": pl.String(),
        "problem": pl.String(),
        "verification": pl.String(),
    }
)


def build_result_rows(table: InputTable, results: Mapping[str, UriResult]) -> pl.DataFrame:
    """Return `COLUMNS` and then `LINK_COLUMNS` for each row of `table`."""
    rows = pl.DataFrame((_build_result_row(row, results.get(row.uri_r or "")) for row in table.rows), COLUMNS)
    return rows.hstack(table.build_link_columns())


def write_results(table: InputTable, rows: pl.DataFrame, output: Path) -> None:
    """Write the input's columns and then `rows`, in the format of the suffix of `output`."""
    if (suffix := output.suffix.lower()) == ".csv":
        rows = rows.with_columns(pl.selectors.datetime().dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    names = deduplicate_names(table.columns.columns, reserved=rows.columns)
    frame = table.columns.rename(dict(zip(table.columns.columns, names, strict=True))).hstack(rows)
    if suffix == ".xlsx":
        write_workbook(frame, output)
    else:
        write_frames([frame], output)


def record_results(workspace: Workspace, rows: pl.DataFrame, output: Path, *, dataset: str) -> None:
    """Store the links of `rows`, without the input's other cells, for the view `link_results`."""
    links = rows.with_row_index("row_number", offset=1).drop_nulls("cited_uri")
    links = links.drop("skipped", "failed", "problem", "cleanings").rename({"cited_uri": "uri_r"})
    links = links.with_columns(
        pl.selectors.datetime().dt.replace_time_zone(None),
        dataset=pl.lit(dataset),
        output_path=pl.lit(os.fsencode(output.absolute()).decode(errors="replace")),
        looked_up_at=pl.lit(utc_now()),
    )
    with workspace.open_batch({"dataset": dataset}) as batch:
        batch.write("link_results", links)


def collect_copies(table: InputTable, results: Mapping[str, UriResult]) -> Copies:
    """Return the memento of each row that is marked `yes`."""
    copies = {}
    for row in table.rows:
        match _build_result_row(row, results.get(row.uri_r or "")):
            case {"archived": "yes", "uri_m": str(uri_m), "memento_datetime": datetime() as memento_datetime}:
                copies[get_copy_key(row)] = ArchivedCopy(uri_m, memento_datetime)
    return copies


def _build_result_row(row: InputRow, result: UriResult | None) -> dict[str, object]:
    if result is None:
        return {"archived": "unknown", "problem": row.problem or "the list of archives changed meanwhile"}
    key = format_datetime_key(row.accept_datetime)
    problems = [row.problem, *(f"{name}: {reason}" for name, reason in result.failed.items())]
    cells: dict[str, object] = {
        "archived": result.get_status(key),
        "verification": result.verdicts.get(key),
        "archives": _join_archive_ids(result.archives),
        "skipped": _join_archive_ids(result.skipped),
        "failed": _join_archive_ids(result.failed),
        "problem": "; ".join(filter(None, problems)) or None,
    }
    if closest := result.closest.get(key):
        captured_at = datetime.fromtimestamp(closest[0], UTC)
        days_away = count_days_between(captured_at, row.accept_datetime) if row.accept_datetime else None
        uri_m = f"{closest[1].partition('#')[0]}#{row.fragment}" if row.fragment else closest[1]
        cells |= {"uri_m": uri_m, "memento_datetime": captured_at, "days_away": days_away}
    return cells


def _join_archive_ids(archive_ids: Iterable[str]) -> str | None:
    return " ".join(name.replace(" ", "%20") for name in archive_ids) or None
