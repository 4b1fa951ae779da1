"""Prints reports to stdout."""

import re
import sys

import rich.box
import rich.table
import rich.text
from rich.console import Console

from archivesift.reports.blocks import Heading, Table, Text
from archivesift.reports.report import Report
from archivesift_flows.cli.renderer import CommandRenderer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_report(report: Report) -> None:
    console = _create_console()
    console.print(_sanitize_text(report.title), style="bold")
    for block in report.render(CommandRenderer()).blocks:
        match block:
            case Heading():
                console.print(_sanitize_text(f"\n{block.text}"), style="bold")
            case Text():
                console.print(_sanitize_text(block.text), soft_wrap=True)
            case Table():
                console.print(_sanitize_text(f"\n{block.caption}".rstrip()), soft_wrap=True)
                print_table(block)
                console.print()


def print_table(table: Table) -> None:
    rich_table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, is_numeric in zip(table.columns, table.is_numeric, strict=True):
        rich_table.add_column(_sanitize_text(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in table.rows:
        rich_table.add_row(*map(_sanitize_text, row))
    _create_console().print(rich_table)


def _create_console() -> Console:
    # A pipe or a file has no width, so nothing is folded there.
    return Console(width=None if sys.stdout.isatty() else 10_000, highlight=False)


def _sanitize_text(text: str) -> rich.text.Text:
    """Return `text` with control characters replaced, in a form that Rich does not parse as markup."""
    return rich.text.Text(_CONTROL.sub("\ufffd", text))
