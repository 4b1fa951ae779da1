"""The commands that start servers: `demo`, `up` and `review`."""

import os
import signal
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from archivesift.errors import InputError
from archivesift.files.secret_files import load_secret
from archivesift.messages import SetOption
from archivesift_flows.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, open_workspace, show_report

commands = typer.Typer()

TOKEN_VARIABLE = "ARCHIVESIFT_REVIEW_TOKEN"
REVIEW_PORT = 8420


@commands.command()
def demo(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Run both jobs through the real flows, on synthetic data."""
    from archivesift_flows.demo import run_demo

    _interrupt_on_signals()
    show_report(run_demo(open_workspace(workspace)))


@commands.command()
def up(
    host: Annotated[
        str, typer.Option(help="The address to serve. Any but loopback needs a review token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The Prefect UI's port; 0 takes any.")] = 4200,
    review_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The review page's port; 0 takes any.")
    ] = REVIEW_PORT,
    no_review: Annotated[bool, typer.Option("--no-review", help="Do not serve the review page.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run the Prefect server, UI, worker and review page, by default on loopback."""
    from archivesift_flows.server import start_services

    review_environment, link_suffix = {}, ""
    if not no_review:
        _check_review_access(host)
        # The page's process inherits the token, and so keeps it out of its log.
        review_environment[TOKEN_VARIABLE], link_suffix = _resolve_token(workspace, os.environ.get(TOKEN_VARIABLE))
    _interrupt_on_signals()
    try:
        with start_services(
            open_workspace(workspace),
            host=host,
            port=port,
            review_port=None if no_review else review_port,
            review_environment=review_environment,
        ) as services:
            typer.echo(f"Prefect UI:  {services.server.url}")
            if services.review_url:
                typer.echo(f"Review page: {services.review_url}{link_suffix}")
            typer.echo(f"Prefect password: {services.server.auth_string}")
            typer.echo("Press Ctrl-C to stop.", err=True)
            services.monitor_children()
    except KeyboardInterrupt:
        typer.echo("Stopped.", err=True)


@commands.command()
def review(
    host: Annotated[str, typer.Option(help="The address to serve. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = REVIEW_PORT,
    token: Annotated[
        str | None, typer.Option(envvar=TOKEN_VARIABLE, help="The secret to sign in with. By default, a generated one.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another host name by which people reach the page. Needs a token."),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Serve the page where librarians load a crawl, decide on its PDFs and export a collection."""
    from archivesift.review.access import AccessPolicy

    access = AccessPolicy(host, token, tuple(allow_host or ()))

    from archivesift.review.serve import serve_review

    token, link_suffix = _resolve_token(workspace, token)
    serve_review(
        open_workspace(workspace),
        replace(access, token=token),
        port=port,
        on_listening=lambda url: typer.echo(f"Review page: {url.rstrip('/')}{link_suffix}"),
    )


def _resolve_token(workspace: Path, token: str | None) -> tuple[str, str]:
    """Return `token` or else the workspace's generated one, and the URL suffix that signs in with a generated one."""
    if token:
        return token, ""
    token = load_secret(open_workspace(workspace).cache / "review-token")
    return token, f"/sign-in?token={token}"


def _check_review_access(host: str) -> None:
    """Raise `InputError` before anything starts if the review page would refuse to serve on `host`."""
    from archivesift.review.access import AccessPolicy

    token = os.environ.get(TOKEN_VARIABLE) or None
    try:
        AccessPolicy(host, token)
    except InputError as error:
        if token:
            raise
        raise InputError(
            t"Other machines could reach the review page at {host}, so it needs a token. "
            t"Set {TOKEN_VARIABLE}, or {SetOption('no_review', True)}."
        ) from error


def _interrupt_on_signals() -> None:
    """Raise `KeyboardInterrupt` on SIGINT, SIGTERM or SIGHUP, and ignore further signals during cleanup."""
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal_numbers.append(signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for signal_number in signal_numbers:
        signal.signal(signal_number, interrupt)
