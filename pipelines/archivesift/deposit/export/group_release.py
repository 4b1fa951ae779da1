"""Releases a group of waiting PDFs at once, after a person has decided on a random sample of it.

A sample stores the group's members at the time of the draw, and a release covers only those.
"""

import random
import secrets
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from archivesift.crawls.pdf_resolution import add_titles_and_sources
from archivesift.crawls.source_files import read_pdfs
from archivesift.deposit.export.options import WAIT_GROUPS, ReleaseOptions
from archivesift.deposit.export.plan import plan_export
from archivesift.deposit.export.writers import check_output_available, write_directory
from archivesift.documents.labels.decisions import WHOLE_CORPUS
from archivesift.documents.labels.holds import read_holds
from archivesift.documents.labels.journal import flush_decisions
from archivesift.errors import InputError
from archivesift.files.atomic_io import write_file_atomically
from archivesift.files.outputs import format_csv
from archivesift.intervals import Interval, compute_wilson_interval
from archivesift.messages import Message, MessageLike, Operation, RunOperation, SetOption
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.reader import build_hash_frame
from archivesift.store.workspace import Workspace


@dataclass(frozen=True)
class GroupSample:
    sample_id: str
    population_count: int
    decisions: dict[str, bool | None]
    """For each sampled PDF, True if accepted, False if rejected or held, and None if undecided."""

    @property
    def undecided_sha256s(self) -> list[str]:
        return [sha256 for sha256, is_accepted in self.decisions.items() if is_accepted is None]

    @property
    def remaining_count(self) -> int:
        """The number of PDFs in the population that are not in the sample."""
        return self.population_count - len(self.decisions)

    @property
    def precision(self) -> Interval:
        return compute_wilson_interval(sum(map(bool, self.decisions.values())), len(self.decisions))

    def describe(self) -> Message:
        """Return the progress, or the precision once the sample is complete, since a partial one may be biased."""
        size, undecided_count = len(self.decisions), len(self.undecided_sha256s)
        if undecided_count:
            return Message(t"Still to decide: {undecided_count:,} of the {size:,} sampled PDFs.")
        accepted_count, (precision, low, high) = sum(map(bool, self.decisions.values())), self.precision
        return Message(
            t"Of {size:,} sampled PDFs, {accepted_count:,} were accepted and not held. Expect a precision of "
            t"{precision:.0%} (95% interval: {low:.0%} to {high:.0%}) on the other {self.remaining_count:,}, "
            t"so up to {round((1 - low) * self.remaining_count):,} of them may be unfit for deposit."
        )


@dataclass(frozen=True)
class GroupRelease:
    options: ReleaseOptions
    waiting_counts: dict[str, int]
    sample: GroupSample | None = None

    def build_report(self) -> Report:
        report = Report(f"Waiting groups of {self.options.collection}")
        if self.sample:
            return report.add_text(self.sample.describe()).add_text(self._describe_next_step(self.sample))
        if not self.waiting_counts:
            return report.add_text("No group is waiting.")
        rows = [(group, WAIT_GROUPS[group], count) for group, count in self.waiting_counts.items()]
        report.add_table(pl.DataFrame(rows, ["group", "members", "PDFs"], orient="row"))
        return report.add_text("To draw a sample of one, give its name.")

    def _describe_next_step(self, sample: GroupSample) -> MessageLike:
        options = self.options
        if options.confirm:
            return "The group is released. Holds and signs still apply, and PDFs that join it later wait."
        if not sample.undecided_sha256s:
            return t"To release them, {SetOption('confirm', True)}."
        if not options.output:
            return t"Decide on them on the review page, or {SetOption('output', 'sample.csv')} for a sheet."
        remedy = RunOperation(Operation.LOAD_LABELS, (options.output,), {"collection": options.collection})
        return t"Put yes in the column `label` only for a PDF that may be published, else no. Then {remedy}."


def release_group(workspace: Workspace, options: ReleaseOptions, *, by: str = "") -> GroupRelease:
    """Draw a sample of `options.group` unless one is open, or release the group if `options.confirm`."""
    collection, group = options.collection, options.group
    for path in filter(None, (options.output, options.pdfs)):
        check_output_available(path)
    if group and options.confirm:
        return GroupRelease(options, {}, _confirm_release(workspace, collection, group, by))
    groups = plan_export(workspace, collection).groups
    waiting_counts = {name: len(sha256s) for name, sha256s in groups.items()}
    if not group:
        return GroupRelease(options, waiting_counts)
    if options.redraw or group not in read_open_samples(workspace, collection):
        if group not in groups:
            raise InputError(t"No PDF of {collection!r} waits in the group {group!r}.")
        _draw_sample(workspace, collection, group, groups[group], options.size)
    sample = read_open_samples(workspace, collection)[group]
    _write_sample(workspace, sample.undecided_sha256s, options.output, options.pdfs)
    return GroupRelease(options, waiting_counts, sample)


def read_open_samples(workspace: Workspace, collection: str) -> dict[str, GroupSample]:
    """Return each group's latest sample, unless it has been released or none of its PDFs is still loaded."""
    flush_decisions(workspace)
    with workspace.open_reader() as reader:
        held = read_holds(reader, collection).select("sha256")
        query = load_query("documents/open_samples")
        rows = reader.query(query, collection=collection, whole_corpus=WHOLE_CORPUS, held=held)
    return {
        group: GroupSample(sample_id, population.height, decisions)
        for (group, sample_id), population in rows.group_by("wait_group", "sample_id")
        if (decisions := dict(population.filter("is_sampled").select("sha256", "is_accepted").rows()))
    }


def _draw_sample(workspace: Workspace, collection: str, group: str, sha256s: list[str], size: int) -> None:
    shuffled_sha256s = random.sample(sha256s, len(sha256s))
    rows = build_hash_frame(shuffled_sha256s).with_columns(is_sampled=pl.int_range(pl.len()) < size)
    workspace.append_rows(
        {"collection": collection},
        "group_samples",
        rows,
        collection=collection,
        wait_group=group,
        sample_id=secrets.token_hex(8),
    )


def _confirm_release(workspace: Workspace, collection: str, group: str, by: str) -> GroupSample:
    remedy = RunOperation(Operation.RELEASE, (group,), {"collection": collection})
    if not (sample := read_open_samples(workspace, collection).get(group)):
        raise InputError(t"The group {group!r} has no open sample. To draw one, {remedy}.")
    if sample.undecided_sha256s:
        raise InputError(t"The group {group!r} was not released. {sample.describe()}")
    row = {"collection": collection, "sample_id": sample.sample_id, "released_by": by}
    workspace.append_rows({"collection": collection}, "group_releases", pl.DataFrame([row]))
    return sample


def _write_sample(workspace: Workspace, sha256s: list[str], output: Path | None, pdf_directory: Path | None) -> None:
    """Write a label sheet of `sha256s` to `output`, and their files to the directory `pdf_directory`."""
    if pdf_directory and sha256s:
        write_directory(((f"{sha256[:16]}.pdf", data) for sha256, data in read_pdfs(workspace, sha256s)), pdf_directory)
    if output:
        rows = add_titles_and_sources(workspace, build_hash_frame(sha256s)).select("sha256", "title", "source").rows()
        header = ["label", "note", "sha256", "title", "found_at"]
        write_file_atomically(output, format_csv(header, ([None, None, *row] for row in rows)))
