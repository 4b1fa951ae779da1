"""Holdings as a table: a row for each URI and archive that holds it."""

import polars as pl

from archivesift.files.containers import Member
from archivesift.files.dates import DateReader
from archivesift.files.tabular import URI_ALIASES, Columns, parse_numbers, read_member
from archivesift.memento.archives import ARCHIVE_ALIASES
from archivesift.messages import SetOption
from archivesift.routing.loading import writer
from archivesift.routing.loading.writer import Dump, DumpSettings

ALIASES = {
    "uri_r": URI_ALIASES,
    "archive_id": ARCHIVE_ALIASES,
    "memento_count": ("mementos", "count", "captures", "num_mementos", "n_mementos", "capture_count"),
    "is_held": ("outcome", "held", "hit"),
    "first_datetime": ("first_memento", "first"),
    "last_datetime": ("last_memento", "last"),
    "polled_at": ("looked_up_at", "polled", "poll_date", "checked_at", "fetched_at"),
}
_URI = ("uri_r", "uri_key", "domain")
_DATES = ("first_datetime", "last_datetime", "polled_at")
_OUTCOMES = {
    **dict.fromkeys(("hit", "held", "true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("miss", "false", "f", "no", "n", "0", "0.0"), False),
    **dict.fromkeys(("error", "unknown", "timeout", "failed"), None),
}


def read_table(member: Member, container: Dump) -> None:
    """Read `member` as a separate dump within `container`. A row with no archive is a miss in all of them."""
    dump, settings = container.create_part(), container.settings
    columns = Columns(ALIASES, required=["uri_r"] if settings.archive_id else ["uri_r", "archive_id"])
    advice = t"{SetOption('date_order', 'dmy')}, or {SetOption('date_order', 'mdy')}."
    dates = DateReader(member.source, settings.date_order, advice)
    content = pl.when(pl.col("reason") == writer.INVALID_URI).then("uri_r").otherwise("content")
    for chunk in read_member(member, columns):
        rows = _parse_cells(chunk, dates, settings)
        accepted, rejects = writer.split_rejects(rows, _build_checks(settings), source=member.source, content=content)
        dump.write("rejects", rejects)
        dump.write("dump_answers", _select_answers(accepted))
        # A rejected row may have been a hit, so its URI's other rows imply no misses.
        rejected_rows = rows.join(rejects, left_on="line", right_on="position", how="semi")
        if settings.archive_id is None:
            dump.write("dump_polls", _select_polls(accepted, rejected_rows["uri_r"]))
        dump.counts.accepted_count += accepted.height
    dump.finish()


def _parse_cells(chunk: pl.DataFrame, dates: DateReader, settings: DumpSettings) -> pl.DataFrame:
    """Parse each column of `chunk`, and keep its raw cells in `NAME_text`."""
    absent = {name: pl.lit(None, pl.String) for name in ALIASES if name not in chunk}
    cells = writer.nullify_placeholders(chunk).with_columns(writer.join_cells(chunk), **absent)
    rows = writer.add_uri_keys(cells).with_columns(pl.col(*ALIASES).name.suffix("_text"))
    rows = dates.read(rows, _DATES).with_columns(
        archive_id=writer.resolve_archive_names(rows["archive_id"], settings.archives),
        memento_count=_parse_counts(pl.col("memento_count")),
    )
    is_named = pl.col("archive_id_text").is_not_null() if "archive_id" in chunk else pl.lit(True)
    implied = pl.coalesce(pl.col("memento_count") > 0, is_named)
    declared = pl.col("is_held").str.to_lowercase().replace_strict(_OUTCOMES, default=None, return_dtype=pl.Boolean)
    return rows.with_columns(
        is_held=declared if "is_held" in chunk else implied,
        archive_id=pl.coalesce("archive_id", pl.lit(settings.archive_id, pl.String)),
    )


def _parse_counts(cells: pl.Expr) -> pl.Expr:
    is_grouped = cells.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$")
    number = parse_numbers(pl.when(is_grouped).then(cells.str.replace_all("[.,]", "")).otherwise(cells))
    return pl.when(number >= 0, number == number.floor()).then(number).cast(pl.Int64, strict=False)


def _build_checks(settings: DumpSettings) -> dict[str, pl.Expr]:
    def is_unreadable(name: str) -> pl.Expr:
        return pl.col(f"{name}_text").is_not_null() & pl.col(name).is_null()

    has_no_archive, is_held = pl.col("archive_id").is_null(), pl.col("is_held")
    return {
        "the row has no URI": pl.col("uri_r").is_null(),
        writer.INVALID_URI: pl.col("uri_key").is_null(),
        "archive_id is not the name of one archive": is_unreadable("archive_id"),
        "the row is about another archive than the one given": (
            pl.col("archive_id") != pl.lit(settings.archive_id, pl.String)
        ),
        "memento_count is not a whole number from 0 up": is_unreadable("memento_count"),
        "the outcome is not hit, miss or error": ~pl.col("is_held_text").str.to_lowercase().is_in(list(_OUTCOMES)),
        "the outcome contradicts memento_count": is_held != (pl.col("memento_count") > 0),
        "the row names no archive, and is not a miss": has_no_archive & is_held.fill_null(True),
        **{f"{name} is not a date": is_unreadable(name) for name in _DATES},
        "polled_at is in the future": pl.col("polled_at") > settings.max_datetime,
    }


def _select_answers(rows: pl.DataFrame) -> pl.DataFrame:
    count = pl.when(pl.col("is_held")).then("memento_count").otherwise(0)
    return rows.drop_nulls("archive_id").select(*_URI, "archive_id", "is_held", *_DATES, memento_count=count)


def _select_polls(rows: pl.DataFrame, rejected_uris: pl.Series) -> pl.DataFrame:
    has_no_archive = pl.col("archive_id").is_null()
    is_certain = pl.col("is_held").is_not_null() & ~pl.col("uri_r").is_in(rejected_uris.implode())
    polls = rows.filter(has_no_archive | is_certain).select(*_URI, "polled_at", is_complete=has_no_archive)
    return polls.unique(maintain_order=True)
