"""Messages that keep their parameters and remedies, so that each interface can render them in its own terms.

A message is a template string. Its remedies and option names are interpolated objects, never literal text:

    t"There is no corpus {corpus!r}. To load it, {RunOperation(Operation.LOAD_DOCUMENTS)}."
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from string.templatelib import Interpolation, Template, convert


class Operation(StrEnum):
    """The operations that a remedy can name. A value completes the phrase "the operation ..."."""

    CHECK = "check the workspace"
    COMPACT = "compact the workspace"
    REFRESH = "refresh"
    REMOVE = "remove data"
    STATUS = "show the status"
    QUERY = "run a query"
    LIST_MODELS = "list models"
    PROMOTE_MODEL = "promote a model"
    ROLL_BACK_MODEL = "roll back a model"
    LOAD_DUMPS = "load dumps"
    LOAD_LATENCIES = "load response times"
    TRAIN_ROUTER = "train a router"
    EVALUATE_ROUTER = "evaluate a router"
    PROBE_ARCHIVES = "probe archives"
    LOOK_UP = "look up URIs"
    LOAD_DOCUMENTS = "load documents"
    RELOCATE = "relocate a crawl"
    LIST_CHANGES = "list a crawl's changes"
    DRAW_SAMPLE = "draw a sample"
    LOAD_LABELS = "load labels"
    REVIEW = "review PDFs"
    TRAIN_CLASSIFIER = "train a classifier"
    CLASSIFY = "classify a corpus"
    EXPLAIN = "explain a score"
    DESCRIBE = "describe PDFs"
    HOLD = "hold PDFs"
    EXPORT = "export a collection"
    WITHDRAW = "withdraw an export"
    RELEASE = "release a waiting group"


@dataclass(frozen=True)
class OptionName:
    """Renders as a noun: the field `name` of an operation's options class."""

    name: str


class Remedy:
    """Renders as an imperative clause, which is capitalised at the start of a sentence."""


@dataclass(frozen=True)
class SetOption(Remedy):
    """Run the same operation with the option `name` set to `value`, or to a value of the user's if None."""

    name: str
    value: object = None


@dataclass(frozen=True)
class UnsetOption(Remedy):
    """Run the same operation without the option `name`."""

    name: str


@dataclass(frozen=True)
class RunOperation(Remedy):
    """Run `operation` with positional `arguments` and named `options`."""

    operation: Operation
    arguments: tuple[object, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Rerun(Remedy):
    """Run the same operation again."""


@dataclass(frozen=True)
class QueryView(Remedy):
    """Read the SQL view `name`."""

    name: str


@dataclass(frozen=True)
class RunShellCommand(Remedy):
    """Run another program's `command` on the machine, such as a package manager's."""

    command: str


class Renderer:
    """Renders messages for no particular interface: in Python, in stored rows and in stored reports."""

    def render(self, message: MessageLike) -> str:
        """Return the text of `message`."""
        return self._render_after("", message)

    def _render_after(self, prefix: str, message: MessageLike) -> str:
        """Return the text of `message`. The preceding text `prefix` says whether it starts a sentence."""
        text = ""
        for part in Message(message).template:
            text += part if isinstance(part, str) else self._render_interpolation(part, prefix + text)
        return text

    def render_record(self, record: logging.LogRecord) -> str:
        """Return the text of the log `record`, whose message may be a `Message`."""
        return self.render(record.msg) if isinstance(record.msg, Message) else record.getMessage()

    def render_option(self, name: str) -> str:
        """Return the noun for the option `name`."""
        return f"`{name}`"

    def render_remedy(self, remedy: Remedy) -> str:
        """Return the imperative clause for `remedy`, in lower case and without a full stop."""
        match remedy:
            case SetOption(name, value):
                suffix = "" if value is None or value is True else f" to {value}"
                return f"set {self.render_option(name)}{suffix}"
            case UnsetOption(name):
                return f"leave out {self.render_option(name)}"
            case RunOperation(operation):
                return f'use the operation "{operation}"'
            case Rerun():
                return "try again"
            case QueryView(name):
                return f"see the view `{name}`"
            case RunShellCommand(command):
                return f"run `{command}`"
        raise TypeError(f"remedy={remedy!r} has no rendering")

    def _render_interpolation(self, interpolation: Interpolation[object], prefix: str) -> str:
        match value := interpolation.value:
            case Remedy():
                clause = self.render_remedy(value)
                return clause[0].upper() + clause[1:] if _SENTENCE_START.search(prefix) else clause
            case OptionName(name):
                return self.render_option(name)
            case Message() | Template():
                return self._render_after(prefix, value)
        return format(convert(value, interpolation.conversion), interpolation.format_spec)


_SENTENCE_START = re.compile(r"(?:^|[.?\n])\s*$")


class Message:
    """A template string with a `str()`. Pass one to a logger: `log.warning(Message(t"..."))`."""

    def __init__(self, message: MessageLike) -> None:
        if isinstance(message, Message):
            message = message.template
        self.template: Template = Template(message) if isinstance(message, str) else message

    def __str__(self) -> str:
        return Renderer().render(self)

    def __repr__(self) -> str:
        return f"Message({str(self)!r})"

    @property
    def parameters(self) -> dict[str, object]:
        """The interpolated values by expression, without a leading `self.`. Remedies are not included."""
        return {
            part.expression.removeprefix("self."): part.value
            for part in _iter_interpolations(self.template)
            if not isinstance(part.value, Remedy | OptionName)
        }

    @property
    def options(self) -> list[str]:
        """The names of the options that the message mentions outside its remedies."""
        values = (part.value for part in _iter_interpolations(self.template))
        return [value.name for value in values if isinstance(value, OptionName)]

    @property
    def remedies(self) -> list[Remedy]:
        return [part.value for part in _iter_interpolations(self.template) if isinstance(part.value, Remedy)]


type MessageLike = str | Template | Message


def join_messages(messages: Iterable[MessageLike], separator: str = " ") -> Template:
    """Return `messages` as one template, with `separator` between them."""
    parts = [part for message in messages for part in (separator, *Message(message).template)]
    return Template(*parts[1:])


def _iter_interpolations(template: Template) -> Iterator[Interpolation[object]]:
    for interpolation in template.interpolations:
        if isinstance(interpolation.value, Message | Template):
            yield from _iter_interpolations(Message(interpolation.value).template)
        else:
            yield interpolation
