import pickle

import pytest

from archivesift.errors import InputError
from archivesift.messages import (
    Message,
    Operation,
    OptionName,
    QueryView,
    Renderer,
    Rerun,
    RunOperation,
    RunShellCommand,
    SetOption,
    UnsetOption,
    join_messages,
)
from archivesift.review.renderer import render_for_page
from archivesift_flows.cli.renderer import COMMANDS, render_for_command
from archivesift_flows.forms import FormRenderer
from tests.compatibility.surface import iter_commands
from tests.review.review_client import COMMAND

REMEDIES = [
    *map(RunOperation, Operation),
    SetOption("ocr", True),
    SetOption("date_order", "dmy"),
    UnsetOption("budget"),
    QueryView("rejects"),
    QueryView("holdings"),
    Rerun(),
]
render_for_form = FormRenderer(["ocr", "label_column"]).render


@pytest.mark.parametrize(
    ("remedy", "for_command", "for_form"),
    [
        (SetOption("ocr", True), "Use `--ocr`.", "Turn on `ocr`."),
        (SetOption("label_column"), "Use `--column`.", "Set `label_column`."),
        (SetOption("date_order", "dmy"), "Use `--date-order dmy`.", "Set the command line's `--date-order` to dmy."),
        (UnsetOption("ocr"), "Leave out `--ocr`.", "Leave out `ocr`."),
        (Rerun(), "Run the command again.", "Run the flow again."),
        (
            RunOperation(Operation.HOLD, ("a b.csv",), {"release": True, "sites": ("a", "b")}),
            *["Run `archivesift documents hold 'a b.csv' --release --site a --site b`."] * 2,
        ),
    ],
)
def test_each_interface_renders_a_remedy_in_its_own_terms(remedy, for_command, for_form):
    assert (render_for_command(t"{remedy}."), render_for_form(t"{remedy}.")) == (for_command, for_form)


@pytest.mark.parametrize("remedy", REMEDIES, ids=repr)
def test_the_page_renders_every_remedy_without_a_command(remedy):
    clause = render_for_page(t"To go on, {remedy}.").removeprefix("To go on, ")
    assert len(clause.split()) > 1
    assert not COMMAND.search(clause)


def test_the_page_passes_a_shell_command_to_its_administrator():
    assert "apt install x" in render_for_page(t"{RunShellCommand('apt install x')}.")


def test_every_operation_has_a_command():
    assert {COMMANDS[operation] for operation in Operation} <= dict(iter_commands()).keys()


@pytest.mark.parametrize("render", [render_for_command, render_for_form, render_for_page, Renderer().render])
def test_a_value_that_looks_like_a_flag_stays_text(render):
    path = "/data/--ocr {x}. `archivesift check`"
    assert render(t"{path} is cut off.") == f"{path} is cut off."


def test_nested_messages_keep_their_parameters_and_remedies_through_pickle():
    corpus, row_count = "crawl", 1200
    error = InputError(join_messages([t"{corpus!r} has {row_count:,} rows.", t"{OptionName('seed')}: {Rerun()}."]))
    message = pickle.loads(pickle.dumps(error)).message
    assert message.parameters == {"corpus": "crawl", "row_count": 1200}
    assert (message.options, message.remedies) == (["seed"], [Rerun()])
    assert str(error) == str(Message(message)) == "'crawl' has 1,200 rows. `seed`: try again."


def test_a_nested_remedy_is_capitalised_only_at_the_start_of_a_sentence():
    advice = t"{Rerun()}"
    assert str(Message(t"First {advice}. {advice}.")) == "First try again. Try again."
