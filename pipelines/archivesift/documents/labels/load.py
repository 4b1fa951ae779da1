"""Loads decisions on which PDFs are in scope, from a label sheet or for a whole corpus."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from archivesift.crawls.sources.files import to_source_name
from archivesift.documents.labels.collections import check_corpus, describe_new_collection, list_collection_names
from archivesift.documents.labels.decisions import WHOLE_CORPUS
from archivesift.documents.labels.holds import hold_corpus, read_held_corpora
from archivesift.documents.labels.journal import flush_decisions
from archivesift.documents.labels.options import LabelOptions, LabelSheetOptions
from archivesift.documents.labels.sheet import (
    IDENTIFIER_COLUMNS,
    MAX_REPORTED_REJECTS,
    NOTE_ALIASES,
    Sheet,
    add_rejects,
    add_unread_notice,
    build_content,
    check_any_usable,
    explain_mismatch,
    match_rows,
    parse_booleans,
    read_rows,
)
from archivesift.documents.labels.unapplied import (
    add_row_keys,
    compute_row_key,
    find_revised_keys,
    read_settled_keys,
    settle_rows,
    store_unapplied_rows,
)
from archivesift.documents.labels.uploads import (
    CONFLICT,
    UndoResult,
    find_latest_upload,
    record_upload,
    undo_upload,
)
from archivesift.errors import InputError
from archivesift.files.atomic_io import hash_file, hash_text
from archivesift.messages import Operation, RunOperation, SetOption
from archivesift.reports.report import Report
from archivesift.store.definitions import load_query
from archivesift.store.layout import validate_name
from archivesift.store.locks import Lock
from archivesift.store.workspace import Workspace

RANDOM_SAMPLE_MARKER = "at random"
"""The value that `draw_sample` writes in the column `drawn`."""
SITE_SAMPLE_MARKER = "for its site"
"""The value for a row that `draw_sample` added to cover a site, which is never a random draw."""
INVALID_LABEL = "the label is not one of 1/0, yes/no, true/false or in/out"
CONTRADICTION = "another row contradicts it, for the same PDF"

_OPTIONAL_COLUMNS = {
    "note": NOTE_ALIASES,
    "decided_by": ("labelled_by", "labeled_by", "reviewer", "annotator"),
    "drawn": (),
    "row_key": (),
}
_DOWNLOAD_COLUMNS = ("from_tab", "from_row", "problem")
"""Columns that a download of unapplied rows has beside `row_key`, only for people to read."""
_RECORD_COLUMNS = ("authors", "publisher", "abstract", "series", "doi", "isbn", "issn")
"""Columns of an export. A sheet with them may contain corrections, which loading labels does not apply."""
_LABEL_ALIASES = ("in_scope", "is_in_scope", "scope", "decision", "labels")
_IN_SCOPE_WORDS = "in inscope include included keep accept accepted positive relevant"
_OUT_OF_SCOPE_WORDS = "out outofscope notinscope exclude excluded reject rejected negative irrelevant"


@dataclass(frozen=True)
class LabelLoadResult:
    """The outcome of loading a label sheet. Each row is accepted, blank or rejected."""

    collection: str
    row_count: int
    accepted_count: int
    blank_count: int
    new_count: int
    """Decisions that no sheet had given before."""
    rejects: tuple[tuple[int, str, str], ...]
    """The line, reason and content of each rejected row."""
    in_scope: int
    out_of_scope: int
    conflict_count: int = 0
    """The rejected rows that contradict a decision made on the review page."""
    outdated_lines: tuple[int, ...] = ()
    """The rows that repeat an earlier sheet, for PDFs that were decided otherwise since."""
    ignored_columns: tuple[str, ...] = ()
    settled_count: int = 0
    """The rejected rows that were corrected or dismissed after an earlier load."""
    other_collections: tuple[str, ...] | None = None
    """If this load created the collection, the names of those that existed."""

    @property
    def is_changed(self) -> bool:
        return self.new_count > 0

    @property
    def has_unapplied_cells(self) -> bool:
        return bool(self.rejects or self.outdated_lines or self.ignored_columns)

    def build_report(self, *, max_rejects: int = MAX_REPORTED_REJECTS) -> Report:
        report = _start_report(self.collection, self.other_collections).add_text(
            f"Rows: {self.row_count:,}. Kept: {self.accepted_count:,} (new: {self.new_count:,}). "
            f"Left blank: {self.blank_count:,}. Set aside: {len(self.rejects):,}."
        )
        if self.settled_count:
            report.add_text(t"Rows set aside that were corrected or dismissed before: {self.settled_count:,}.")
        if lines := ", ".join(map(str, self.outdated_lines[:10])):
            report.add_text(
                t"Rows that repeat an earlier sheet, for PDFs that were decided otherwise since: "
                t"{len(self.outdated_lines):,} (row numbers: {lines}). The later decisions stand."
            )
        if self.conflict_count:
            report.add_text(
                t"Rows that contradict a decision made on the review page: {self.conflict_count:,}. "
                t"They were not applied. To apply them, {SetOption('overrule', True)}."
            )
        add_unread_notice(report, self.ignored_columns)
        if {name.lower() for name in self.ignored_columns} & set(_RECORD_COLUMNS):
            remedy = RunOperation(Operation.DESCRIBE, options={"corrections": None})
            report.add_text(t"A label sheet changes no record. To correct records, {remedy}.")
        report.add_text(_describe_totals(self.in_scope, self.out_of_scope))
        rejects = pl.DataFrame(self.rejects, ["line", "reason", "content"], orient="row")
        add_rejects(report, rejects, max_rejects)
        return report


@dataclass(frozen=True)
class CorpusLabelResult:
    collection: str
    corpus: str
    new_count: int
    rejected_count: int
    """The PDFs that were already labelled out of scope, and remain so."""
    in_scope: int
    out_of_scope: int
    is_held: bool
    other_collections: tuple[str, ...] | None = None
    """If these labels created the collection, the names of those that existed."""

    def build_report(self) -> Report:
        report = _start_report(self.collection, self.other_collections)
        report.add_text(f"PDFs of {self.corpus} newly marked in scope: {self.new_count:,}.")
        if self.rejected_count:
            report.add_text(f"PDFs that someone had put out of scope, and that stay so: {self.rejected_count:,}.")
        if self.is_held:
            options = {"corpus": self.corpus, "collection": self.collection, "release": True}
            report.add_text(
                t"The corpus is held, so no deposit will have its PDFs or their copies. "
                t"To deposit them, {RunOperation(Operation.HOLD, options=options)}."
            )
        return report.add_text(_describe_totals(self.in_scope, self.out_of_scope))


def change_labels(
    workspace: Workspace, options: LabelOptions, *, by: str = ""
) -> LabelLoadResult | CorpusLabelResult | UndoResult:
    """Load or undo the labels of `options.file`, or else of `options.corpus`."""
    file, corpus, collection = options.file, options.corpus, options.collection
    if options.undo:
        source = to_source_name(file, workspace.root) if file else WHOLE_CORPUS + corpus
        return undo_upload(workspace, collection, find_latest_upload(workspace, collection, source).number, by=by)
    if file:
        return load_labels(workspace, file, collection=collection, options=options)
    return label_corpus(workspace, corpus=corpus, collection=collection, deposit=options.deposit, by=by)


def load_labels(
    workspace: Workspace,
    file: Path,
    *,
    collection: str,
    options: LabelSheetOptions | None = None,
    source: str | None = None,
    strict: bool = True,
) -> LabelLoadResult:
    """Load the label sheet `file`, which names PDFs by hash, URL or file name.

    Rows whose PDF is not loaded are rejected, and retried when the file is loaded again. Rows that contradict a
    decision on the review page are rejected unless `options.overrule`. `source` is the display name of a temporary
    file. If `strict`, a file with no usable row is an error.
    """
    options = options or LabelSheetOptions()
    validate_name(collection, "collection")
    table = read_label_rows(Path(file), options, source=source)
    source = source or to_source_name(file, workspace.root)
    rows = _validate_rows(workspace, table.rows)
    is_sampled = pl.col("drawn").str.to_lowercase().eq_missing(RANDOM_SAMPLE_MARKER)
    is_site_row = pl.col("drawn").str.to_lowercase().eq_missing(SITE_SAMPLE_MARKER)
    rows = rows.with_columns(is_random=(is_sampled | options.random) & ~is_site_row)
    is_usable = pl.col("reason").is_null() & pl.col("in_scope").is_not_null()
    sheet = _to_decisions(rows.filter(is_usable))
    settings = repr((hash_file(Path(file)), options.label_column, options.group_column, options.random))
    with workspace.lock(Lock.LABELS, collection):
        flush_decisions(workspace)
        other_collections, settled_keys = (
            _list_others_if_new(workspace, collection),
            read_settled_keys(workspace, collection),
        )
        query = load_query("documents/new_decisions")
        outcomes = workspace.query(query, sheet=sheet, collection=collection, source=source, corpus_prefix=WHOLE_CORPUS)
        if not options.overrule:
            outcomes = _mark_settled_conflicts(outcomes, settled_keys)
        is_applied = pl.col("outcome").is_in(["new", "conflict"] if options.overrule else ["new"])
        conflicting = outcomes.filter(~is_applied, outcome="conflict")["sha256"]
        is_conflict = is_usable & pl.col("pdf").is_in(conflicting.implode())
        rows = rows.with_columns(
            reason=pl.when(is_conflict).then(pl.lit(CONFLICT)).otherwise("reason"), is_conflict=is_conflict
        )
        only_match = pl.when(pl.col("matches").list.len() == 1).then(pl.col("matches").list.first())
        rejects = add_row_keys(rows.drop_nulls("reason").with_columns(pdf=only_match))
        store_unapplied_rows(workspace, collection, source, rejects)
        if sheet.is_empty() and (strict or rejects.is_empty()):
            check_any_usable(source, rejects, row_count=rejects.height)
            column = options.label_column
            raise InputError(t"The column {column!r} of {source} is blank. Fill it in with yes or no.")
        new = outcomes.filter(is_applied).drop("outcome")
        record_upload(workspace, collection, source, new, key=hash_text(settings)[:20])
        corrected_keys = set(rows["row_key"].drop_nulls())
        if new.height:
            corrected_keys |= find_revised_keys(workspace, collection, source, sheet.select("sha256"))
        settle_rows(workspace, collection, source, corrected_keys - set(rejects["row_key"]))
    accepted_count, is_download = rows.filter(is_usable).height, rows["row_key"].is_not_null().any()
    outdated = outcomes.filter(outcome="outdated")["sha256"]
    return LabelLoadResult(
        collection=collection,
        row_count=rows.height,
        accepted_count=accepted_count,
        blank_count=rows.height - accepted_count - rejects.height,
        new_count=new.height,
        rejects=tuple(rejects.select("line", "reason", "content").rows()),
        conflict_count=int(rejects["is_conflict"].sum()),
        outdated_lines=tuple(rows.filter(is_usable, pl.col("pdf").is_in(outdated.implode()))["line"]),
        ignored_columns=tuple(name for name in table.unread if not (is_download and name in _DOWNLOAD_COLUMNS)),
        settled_count=int(rejects["row_key"].is_in(settled_keys).sum()),
        other_collections=other_collections if new.height else None,
        **_count_labels(workspace, collection),
    )


def label_corpus(
    workspace: Workspace, *, corpus: str, collection: str, deposit: bool = False, by: str = ""
) -> CorpusLabelResult:
    """Label all unlabelled PDFs of `corpus` in scope, and hold the corpus as `by` unless `deposit` is set.

    This is no individual decision, so it does not release a PDF that is pending review.
    """
    validate_name(collection, "collection")
    check_corpus(workspace, corpus)
    other_collections = _list_others_if_new(workspace, collection)
    is_held = corpus in read_held_corpora(workspace, collection)["corpus"]
    if not (deposit or is_held):  # Before the labels, so that an interrupted run leaves nothing to deposit.
        hold_corpus(workspace, collection, corpus, held_by=by, source=WHOLE_CORPUS + corpus)
    query = """
        select sha256, in_scope
        from documents
        left join (from labels where collection = $collection) as labelled using (sha256)
        where corpus = $corpus
    """
    with workspace.lock(Lock.LABELS, collection):
        flush_decisions(workspace)
        pdfs = workspace.query(query, corpus=corpus, collection=collection)
        new = pdfs.filter(pl.col("in_scope").is_null()).with_columns(in_scope=True, is_random=False)
        record_upload(workspace, collection, WHOLE_CORPUS + corpus, new, key="corpus")
    rejected_count = pdfs.filter(in_scope=False).height
    totals = _count_labels(workspace, collection)
    return CorpusLabelResult(
        collection,
        corpus,
        new.height,
        rejected_count,
        is_held=is_held or not deposit,
        other_collections=other_collections,
        **totals,
    )


def read_label_rows(file: Path, options: LabelSheetOptions, *, source: str | None = None) -> Sheet:
    """Return the rows of `file`, with the label column as `label` and the group column as `site`."""
    column, group_column = options.label_column, options.group_column
    required = [column, *([group_column] if group_column else [])]
    columns = {
        **dict.fromkeys((name for name in required if name not in IDENTIFIER_COLUMNS), ()),
        **_OPTIONAL_COLUMNS,
        column: _LABEL_ALIASES if column == "label" else (),
    }
    site = pl.col(group_column) if group_column else pl.lit(None, pl.String)
    sheet = read_rows(file, columns, required=required, source=source)
    return replace(sheet, rows=sheet.rows.with_columns(label=pl.col(column), site=site))


def _validate_rows(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """Add `pdf` and `in_scope` to `rows`, and the `reason` and `content` of those to reject."""
    label, matches = pl.col("label"), pl.col("matches")
    with workspace.open_reader() as reader:
        rows = rows.with_columns(
            in_scope=parse_booleans(label, yes=_IN_SCOPE_WORDS, no=_OUT_OF_SCOPE_WORDS),
            matches=match_rows(reader, rows),
            content=build_content(pl.coalesce(*IDENTIFIER_COLUMNS, "hyperlink"), label),
        )
    reason = (
        pl.when(pl.col("fault").is_not_null())
        .then("fault")
        .when(label.is_null())
        .then(pl.when(pl.col("note").is_not_null()).then(pl.lit("it has a note but no label")))
        .when(pl.col("in_scope").is_null())
        .then(pl.lit(INVALID_LABEL))
        .otherwise(explain_mismatch())
    )
    rows = rows.with_columns(reason=reason).with_columns(
        pdf=pl.when(pl.col("reason").is_null()).then(matches.list.first())
    )
    is_contradicted = pl.col("pdf").is_not_null() & (pl.col("in_scope").drop_nulls().n_unique().over("pdf") > 1)
    contradiction = pl.when(is_contradicted & label.is_not_null()).then(pl.lit(CONTRADICTION))
    return rows.with_columns(reason=pl.coalesce("reason", contradiction), url=pl.coalesce("url", "hyperlink"))


def _mark_settled_conflicts(outcomes: pl.DataFrame, settled_keys: set[str]) -> pl.DataFrame:
    """Give the outcome "outdated" to the conflicts in `outcomes` that someone has decided against the sheet."""
    conflicts = outcomes.filter(outcome="conflict")
    keys = (compute_row_key(*conflict) for conflict in conflicts.select("sha256", "in_scope").iter_rows())
    settled = [sha256 for sha256, key in zip(conflicts["sha256"], keys, strict=True) if key in settled_keys]
    is_settled = pl.col("sha256").is_in(settled)
    return outcomes.with_columns(outcome=pl.when(is_settled).then(pl.lit("outdated")).otherwise("outcome"))


def _list_others_if_new(workspace: Workspace, collection: str) -> tuple[str, ...] | None:
    """Return the names of the existing collections, or None if `collection` is one of them."""
    return None if collection in (names := list_collection_names(workspace)) else tuple(sorted(names))


def _start_report(collection: str, other_collections: tuple[str, ...] | None) -> Report:
    report = Report(f"Labels of {collection}")
    if other_collections is None:
        return report
    return report.add_text(describe_new_collection(collection, other_collections), is_lead=True)


def _to_decisions(rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows.group_by("pdf")
        .agg(
            pl.col("in_scope", "decided_by", "site").drop_nulls().first(),
            pl.col("note").drop_nulls().unique(maintain_order=True).str.join("; "),
            pl.col("is_random").any(),
        )
        .with_columns(pl.col("note").replace("", None))
        .rename({"pdf": "sha256"})
    )


def _count_labels(workspace: Workspace, collection: str) -> dict[str, Any]:
    query = """
        select count(*) filter (in_scope) as in_scope, count(*) filter (not in_scope) as out_of_scope
        from labels where collection = $collection
    """
    return workspace.query(query, collection=collection).row(0, named=True)


def _describe_totals(in_scope: int, out_of_scope: int) -> str:
    hint = "" if in_scope else " Training needs some that are in scope."
    return f"The collection has {in_scope:,} PDFs in scope and {out_of_scope:,} out of scope.{hint}"
