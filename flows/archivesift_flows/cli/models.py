"""`archivesift models`."""

from typing import Annotated

import typer

from archivesift_flows.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, open_workspace

commands = typer.Typer()

Name = Annotated[str, typer.Argument(help="A router's name, or a classifier's collection.")]


@commands.command("list")
def list_models(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List every published version."""
    from archivesift.reports.blocks import Table
    from archivesift_flows.cli.terminal import print_table

    versions = open_workspace(workspace, create=False).query("select * from models order by name, version")
    if versions.is_empty():
        typer.echo("No model is published. Run `archivesift routing train` or `archivesift documents train`.")
    else:
        print_table(Table.from_frame(versions))


@commands.command()
def show(
    name: Name,
    version: Annotated[int | None, typer.Argument(help="By default, the current one.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Print a version's model card."""
    from archivesift.store.registry import Registry

    model = Registry(open_workspace(workspace, create=False)).get(name, version)
    typer.echo(f"{model.name}, version {model.version}, published {model.manifest['published_at']} UTC\n")
    typer.echo(model.read("card.md").decode())
    typer.echo(f"The card with its charts: {model.directory / 'card.html'}")
    typer.echo(f"Data, settings, libraries and checksums: {model.directory / 'manifest.json'}")


@commands.command()
def promote(
    name: Name,
    version: Annotated[int, typer.Argument(help="A number from `archivesift models list`.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Make a version the current one."""
    from archivesift.store.registry import Registry

    Registry(open_workspace(workspace, create=False)).promote(name, version)
    typer.echo(f"Version {version} of {name} is current.")


@commands.command()
def rollback(name: Name, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Go back to the version that was current before."""
    from archivesift.store.registry import Registry

    typer.echo(f"Version {Registry(open_workspace(workspace, create=False)).rollback(name)} of {name} is current.")
