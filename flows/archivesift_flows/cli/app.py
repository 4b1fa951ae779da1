"""The `archivesift` command: its groups, logging and error handling."""

import atexit
import gc
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from archivesift import progress
from archivesift.errors import explain_error
from archivesift.messages import Message
from archivesift_flows.cli.renderer import render_for_command

GC_THRESHOLD = 20_000
BLAS_SPIN_LOG2_CYCLES = 20

# Each value names `Typer` objects in this package. They are imported on use, to shorten start-up.
_SOURCE_BY_COMMAND = {
    **dict.fromkeys(("demo", "up", "review"), "services:commands"),
    "refresh": "refresh:commands",
    **dict.fromkeys(("serve", "forget", "lookup"), "aggregator:commands"),
    **dict.fromkeys(("status", "check", "backup", "compact", "remove", "sql"), "workspace:commands"),
}
_HELP_AND_SOURCES_BY_GROUP = {
    "routing": ("Which archives are worth asking for a URI.", "routing:commands", "aggregator:routing_commands"),
    "documents": (
        "Which PDFs belong in a collection.",
        *(f"documents.{module}:commands" for module in ("loading", "labels", "training", "export")),
    ),
    "archives": ("The list of archives.", "aggregator:archive_commands"),
    "models": ("Published models and their versions.", "models:commands"),
}


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if name in _SOURCE_BY_COMMAND:
            return _load_group("", _SOURCE_BY_COMMAND[name]).commands[name]
        return _load_group(*_HELP_AND_SOURCES_BY_GROUP[name], name=name)

    def __iter__(self) -> Iterator[str]:
        return iter(_SOURCE_BY_COMMAND | _HELP_AND_SOURCES_BY_GROUP)

    def __len__(self) -> int:
        return len(_SOURCE_BY_COMMAND) + len(_HELP_AND_SOURCES_BY_GROUP)


@cache
def _load_group(help_text: str, *sources: str, name: str | None = None) -> TyperGroup:
    group = _build_group(help_text, name=name)
    for source in sources:
        group.add_typer(pkgutil.resolve_name(f"archivesift_flows.cli.{source}"))
    return typer.main.get_group(group)


def _build_group(help_text: str, **options: Any) -> typer.Typer:
    return typer.Typer(help=help_text, no_args_is_help=True, rich_markup_mode=None, **options)


class _RootGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _LazyCommands()
        super().__init__(**options)

    def invoke(self, ctx: Any) -> Any:
        try:
            with _log_to_stderr(), progress.use_display(_open_progress_task):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Exception as error:
            if (message := explain_error(error)) is None:
                raise
            typer.echo(f"Error: {render_for_command(message)}", err=True)
            raise typer.Exit(1) from error


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is read on each call, since a progress bar replaces it.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        text = render_for_command(record.msg) if isinstance(record.msg, Message) else self.format(record)
        print(prefix + text, file=sys.stderr)


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("archivesift"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@cache
def _get_terminal_display() -> progress.Display:
    from archivesift_flows.cli.terminal_progress import TerminalProgress

    return TerminalProgress()


def _open_progress_task(description: str, total: float | None) -> AbstractContextManager[progress.ProgressTask]:
    if not sys.stderr.isatty():
        return nullcontext(progress.LoggedTask(description, total))
    return _get_terminal_display()(description, total)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"archivesift {version('archivesift')}")
        raise typer.Exit


def _declare_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede a command."""


app = _build_group(
    "Learn which web archives to ask for a URI, and which PDFs in a crawl belong in a collection.",
    cls=_RootGroup,
    callback=_declare_root_options,
    pretty_exceptions_enable=False,
)


def main() -> None:
    # With the defaults, collections during imports and at exit take a fifth of a short command's time.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    # By default, OpenBLAS's threads spin for a tenth of a second after its import and after each matrix product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", str(BLAS_SPIN_LOG2_CYCLES))
    if isinstance(sys.stdout, io.TextIOWrapper):  # Under cron's C locale, stdout would be ASCII.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    app(prog_name="archivesift")
