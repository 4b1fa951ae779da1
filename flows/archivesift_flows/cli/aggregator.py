"""The commands that contact archives (`serve`, `lookup`, `routing probe` and `archives check`), and `forget`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from archivesift.aggregator.options import CheckArchivesOptions, ForgetOptions, ProbeOptions, ServeOptions
from archivesift.links.options import FileLookupOptions, LookupOptions
from archivesift_flows.cli.common import (
    DEFAULT_WORKSPACE,
    WorkspaceOption,
    open_workspace,
    show_report,
)
from archivesift_flows.cli.options import add_flags
from archivesift_flows.cli.renderer import CommandRenderer

ENVIRONMENT = {"contact": "ARCHIVESIFT_CONTACT"}

commands, routing_commands, archive_commands = typer.Typer(), typer.Typer(), typer.Typer()


@commands.command()
@add_flags(environment=ENVIRONMENT)
def serve(options: ServeOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Run a Memento aggregator with MemGator's routes, which asks the archives that the router picks."""
    from archivesift.aggregator.server import serve as server

    with _use_timestamped_log():
        server.serve(open_workspace(workspace), options)


@commands.command()
@add_flags(arguments=["target"])
def forget(options: ForgetOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Erase every lookup of a URI or a host from the tables and the cache."""
    from archivesift.aggregator import forget as stage

    show_report(stage.forget_target(open_workspace(workspace, create=False), options).build_report())


@commands.command()
@add_flags(arguments=["uri", "datetime"], environment=ENVIRONMENT)
def lookup(options: LookupOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Find the mementos of one URI, or of every URI in a file.

    Options that are left out are as `serve` last had them in this workspace, or else as its defaults.
    It exits with status 1 while failed archives leave an answer unknown. Run it again to carry on.
    """
    from archivesift.links.single import look_up_uri
    from archivesift.orchestration.link_lookup import look_up_links

    if options.output:
        result = look_up_links(open_workspace(workspace), FileLookupOptions(**vars(options)))
        show_report(result.build_report())
        raise typer.Exit(1 if result.unknown_count else 0)
    sys.stdout.buffer.writelines(look_up_uri(open_workspace(workspace), options))


@routing_commands.command()
@add_flags(arguments=["file"], environment=ENVIRONMENT)
def probe(options: ProbeOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Ask every archive about a list of URIs, within its rate limits.

    Options that are left out are as `serve` last had them in this workspace, or else as its defaults.
    It exits with status 1 while answers are missing. Run it again to carry on where it stopped.
    """
    from archivesift.aggregator.probe import probe_archives

    result = probe_archives(open_workspace(workspace), options)
    show_report(result.build_report())
    raise typer.Exit(1 if result.unknown_count else 0)


@archive_commands.command()
@add_flags(environment=ENVIRONMENT)
def check(options: CheckArchivesOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Ask each listed archive for a URI that it is known to hold, and say which entries to disable.

    Options that are left out are as `serve` last had them in this workspace, or else as its defaults.
    It exits with status 1 unless every enabled archive returns a memento.
    """
    from archivesift.aggregator.check import check_archives

    result = check_archives(open_workspace(workspace), options)
    show_report(result.build_report())
    raise typer.Exit(0 if result.is_passed else 1)


class _ServerLogFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        record.message = CommandRenderer().render_record(record)
        return super().formatMessage(record)


@contextmanager
def _use_timestamped_log() -> Iterator[None]:
    """Replace the command line's log handler by a root handler with timestamps, which libraries use too."""
    logger, handler = logging.getLogger("archivesift"), logging.StreamHandler()
    handler.setFormatter(_ServerLogFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    previous_handlers, logger.handlers = logger.handlers, []
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logger.handlers = previous_handlers
