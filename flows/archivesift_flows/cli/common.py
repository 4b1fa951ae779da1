"""The workspace option and the helpers that commands share. Their heavy imports are lazy."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from archivesift.reports.report import Report
    from archivesift.runs.stages import Reportable
    from archivesift.store.workspace import Workspace

DEFAULT_WORKSPACE = Path("workspace")

WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace", envvar="ARCHIVESIFT_WORKSPACE", metavar="DIR", help="The directory of tables and models."
    ),
]


def open_workspace(path: Path, *, create: bool = True) -> Workspace:
    """Open the workspace at `path`. With `create=False`, a mistyped path is an error, not an empty workspace."""
    from archivesift.store.workspace import Workspace

    return Workspace.open(path, create=create)


def get_login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return ""


def show_report(report: Report) -> None:
    """Print `report` to stdout, without its charts."""
    from archivesift_flows.cli.terminal import print_report

    print_report(report)


def show_result(result: Reportable) -> None:
    show_report(result.build_report())
