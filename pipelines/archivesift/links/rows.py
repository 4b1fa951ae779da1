"""The input of a batch lookup: its columns, and each row's URI and date."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

import polars as pl

from archivesift.errors import InputError

MAX_ROWS = 1_000_000
LINK_COLUMNS = pl.Schema(
    {
        "cited_uri": pl.String(),
        "cited_in": pl.String(),
        "cleanings": pl.String(),
        "cited_datetime": pl.Datetime("us", "UTC"),
    }
)


class InputRow(NamedTuple):
    """One link of the input, or one input row that has no link."""

    uri_r: str | None
    """The cleaned URI, without its fragment. None if the row cannot be looked up."""
    accept_datetime: datetime | None
    """The cited date, in UTC."""
    problem: str | None
    """Why the row has no `uri_r`, or why its date could not be read."""
    fragment: str | None = None
    """The cited fragment, without `#`."""
    location: str | None = None
    """The link's position in its file, such as `line 4` or `page 2`."""
    cleanings: tuple[str, ...] = ()
    """The changes that turned the input's text into `uri_r`."""


@dataclass(frozen=True)
class InputTable:
    columns: pl.DataFrame
    """The input's cells, as text. A plain list has the single column `uri_r`."""
    rows: list[InputRow]
    """One for each row of `columns`."""

    def build_link_columns(self) -> pl.DataFrame:
        """Return the `LINK_COLUMNS` of each row, which follow the results in the output."""
        cells = [(row.uri_r, row.location, " ".join(row.cleanings) or None, row.accept_datetime) for row in self.rows]
        return pl.DataFrame(cells, LINK_COLUMNS, orient="row")

    def group_datetimes_by_uri(self) -> dict[str, set[datetime | None]]:
        datetimes: dict[str, set[datetime | None]] = {}
        for row in self.rows:
            if row.uri_r:
                datetimes.setdefault(row.uri_r, set()).add(row.accept_datetime)
        return datetimes


def deduplicate_names(names: Iterable[str], *, reserved: Iterable[str] = ()) -> list[str]:
    """Return `names` with a number appended to each repeated or `reserved` one: `title`, `title_2`."""
    used, distinct = set(reserved), []
    for name in (name or "column" for name in names):
        numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
        distinct.append(next(candidate for candidate in numbered if candidate not in used))
        used.add(distinct[-1])
    return distinct


def check_row_count(row_count: int, source: Path | str) -> None:
    if row_count > MAX_ROWS:
        raise InputError(t"{source} has more than {MAX_ROWS:,} rows. Split it.")
