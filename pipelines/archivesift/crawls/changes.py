"""Compares crawls, and lists the PDFs that are new, changed at the same URL, or gone."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path

import polars as pl

from archivesift.crawls.options import ChangesOptions
from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.errors import InputError
from archivesift.files.outputs import check_output, write_frames
from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

CHANGES = ("new", "changed", "gone")
CRAWL_GAP_DAYS = 2
"""A longer gap between captures starts a new crawl."""
MAX_REPORT_ROWS = 20

_CORPORA_QUERY = "select distinct corpus from sources order by all"


@dataclass(frozen=True)
class CorpusChanges:
    corpus: str
    comparison: str
    """A description of the two sides that were compared."""
    rows: pl.DataFrame
    """One row per URL or path. For a PDF that is gone, `sha256` is that of its last capture."""
    output: Path | None = None

    @property
    def is_changed(self) -> bool:
        return not self.rows.is_empty()

    def build_report(self) -> Report:
        report = Report(f"Changes in {self.corpus}").add_text(self.comparison)
        if not self.is_changed:
            return report.add_text("No PDF is new, changed or gone.")
        counts = {change: (pl.col("change") == change).sum() for change in CHANGES}
        totals = self.rows.select(**counts).row(0, named=True)
        report.add_text(", ".join(f"{count:,} {change}" for change, count in totals.items()) + ".", is_lead=True)
        sites = self.rows.group_by(pl.col("site").fill_null("(files)")).agg(**counts)
        report.add_table(sites.sort(-pl.sum_horizontal(CHANGES).cast(pl.Int64), "site").head(MAX_REPORT_ROWS))
        # Sample the change types round-robin, so that many new PDFs do not hide one that is gone.
        sample = self.rows.sort(pl.int_range(pl.len()).over("change"), maintain_order=True).head(MAX_REPORT_ROWS)
        sample = sample.sort(pl.col("change").cast(pl.Enum(CHANGES)), "url")
        report.add_table(sample.select("change", pl.col("title").str.head(60), "url"))
        if self.output:
            report.add_text(f"Every change is in {self.output}.")
        elif self.rows.height > MAX_REPORT_ROWS:
            remedy = RunOperation(Operation.LIST_CHANGES, options={"corpus": self.corpus, "output": "FILE"})
            report.add_text(t"These are {MAX_REPORT_ROWS} of them. To write all, {remedy}.")
        return report


def compare_crawls(
    workspace: Workspace, options: ChangesOptions, *, loaded_after: datetime | None = None
) -> CorpusChanges:
    """Compare `options.corpus` with the corpus `options.against`, or else with its earlier captures.

    The earlier captures are those crawled before `options.since`, or loaded by `loaded_after`, or else those before the
    latest crawl. PDFs that are out of scope for `options.collection` are excluded.
    """
    corpus, since, against = options.corpus, options.since, options.against
    collection, output = options.collection, options.output
    _check_names(workspace, corpus, against, collection)
    if output:
        check_output(output, inputs=workspace.list_input_paths())
    start = _to_naive_utc(since) if since else None
    with workspace.open_reader() as reader:
        if not (since or against or loaded_after):
            sql = load_query("documents/latest_crawl_start")
            start = reader.query(sql, corpus=corpus, gap_days=CRAWL_GAP_DAYS).item() or datetime.min
        rows = reader.query(
            load_query("documents/changes"),
            corpus=corpus,
            against=against,
            since=start,
            loaded_after=_to_naive_utc(loaded_after) if loaded_after else None,
            has_since_date=since is not None,
            gap_days=CRAWL_GAP_DAYS,
            collection=collection,
        )
        rows = add_titles_and_sources(reader, rows).drop("source", *([] if collection else ["in_scope", "probability"]))
    rows = rows.select("change", "site", "url", "title", pl.exclude("change", "site", "url", "title"))
    if output:
        write_frames([rows], output)
    scope = f" PDFs that are out of scope for {collection} are left out." if collection else ""
    return CorpusChanges(corpus, _describe_comparison(start, against) + scope, rows, output)


def _check_names(workspace: Workspace, corpus: str, against: str | None, collection: str | None) -> None:
    corpora = workspace.query(_CORPORA_QUERY)["corpus"].to_list()
    if missing_names := [name for name in (corpus, against) if name is not None and name not in corpora]:
        name = missing_names[0]
        loaded = f" Loaded: {', '.join(corpora)}." if corpora else ""
        raise InputError(t"There is no corpus {name!r}. To load it, {RunOperation(Operation.LOAD_DOCUMENTS)}.{loaded}")
    if collection is not None and collection not in workspace.list_tag_values("collection"):
        raise InputError(t"There is no collection {collection!r}. To list them, {RunOperation(Operation.STATUS)}.")


def _to_naive_utc(timestamp: date) -> datetime:
    if not isinstance(timestamp, datetime):
        return datetime.combine(timestamp, time())
    return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp


def _describe_comparison(start: datetime | None, against: str | None) -> str:
    if against:
        return f"The corpus is compared with {against}."
    if start == datetime.min:
        return "The corpus holds one crawl, so every PDF is new."
    period = f"crawled from {start:%Y-%m-%d} on" if start else "just loaded"
    return f"What was {period} is compared with what came before. Only recrawled sites can lose PDFs."
