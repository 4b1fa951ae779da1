"""The commands that query and maintain a workspace."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from archivesift.maintenance.options import CheckOptions, CompactOptions
from archivesift_flows.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, open_workspace, show_report, show_result
from archivesift_flows.cli.options import add_flags

commands = typer.Typer()

MAX_TABLE_ROWS = 1000


@commands.command()
def status(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Show the data, models, last runs, rejects and disk use."""
    from archivesift.maintenance.status import build_status_report

    show_report(build_status_report(open_workspace(workspace, create=False)))


@commands.command()
@add_flags()
def check(options: CheckOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Verify that every table, model and journal is there, and is undamaged."""
    from archivesift.maintenance.verification import verify_workspace

    show_result(verify_workspace(open_workspace(workspace, create=False), options))


@commands.command()
def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="An empty directory, or an earlier backup.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Make or update a consistent copy of the workspace, and check it. Other runs may go on."""
    from archivesift.maintenance.backup import back_up

    show_result(back_up(open_workspace(workspace, create=False), folder))


@commands.command()
@add_flags()
def compact(options: CompactOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Merge small files and prune old model versions."""
    from archivesift.maintenance import cleanup

    show_result(cleanup.compact_workspace(open_workspace(workspace, create=False), options))


@commands.command()
def remove(
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="A routing dataset.")] = None,
    corpus: Annotated[str | None, typer.Option(metavar="NAME", help="A corpus of PDFs.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Remove a dataset or a corpus. A dataset's URIs leave the aggregator's cache too."""
    from archivesift.aggregator.forget import forget_dataset
    from archivesift.maintenance import cleanup

    targets = [(kind, name) for kind, name in (("dataset", dataset), ("corpus", corpus)) if name is not None]
    if len(targets) != 1:
        raise typer.BadParameter("Give either --dataset or --corpus.")
    current_workspace = open_workspace(workspace, create=False)
    current_workspace.release_reserved_space()
    if dataset is not None:
        forget_dataset(current_workspace, dataset)
    show_result(cleanup.remove_data(current_workspace, *targets[0]))


@commands.command()
def sql(
    query: Annotated[str, typer.Argument(help="A query over the views, or - to read it from stdin.")],
    format: Annotated[
        Literal["table", "csv", "json"], typer.Option(case_sensitive=False, help="How to print the rows.")
    ] = "table",
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Query the warehouse, even while a DuckDB client has it open."""
    from archivesift.reports.blocks import Table
    from archivesift.store.user_query import run_query
    from archivesift_flows.cli.terminal import print_table

    # In the C locale, Python passes non-ASCII bytes as surrogates.
    text = (sys.stdin.read() if query == "-" else query).encode(errors="surrogateescape").decode(errors="replace")
    current_workspace = open_workspace(workspace, create=False)
    if "uri_features" in text.lower() and current_workspace.is_writable:
        from archivesift.routing.features.build import build_uri_features

        build_uri_features(current_workspace)
    with run_query(current_workspace, text) as result:
        if format == "table":
            rows = result.fetch_rows(MAX_TABLE_ROWS + 1)
            print_table(Table(result.columns, result.is_numeric, rows[:MAX_TABLE_ROWS], caption=""))
            if len(rows) > MAX_TABLE_ROWS:
                typer.echo(f"These are the first {MAX_TABLE_ROWS:,} rows. --format csv prints them all.", err=True)
        else:
            result.write(format, sys.stdout)
