"""Verifies that every file of a workspace exists and matches its checksum."""

import logging
from dataclasses import dataclass

from archivesift.maintenance.options import CheckOptions
from archivesift.messages import Message
from archivesift.reports.report import Report
from archivesift.store import integrity
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VerificationResult:
    file_count: int
    row_count: int
    model_version_count: int

    @property
    def message(self) -> Message:
        return Message(
            t"Table files: {self.file_count:,} ({self.row_count:,} rows). Model versions: "
            t"{self.model_version_count:,}. All match their checksums, and every view can be read."
        )

    def build_report(self) -> Report:
        return Report("The workspace is intact").add_text(self.message)


def verify_workspace(workspace: Workspace, options: CheckOptions | None = None) -> VerificationResult:
    """Check every table file, model file and journal. Raise `DamagedWorkspaceError` on any issue."""
    for loss in integrity.accept_losses(workspace) if options and options.accept_losses else []:
        log.warning(Message(t"The workspace continues without {loss}."))
    file_count, row_count = integrity.check_workspace(workspace)
    registry = Registry(workspace)
    return VerificationResult(
        file_count, row_count, sum(len(registry.get_history(n).versions) for n in registry.list_names())
    )
