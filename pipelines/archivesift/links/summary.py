"""The summary of a batch lookup: its counts, advice and chart."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from archivesift.links.journal import UriResult, get_journal_path
from archivesift.links.verification.verdicts import Verdict
from archivesift.memento.client.failures import FailureReason
from archivesift.messages import MessageLike, Rerun, SetOption
from archivesift.reports.charts import COLOURS, create_figure
from archivesift.reports.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_YEAR_LABELS = 20

_COPY_COLOURS = {"good": COLOURS[0], "bad": COLOURS[1], "missing": COLOURS[6], "unknown": "#c5cbd3"}


@dataclass(frozen=True)
class BatchLookupResult:
    """The counts are of rows, and cover the earlier runs that this one resumed."""

    output: Path
    uri_count: int
    resumed_uri_count: int
    request_count: int
    """Requests for lists of captures, which a budget limits."""
    verification_request_count: int
    yes_count: int
    no_count: int
    unlikely_count: int
    unknown_count: int
    """Rows that another run may resolve. Invalid rows are excluded."""
    refused_count: int
    """Unknown rows whose only failure reason is `refused_uri`."""
    unchecked_count: int
    """Unknown rows with a capture that could not be replayed."""
    invalid_count: int
    expected_miss_count: float
    archives: pl.DataFrame
    rejections: pl.DataFrame
    copies_by_year: pl.DataFrame

    @classmethod
    def from_results(
        cls, rows: pl.DataFrame, results: Mapping[str, UriResult], output: Path, *, resumed_uri_count: int
    ) -> BatchLookupResult:
        """Summarize `rows`, which `build_result_rows` returned."""
        links = rows.drop_nulls("cited_uri")
        uris, counts = set(links["cited_uri"]), Counter(links["archived"])

        def list_results(frame: pl.DataFrame) -> list[UriResult]:
            return [results[uri_r] for uri_r in frame["cited_uri"] if uri_r in results]

        reasons = (set(result.failed.values()) for result in list_results(links.filter(archived="unknown")))
        uri_results = [results[uri_r] for uri_r in results.keys() & uris]
        rejected = links.filter(pl.col("archived") != "yes").drop_nulls("verification")
        return cls(
            output=output,
            uri_count=len(uris),
            resumed_uri_count=resumed_uri_count,
            request_count=sum(result.request_count for result in uri_results),
            verification_request_count=sum(result.verification_request_count for result in uri_results),
            yes_count=counts["yes"],
            no_count=counts["no"],
            unlikely_count=counts["unlikely"],
            unknown_count=counts["unknown"],
            refused_count=sum(row_reasons == {FailureReason.REFUSED_URI.value} for row_reasons in reasons),
            unchecked_count=rejected.filter(verification=Verdict.ARCHIVE_FAILED.value).height,
            invalid_count=rows.height - links.height,
            expected_miss_count=sum(r.miss_probability for r in list_results(links.filter(archived="unlikely"))),
            archives=_count_by_archive(list_results(links)),
            rejections=rejected.group_by("verification").len("rows").sort("verification"),
            copies_by_year=_count_copies_by_year(links),
        )

    @property
    def is_changed(self) -> bool:
        return self.uri_count > self.resumed_uri_count

    def build_report(self) -> Report:
        row_count = self.yes_count + self.no_count + self.unlikely_count + self.unknown_count + self.invalid_count
        unlikely = f", {self.unlikely_count:,} unlikely" if self.unlikely_count else ""
        report = Report("Lookup").add_text(
            t"Wrote {_format_row_count(row_count)} to {self.output}: {self.yes_count:,} archived, "
            t"{self.no_count:,} not archived{unlikely} and {self.unknown_count + self.invalid_count:,} unknown.",
            is_lead=True,
        )
        report.add_text(
            t"Distinct URIs: {self.uri_count:,}. Requests to find captures: {self.request_count:,}, "
            t"which is {self.request_count / max(self.uri_count, 1):.2f} for each. "
            t"Requests to verify them: {self.verification_request_count:,}."
        )
        if self.resumed_uri_count:
            report.add_text(t"An earlier run had resolved {self.resumed_uri_count:,} of the URIs.")
        report.add_table(self.archives, "The rows that each archive holds, was skipped for, and failed for:")
        if self.rejections.height:
            report.add_table(self.rejections, "The rows that have captures, of which none was accepted:")
        for advice in self._iter_advice():
            report.add_text(advice)
        caption = "Links by the year of the citation. A bad link has captures, but none was accepted."
        return report.add_chart(partial(_draw_copies_by_year, self.copies_by_year), caption)

    def _iter_advice(self) -> Iterable[MessageLike]:
        if self.unlikely_count:
            yield (
                t"Some archives were skipped for {_format_row_count(self.unlikely_count)} marked `unlikely`. The "
                t"router estimates that about {self.expected_miss_count:,.0f} of those are archived after all. "
                t"To ask the skipped archives, {SetOption('thorough', True)}."
            )
        if self.invalid_count:
            yield f"{_format_row_count(self.invalid_count)} could not be looked up. The column `problem` says why."
        if self.unknown_count:
            yield (
                t"Archives failed for {_format_row_count(self.unknown_count)} marked `unknown`. "
                t"To retry only those, {Rerun()}. To restart instead, delete {get_journal_path(self.output)}."
            )
        if self.refused_count:
            yield (
                t"For {self.refused_count:,} of them, an archive refuses the URI, as Wayback does for an excluded "
                t"site. Another run is unlikely to change that."
            )
        if self.unchecked_count:
            yield (
                t"For {self.unchecked_count:,} of them, an archive lists a capture but did not replay it. "
                t"To accept captures unchecked, {SetOption('no_verify', True)}."
            )


def _count_by_archive(row_results: list[UriResult]) -> pl.DataFrame:
    counts = {
        "holds": Counter(name for result in row_results for name in result.archives),
        "skipped": Counter(name for result in row_results for name in result.skipped),
        "failed": Counter(name for result in row_results for name in result.failed),
    }
    names = sorted(set().union(*counts.values()), key=lambda name: (-counts["holds"][name], name))
    columns = {title: [counter[name] for name in names] for title, counter in counts.items()}
    return pl.DataFrame({"archive_id": names, **columns})


def _count_copies_by_year(links: pl.DataFrame) -> pl.DataFrame:
    """Count `links` by cited year, which is null for an undated one. A capture beyond `max_days` is missing."""
    is_absent = pl.col("archived").is_in(["no", "unlikely"])
    is_rejected = (pl.col("verification") != Verdict.TOO_FAR.value).fill_null(False)
    counts = links.group_by(year=pl.col("cited_datetime").dt.year()).agg(
        good=(pl.col("archived") == "yes").sum(),
        bad=(is_absent & is_rejected).sum(),
        missing=(is_absent & ~is_rejected).sum(),
        unknown=(pl.col("archived") == "unknown").sum(),
    )
    return counts.sort("year", nulls_last=True)


def _draw_copies_by_year(counts: pl.DataFrame) -> Figure:
    from matplotlib.ticker import MaxNLocator

    figure, [axes] = create_figure()
    positions, bottoms = range(counts.height), pl.zeros(counts.height, pl.Int64, eager=True)
    for name, colour in _COPY_COLOURS.items():
        axes.bar(positions, counts[name], bottom=bottoms, color=colour, label=name)
        bottoms += counts[name]
    labels = counts["year"].cast(pl.String).fill_null("no date").to_list()
    step = -(counts.height // MAX_YEAR_LABELS + 1)
    axes.set_xticks(positions[::step], labels[::step], rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="Year of the citation", ylabel="Links", ylim=(0, 1.05 * max(bottoms, default=1)))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="x", visible=False)
    figure.legend(frameon=False, loc="outside upper center", ncols=len(_COPY_COLOURS))
    return figure


def _format_row_count(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"
