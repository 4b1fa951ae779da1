"""The commands that draw a sample to label, load labels, and set holds."""

from dataclasses import replace

import typer

from archivesift.documents.labels.options import HoldOptions, LabelOptions, SampleOptions
from archivesift_flows.cli.common import (
    DEFAULT_WORKSPACE,
    WorkspaceOption,
    get_login_name,
    open_workspace,
    show_result,
)
from archivesift_flows.cli.options import add_flags

commands = typer.Typer()


@commands.command()
@add_flags(arguments=["file"])
def label(options: LabelOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Load decisions on which PDFs are in scope, from a sheet or for a whole corpus."""
    from archivesift.documents.labels.load import change_labels

    _require_file_or_corpus(options)
    show_result(change_labels(open_workspace(workspace), options, by=get_login_name()))


@commands.command()
@add_flags(arguments=["file"])
def hold(options: HoldOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Keep PDFs out of every export, without teaching the model that they are out of scope."""
    from archivesift.documents.labels.hold_sheets import change_holds

    _require_file_or_corpus(options)
    show_result(
        change_holds(open_workspace(workspace, create=False), replace(options, by=options.by or get_login_name()))
    )


@commands.command()
@add_flags(flags={"size": "--size -n"})
def sample(options: SampleOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Draw a random sample of PDFs, as a spreadsheet to fill in and give to `documents label`."""
    from archivesift.documents.labels.sample import draw_sample

    show_result(draw_sample(open_workspace(workspace), options))


def _require_file_or_corpus(options: LabelOptions | HoldOptions) -> None:
    if bool(options.file) == bool(options.corpus):
        raise typer.BadParameter("Give either a file or --corpus.")
