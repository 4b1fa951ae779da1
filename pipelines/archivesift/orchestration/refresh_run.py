"""One run of a refresh, which loads the inbox, continues after errors, and raises them at its end."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from string.templatelib import Template

from archivesift.errors import ArchivesiftError, InputError
from archivesift.files.atomic_io import write_atomically
from archivesift.files.paths import path_exists
from archivesift.maintenance.cleanup import prune_workspace
from archivesift.messages import Message, MessageLike, Operation, RunOperation, join_messages
from archivesift.orchestration.inputs import LoadedFiles
from archivesift.reports.report import Report
from archivesift.runs import inbox
from archivesift.runs.file_tables import MAX_ROWS
from archivesift.runs.inbox import BadFile, Section
from archivesift.runs.refresh import Alert, Refresh
from archivesift.runs.stages import StageRunner, run_stage_inline
from archivesift.store.layout import validate_name
from archivesift.store.locks import Lock
from archivesift.store.workspace import INBOX_DIRECTORIES, Workspace

log = logging.getLogger(__name__)

MAX_FILES_IN_MESSAGE = 20

_SHOW_STATUS = RunOperation(Operation.STATUS)


def log_outcome(refresh: Refresh) -> None:
    log.info(Message(t"{refresh.name}: {refresh.describe_outcome()}"))


def log_alerts(alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        log.warning(Message(alert.message))


@dataclass(frozen=True)
class NewBadFiles:
    """The bad files for which no run has failed yet."""

    files: list[BadFile]
    reported_count: int
    """The number of bad files that earlier runs reported, and that still exist."""

    @property
    def is_changed(self) -> bool:
        return bool(self.files)

    def build_report(self) -> Report:
        report = Report("Bad files in the inbox")
        report.add_text(f"Bad files that no earlier run reported: {len(self.files):,}.")
        if self.reported_count:
            report.add_text(t"Those reported before: {self.reported_count:,}. To list them all, {_SHOW_STATUS}.")
        return report.add_table(inbox.build_bad_file_frame(self.files[:MAX_ROWS])) if self.files else report

    def build_message(self) -> Template:
        file_count = len(self.files)
        rows = inbox.build_bad_file_frame(self.files[:MAX_FILES_IN_MESSAGE]).rows()
        lines = [t"Bad files in the inbox: {file_count:,}. Repair or remove them."]
        lines += [t"{name}: {cause}" for name, cause in rows]
        if omitted_count := file_count - len(rows):
            lines.append(t"There are {omitted_count:,} more. To list them, {_SHOW_STATUS}.")
        return join_messages(lines, "\n")


def check_inbox(workspace: Workspace, sections: tuple[Section, ...]) -> NewBadFiles:
    """Record the misplaced and unreadable files of `sections`, and return the unreported bad files."""
    misplaced, unreadable = inbox.find_misplaced_and_unreadable(workspace, *sections)
    # The review page can load a misplaced file into a corpus, and it must not be moved afterwards.
    loaded = set(workspace.query("select source from sources")["source"] if misplaced else ())
    causes = {p: cause for p, cause in misplaced.items() if str(p.relative_to(workspace.root)) not in loaded}
    inbox.record_causes(workspace, [*misplaced, *unreadable], causes | unreadable)
    other_sections = set(INBOX_DIRECTORIES) - set(sections)
    files = [file for file in inbox.list_bad_files(workspace) if file.name.partition("/")[0] not in other_sections]
    new = [file for file in files if not file.is_reported]
    return NewBadFiles(new, len(files) - len(new))


@dataclass
class RefreshRun:
    """The state that the stages of one refresh share. Flows and commands pass their own callbacks."""

    workspace: Workspace
    run: StageRunner = run_stage_inline
    on_alerts: Callable[[Iterable[Alert]], None] = log_alerts
    on_outcome: Callable[[Refresh], None] = log_outcome
    failures: list[MessageLike] = field(default_factory=list)
    has_new_data: bool = False

    @contextmanager
    def run_exclusively(self, name: str, *sections: Section) -> Iterator[bool]:
        """Yield whether the lock `name` was acquired. If so, prune afterwards and raise the deferred errors."""
        with self.workspace.try_lock(Lock.REFRESH, name) as is_acquired:
            if not is_acquired:
                log.info("An earlier run is still in progress, so this run is skipped.")
            yield is_acquired
            if is_acquired:
                prune_workspace(self.workspace)
                self._raise_failures(sections)

    @contextmanager
    def defer_errors(self) -> Iterator[None]:
        """Add an `ArchivesiftError` from the block to `failures`, so that other datasets still run."""
        try:
            yield
        except ArchivesiftError as error:
            self.failures.append(error.message)

    def load(self, section: Section, load_directory: Callable[[str, list[Path]], LoadedFiles]) -> list[str]:
        """Call `load_directory` for each directory of `section`, record its bad files, and return the names."""
        directories = inbox.list_finished_files(self.workspace, section, debounce_seconds=inbox.DEBOUNCE_SECONDS)
        for name, paths in directories.items():
            with self.defer_errors():
                if not (causes := _reject_invalid_name(name, paths)):
                    loaded = load_directory(name, paths)
                    causes = dict(loaded.unusable)
                    self.has_new_data |= loaded.is_changed
                causes = {p: cause for p, cause in causes.items() if not inbox.is_companion(p, section)}
                inbox.record_causes(self.workspace, paths, causes)
        return list(directories)

    def publish_outcome(self, refresh: Refresh) -> None:
        """Publish the outcome and alerts of `refresh`. A refusal of its new data fails this run."""
        if refresh.outcome == "unchanged" and refresh.version is None and refresh.details and self.has_new_data:
            refresh = replace(refresh, outcome="insufficient")
        self.on_outcome(refresh)
        self.on_alerts(refresh.alerts)
        if refresh.outcome == "refused":
            self.failures.append(t"{refresh.name}: {refresh.describe_outcome()}")

    def _raise_failures(self, sections: tuple[Section, ...]) -> None:
        bad_files = self.run(check_inbox, "")(self.workspace, sections)
        inbox.mark_reported(self.workspace, bad_files.files)
        if failures := [*([bad_files.build_message()] if bad_files.files else []), *self.failures]:
            raise ArchivesiftError(join_messages(failures, "\n\n"))


def record_new_conditions(workspace: Workspace, topic: str, conditions: Iterable[str]) -> set[str]:
    """Store `conditions` under `topic`, and return those absent at the last call, to deduplicate alerts."""
    path, current = workspace.state / "announced" / f"{topic}.json", set(conditions)
    previous = set(json.loads(path.read_bytes())) if path_exists(path) else set()
    if current != previous:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(sorted(current)))
    return current - previous


def _reject_invalid_name(directory_name: str, paths: list[Path]) -> dict[Path, str]:
    """Return a cause for each of `paths` if `directory_name` cannot name a dataset, corpus or collection."""
    try:
        validate_name(directory_name, "directory of the inbox")
    except InputError as error:
        return dict.fromkeys(paths, str(error))
    return {}
