"""Assertions on the types, parameters and remedies of errors, warnings and reports, not on their prose."""

from contextlib import contextmanager

import pytest

from archivesift.errors import ArchivesiftError
from archivesift.messages import Message, join_messages
from archivesift.reports.blocks import Text


def assert_message(message, /, *, remedy=None, option=None, **parameters):
    """Assert that `message` has `remedy`, mentions `option`, and has these values among its parameters."""
    message = Message(message)
    assert remedy is None or remedy in message.remedies, (remedy, message.remedies)
    assert option is None or option in message.options, (option, message.options)
    assert {name: message.parameters.get(name) for name in parameters} == parameters, message.parameters


@contextmanager
def raises_error(error_type, /, **expected):
    """Like `pytest.raises`, and then `assert_message(error.message, **expected)`."""
    with pytest.raises(error_type) as raised:
        yield raised
    assert_message(raised.value.message, **expected)


def get_error(result):
    """Return the `ArchivesiftError` or `OSError` that ended a command which the `cli` fixture ran."""
    assert result.exit_code == 1, result.output
    error = result.exception
    while not isinstance(error, ArchivesiftError | OSError):
        error = error.__cause__ or error.__context__
    return error


def get_report_message(report):
    """Return all paragraphs of `report` as one message."""
    return Message(join_messages(block.message for block in report.blocks if isinstance(block, Text)))


def get_logged_message(caplog):
    """Return everything that was logged as a `Message`, as one message."""
    return Message(join_messages(record.msg for record in caplog.records if isinstance(record.msg, Message)))
