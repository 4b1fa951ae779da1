"""Computes which PDFs an export includes, and the exclusion reason of each other candidate.

The review page, the command and the flow all use `plan_export`. A candidate is a PDF that a person or the current model
accepts. It gets the first `ExclusionReason` that applies.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import polars as pl

from archivesift.crawls.versions import find_confirmed_versions, find_superseded_versions
from archivesift.deposit.export.options import WAIT_GROUPS, PlanOptions, parse_host
from archivesift.deposit.export.pending_review import find_evidence, find_group_members, get_model_group
from archivesift.deposit.export.text_cache import TextSearchCache
from archivesift.deposit.export.text_checks import check_pages, is_tesseract_installed, load_scans, read_check_states
from archivesift.deposit.records.catalogue import find_unchecked, list_accepted
from archivesift.deposit.records.extract_metadata import describe_pdfs
from archivesift.documents.labels.collections import (
    check_collection,
    check_corpus,
    get_loaded_corpora,
    get_model_corpora,
)
from archivesift.documents.labels.decisions import WHOLE_CORPUS
from archivesift.documents.labels.hold_rules import read_rules, update_holds
from archivesift.documents.labels.holds import find_held_copies, read_held_corpora, read_holds
from archivesift.documents.labels.journal import flush_decisions
from archivesift.documents.prediction.classify import classify_unscored
from archivesift.errors import InputError
from archivesift.files.atomic_io import hash_text
from archivesift.messages import Message, Operation, RunOperation, RunShellCommand
from archivesift.store.definitions import list_dependencies, load_query
from archivesift.store.reader import Reader, build_hash_frame
from archivesift.store.registry import Model, Registry
from archivesift.store.workspace import TableVersion, Workspace


class ExclusionReason(StrEnum):
    REJECTED = "rejected by a person"
    HELD = "held"
    NOT_LOADED = "in no corpus any more"
    UNSELECTED = "its corpus is not ticked"
    OTHER_CORPUS = "not in the chosen corpora"
    OTHER_SITE = "not from the chosen sites"
    UNDECIDED = "accepted by the model alone"
    EXPORTED = "in an earlier export"
    HELD_COPY = "copy of a held PDF"
    WAITING = "waiting for a person"
    VERSION_EXPORTED = "another version was exported"
    SUPERSEDED = "another version is included"
    RECORD_UNCHECKED = "its record needs a check"


@dataclass(frozen=True)
class ExportPlan:
    collection: str
    options: PlanOptions
    rows: pl.DataFrame
    """The rows of `export_candidates.sql`, with `is_included`, `reason`, `detail` and a `related` PDF."""
    evidence: pl.DataFrame
    """Why PDFs are pending review: the columns of `EVIDENCE_SCHEMA`, and `wait_group`."""
    warnings: tuple[Message, ...]
    blocker: Message | None
    """The error that prevents any deposit. It is also in `warnings`."""

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The PDFs that releasing each group would include: its members with no other evidence."""
        members = self.evidence.filter(pl.len().over("sha256") == 1)
        groups = {name: members.filter(wait_group=name)["sha256"].to_list() for name in WAIT_GROUPS}
        return {name: sha256s for name, sha256s in groups.items() if sha256s}

    @cached_property
    def included(self) -> pl.DataFrame:
        return self.rows.filter("is_included")

    @property
    def decided_count(self) -> int:
        return int(self.included["is_decided"].sum())

    @cached_property
    def exclusion_counts(self) -> dict[str, int]:
        """The number of PDFs for each `ExclusionReason` that occurs."""
        counts = dict(self.rows["reason"].value_counts().rows())
        return {reason.value: counts[reason] for reason in ExclusionReason if reason in counts}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the set of included PDFs."""
        return hash_text("".join(self.included["sha256"].sort()))


def plan_export(workspace: Workspace, collection: str, options: PlanOptions | None = None) -> ExportPlan:
    """Return the export plan of `collection`. This scores PDFs, runs OCR and reads records where a rule needs it."""
    options = options or PlanOptions()
    flush_decisions(workspace)
    check_collection(workspace, collection)
    _check_filters(workspace, options)
    scored_corpora = get_model_corpora(workspace, collection)
    registry = Registry(workspace)
    model = registry.get(collection, kind="classifier") if registry.get_current_version(collection) else None
    planner, input_version = _prepare_candidates(workspace, collection, options, scored_corpora, model)
    has_hold_rules = not read_rules(workspace, collection).is_empty()
    if options.one_per_cluster or has_hold_rules:  # Records distinguish works, and hold rules match them.
        describe_pdfs(workspace, list_accepted(workspace, collection))
        update_holds(workspace)
    with workspace.open_reader() as reader:
        if _get_input_version(workspace) != input_version:  # People go on deciding while OCR runs.
            planner = _Planner(reader, collection, options, scored_corpora)
        evidence = planner.apply_text_rules(
            TextSearchCache(workspace, reader), get_model_group(model) if model else None
        )
        blocker = _find_blocker(set(planner.held_corpora) - get_loaded_corpora(workspace))
        warnings = ([blocker] if blocker else []) + _collect_unchecked_warnings(reader, collection, planner, evidence)
        if not options.decided_only:
            warnings += _collect_unscored_warnings(reader, collection, options, scored_corpora if model else None)
    if options.requires_checked_records:
        planner.exclude_unchecked_records(workspace)
    plan = ExportPlan(collection, options, planner.build_rows(), evidence, tuple(warnings), blocker)
    return replace(plan, warnings=(*_describe_groups(plan), *warnings))


def _prepare_candidates(
    workspace: Workspace, collection: str, options: PlanOptions, scored_corpora: list[str], model: Model | None
) -> tuple[_Planner, TableVersion]:
    """Score `scored_corpora`, and complete the text of the PDFs that `_Planner.apply_text_rules` reads.

    Returns a planner, which is valid while `_get_input_version` equals the returned version.
    """

    def score_and_filter() -> tuple[_Planner, TableVersion, pl.DataFrame]:
        update_holds(workspace)
        if model and not options.decided_only:
            _score_corpora(workspace, model, scored_corpora)
        input_version = _get_input_version(workspace)
        with workspace.open_reader() as reader:
            planner = _Planner(reader, collection, options, scored_corpora)
            return planner, input_version, read_check_states(reader, set(planner.compared_sha256s))

    planner, input_version, states = score_and_filter()
    if load_scans(workspace, states, planner.unconfirmed_sha256s):
        planner, input_version, states = score_and_filter()  # With its text, a scan may match a hold or score anew.
    check_pages(workspace, states.filter(pl.col("sha256").is_in(planner.unconfirmed_sha256s)))
    return planner, input_version


def _get_input_version(workspace: Workspace) -> TableVersion:
    """Return a version of the tables that `_Planner.__init__` reads."""
    queries = (load_query(f"documents/{name}") for name in ("export_candidates", "deposited_pdfs", "held_corpora"))
    relations = [name for query in (*queries, "from holds") for name in list_dependencies(query)]
    return workspace.get_table_version({name.removeprefix("stored.") for name in relations})


def read_block_reasons(reader: Reader, collection: str) -> dict[str, str]:
    """Map each rejected or held PDF of `collection` to its reason, such as "is held (rights)"."""
    query = "select sha256, decided_by, note from labels where collection = $collection and not in_scope"
    rejected = {
        sha256: _format_reason("was rejected", by, note)
        for sha256, by, note in reader.query(query, collection=collection).iter_rows()
    }
    holds = read_holds(reader, collection).select("sha256", "reason", "held_by", "note")
    return {
        sha256: _format_reason(f"is held ({reason})", *details) for sha256, reason, *details in holds.iter_rows()
    } | rejected


class _Planner:
    """Assigns each candidate the first `ExclusionReason` that applies."""

    def __init__(self, reader: Reader, collection: str, options: PlanOptions, scored_corpora: list[str]) -> None:
        """Apply the rules that read no text."""
        self._collection, self._options = collection, options
        self._rows = reader.query(load_query("documents/export_candidates"), collection=collection)
        self._remaining = self._rows
        self._outcomes: list[tuple[str, str, str | None, str | None]] = []
        self.block_reasons = block_reasons = read_block_reasons(reader, collection)
        self.held_corpora: list[str] = read_held_corpora(reader, collection)["corpus"].to_list()
        self._exported = exported = _read_exported(reader, collection, options)
        is_blocked, is_decided = pl.col("sha256").is_in(list(block_reasons)), pl.col("is_decided")
        self._exclude(ExclusionReason.REJECTED, pl.col("label").eq_missing(False), details=block_reasons, prefix="it ")
        self._exclude(ExclusionReason.HELD, is_blocked, details=block_reasons, prefix="it ")
        self._exclude(ExclusionReason.NOT_LOADED, pl.col("status").is_null())
        self._exclude(ExclusionReason.UNSELECTED, ~is_decided & ~_is_in_corpora(scored_corpora))
        if options.corpora:
            self._exclude(ExclusionReason.OTHER_CORPUS, ~_is_in_corpora(list(options.corpora)))
        if options.sites:
            matches = pl.col("hosts").list.eval(pl.any_horizontal(map(_match_site, options.sites)))
            self._exclude(ExclusionReason.OTHER_SITE, ~matches.list.any().fill_null(False))
        if options.decided_only:
            self._exclude(ExclusionReason.UNDECIDED, ~is_decided)
        self._exclude(ExclusionReason.EXPORTED, pl.col("sha256").is_in(exported.implode()))

    @property
    def unconfirmed_sha256s(self) -> list[str]:
        """The remaining candidates that no person has accepted individually."""
        return self._remaining.filter(~_is_confirmed())["sha256"].to_list()

    @property
    def compared_sha256s(self) -> list[str]:
        """The PDFs whose text the search for copies and versions of rejected or held PDFs reads."""
        sha256s = self._remaining["sha256"].to_list() if self.held_corpora else self.unconfirmed_sha256s
        return [*sha256s, *self.block_reasons] if sha256s else []

    def apply_text_rules(self, cache: TextSearchCache, model_group: str | None) -> pl.DataFrame:
        """Apply the rules that read text, and return `ExportPlan.evidence`."""
        if self.held_corpora:
            self._exclude_copies(cache.reader)
        evidence = self._exclude_pending_review(cache, model_group)
        if self._options.one_per_cluster:
            self._exclude_versions(cache.reader)
        return evidence

    def exclude_unchecked_records(self, workspace: Workspace) -> None:
        """Apply this rule last, so that skipping it lifts no other, and no worse version replaces a waiting one."""
        describe_pdfs(workspace, self._remaining["sha256"])
        details = dict.fromkeys(
            find_unchecked(workspace, self._remaining["sha256"]), "its title is doubtful or missing"
        )
        self._exclude(ExclusionReason.RECORD_UNCHECKED, pl.col("sha256").is_in(list(details)), details=details)

    def build_rows(self) -> pl.DataFrame:
        schema = dict.fromkeys(("sha256", "reason", "detail", "related"), pl.String)
        outcomes = pl.DataFrame(self._outcomes, schema, orient="row")
        accepted = (
            pl.when(_is_confirmed())
            .then(pl.lit("accepted by a person"))
            .when("is_decided")
            .then(pl.lit("its corpus is marked in scope"))
            .otherwise(pl.lit("accepted by the model"))
        )
        return self._rows.join(outcomes, on="sha256", how="left", maintain_order="left").with_columns(
            is_included=pl.col("reason").is_null(), reason=pl.coalesce("reason", accepted)
        )

    def _exclude_copies(self, reader: Reader) -> None:
        copies = find_held_copies(reader, self._collection, self._remaining["sha256"])
        self._exclude(
            ExclusionReason.HELD_COPY,
            details=dict(copies.select("sha256", "corpus").rows()),
            prefix="its original is in the held corpus ",
            related=dict(copies.select("sha256", "copy_of").rows()),
        )

    def _exclude_pending_review(self, cache: TextSearchCache, model_group: str | None) -> pl.DataFrame:
        collection, unconfirmed = self._collection, self._remaining.filter(~_is_confirmed())
        individual = find_evidence(cache, collection, self.unconfirmed_sha256s, block_reasons=self.block_reasons)
        grouped = find_group_members(cache.reader, collection, unconfirmed, model_group=model_group)
        evidence = pl.concat([individual, grouped], how="diagonal")
        causes = evidence.group_by("sha256").agg(pl.col("text").str.join("; "), pl.col("related").first())
        details, related = (dict(causes.select("sha256", name).rows()) for name in ("text", "related"))
        self._exclude(ExclusionReason.WAITING, details=details, related=related)
        return evidence

    def _exclude_versions(self, reader: Reader) -> None:
        earlier = find_confirmed_versions(reader, self._remaining["sha256"].to_list(), among=self._exported.to_list())
        self._exclude(
            ExclusionReason.VERSION_EXPORTED, related={sha256: matches[0] for sha256, matches in earlier.items()}
        )
        decided = set(self._remaining.filter("is_decided")["sha256"])
        superseding = find_superseded_versions(reader, self._remaining["sha256"].to_list(), preferred=decided)
        self._exclude(ExclusionReason.SUPERSEDED, related=superseding)

    def _exclude(
        self,
        reason: ExclusionReason,
        condition: pl.Expr | None = None,
        *,
        details: Mapping[str, str] | None = None,
        prefix: str = "",
        related: Mapping[str, str] | None = None,
    ) -> None:
        """Exclude the remaining rows that meet `condition`, which defaults to being a key of `related`."""
        details, related = details or {}, related or {}
        condition = pl.col("sha256").is_in(list(related)) if condition is None else condition
        self._outcomes += [
            (sha256, reason.value, prefix + details[sha256] if details else None, related.get(sha256))
            for sha256 in self._remaining.filter(condition)["sha256"]
        ]
        self._remaining = self._remaining.remove(condition)


def _read_exported(reader: Reader, collection: str, options: PlanOptions) -> pl.Series:
    """Return the previously exported PDFs that `options` excludes."""
    exported = reader.query(
        load_query("documents/deposited_pdfs"),
        collection=collection,
        format=options.format,
        mapping=options.built_in_mapping,
        new_only=options.new_only,
    )["sha256"]
    return exported.clear() if options.include_exported else exported


def _is_confirmed() -> pl.Expr:
    """Return whether a person accepted the PDF individually, not by a label on its corpus."""
    return pl.col("is_decided") & ~pl.col("decision_source").fill_null("").str.starts_with(WHOLE_CORPUS)


def _is_in_corpora(corpora: list[str]) -> pl.Expr:
    return pl.col("corpora").list.eval(pl.element().is_in(corpora)).list.any()


def _match_site(site: str, hosts: pl.Expr | None = None) -> pl.Expr:
    """Return whether each of `hosts`, or each element of a list, is `site` or one of its subdomains."""
    return ("." + (pl.element() if hosts is None else hosts)).str.ends_with(f".{parse_host(site)}")


def _check_filters(workspace: Workspace, options: PlanOptions) -> None:
    """Raise `InputError` for a corpus or site that matches no PDF, since a typo would shrink the export."""
    for corpus in options.corpora:
        check_corpus(workspace, corpus)
    query = "select host from captures where host is not null group by host order by count(*) desc, 1"
    for site in options.sites:
        if (hosts := workspace.query(query)).filter(_match_site(site, pl.col("host"))).is_empty():
            top_sites = ", ".join(hosts["host"][:10]) or "none"
            raise InputError(t"No loaded PDF is from the site {site!r}. Some sites: {top_sites}.")


def _format_reason(action: str, by: str | None, note: str | None) -> str:
    return action + (f" by {by}" if by else "") + (f": “{note}”" if note else "")


def _score_corpora(workspace: Workspace, model: Model, corpora: list[str]) -> None:
    for corpus in corpora:
        try:
            classify_unscored(workspace, model, corpus)
        except InputError:
            if corpus in get_loaded_corpora(workspace):  # Ignore a corpus that was removed concurrently.
                raise


def _collect_unscored_warnings(
    reader: Reader, collection: str, options: PlanOptions, scored_corpora: list[str] | None
) -> list[Message]:
    """Warn of PDFs with neither a label nor a score. `scored_corpora` is None if no model is published."""
    counts = reader.query(load_query("documents/unscored_counts"), collection=collection, scored=scored_corpora or [])
    corpus_counts = ", ".join(
        f"{corpus} ({pdfs:,})" for corpus, pdfs in counts.rows() if corpus in (options.corpora or [corpus])
    )
    if not corpus_counts:
        return []
    cause = "No model is published" if scored_corpora is None else "The model does not score every corpus"
    remedy = RunOperation(Operation.TRAIN_CLASSIFIER if scored_corpora is None else Operation.CLASSIFY)
    return [Message(t"{cause}, so these undecided PDFs were not scored: {corpus_counts}. To score them, {remedy}.")]


def _describe_groups(plan: ExportPlan) -> list[Message]:
    messages = []
    for group, sha256s in plan.groups.items():
        remedy = RunOperation(Operation.RELEASE, (group,), {"collection": plan.collection})
        label, count = WAIT_GROUPS[group], len(sha256s)
        messages.append(Message(t"{label}: {count:,}. To release them after checking a sample, {remedy}."))
    return messages


def _find_blocker(unloaded_corpora: set[str]) -> Message | None:
    """Return an error message if there are held `unloaded_corpora`, since their PDFs would be deposited again."""
    if not (removed := ", ".join(sorted(unloaded_corpora))):
        return None
    return Message(
        t"No deposit can be written, because the held corpus {removed} is not loaded and its PDFs could be "
        t"deposited again. To load it, {RunOperation(Operation.LOAD_DOCUMENTS)}. "
        t"To lift the hold, {RunOperation(Operation.HOLD, (), {'corpus': removed, 'release': True})}."
    )


def _collect_unchecked_warnings(
    reader: Reader, collection: str, planner: _Planner, evidence: pl.DataFrame
) -> list[Message]:
    """Warn where the checks for copies, versions and sensitive data have no text to read."""
    warnings = []
    query = """
        select count(*) from documents where status = 'no_text' and list_contains($held::varchar[], corpus)
    """
    if scan_count := reader.query(query, held=planner.held_corpora).item() if planner.held_corpora else 0:
        warnings.append(t"Held scans with no text, whose copies cannot be recognised: {scan_count:,}.")
    if (scan_count or "unchecked" in evidence["wait_group"]) and not is_tesseract_installed():
        remedy = RunShellCommand("apt install tesseract-ocr")
        warnings.append(t"An export reads scans if Tesseract is installed. On Debian or Ubuntu, {remedy}.")
    query = "select count(*) from blocked anti join stored.documents using (sha256)"
    if unloaded_count := reader.query(query, blocked=build_hash_frame(planner.block_reasons)).item():
        warnings.append(
            t"Rejected or held PDFs that are no longer loaded: {unloaded_count:,}. "
            t"To have their new versions recognised, {RunOperation(Operation.LOAD_DOCUMENTS)}."
        )
    return list(map(Message, warnings))
