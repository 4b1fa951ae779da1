"""The base of each operation's options class, from which the command and the flow's form are built.

    @dataclass(frozen=True, kw_only=True)
    class SampleOptions(Options):
        size: Annotated[int, Help("How many PDFs to draw.", minimum=1)] = 200

The command line imports every options class at start-up, so their modules import no heavy library.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import wraps
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from archivesift.errors import InputError
from archivesift.messages import OptionName


@dataclass(frozen=True)
class Help:
    """An option's help `text`, the `metavar` that stands for its value, and its inclusive bounds."""

    text: str
    metavar: str | None = None
    minimum: float | None = None
    maximum: float | None = None


@dataclass(frozen=True)
class OptionField:
    """One field of an options class. `value_type` excludes None. `default` is empty if it is required."""

    name: str
    value_type: Any
    is_nullable: bool
    default: Any
    help: Help


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each field's bounds and choices. A subclass adds its own checks to `__post_init__`."""

    def __post_init__(self) -> None:
        for option in iter_option_fields(type(self)):
            if (value := getattr(self, option.name)) is not None:
                _check_value(option, value)


def _check_value(option: OptionField, value: Any) -> None:
    name, minimum, maximum = OptionName(option.name), option.help.minimum, option.help.maximum
    if get_origin(option.value_type) is Literal and value not in (choices := get_args(option.value_type)):
        raise InputError(t"{name} is {value!r}, but must be one of {', '.join(map(str, choices))}.")
    if minimum is not None and not value >= minimum:
        raise InputError(t"{name} is {value}, but must be at least {minimum:,}.")
    if maximum is not None and not value <= maximum:
        raise InputError(t"{name} is {value}, but must be at most {maximum:,}.")


def iter_option_fields(options_class: type[Options]) -> Iterator[OptionField]:
    """Yield the fields of `options_class` that have a `Help`. Interfaces offer only those."""
    hints = get_type_hints(options_class, include_extras=True)
    for field in fields(options_class):
        if get_origin(hints[field.name]) is not Annotated:
            continue
        annotation, help = get_args(hints[field.name])
        is_nullable = get_origin(annotation) is Union and NoneType in get_args(annotation)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        yield OptionField(
            field.name,
            get_args(annotation)[0] if is_nullable else annotation,
            is_nullable,
            inspect.Parameter.empty if default is MISSING else default,
            help,
        )


def expand_options[R](
    function: Callable[..., R],
    *,
    make_parameter: Callable[[OptionField], inspect.Parameter | None],
    parse_value: Callable[[OptionField, Any], Any],
) -> Callable[..., R]:
    """Return `function` with each parameter of an options class replaced by one for each of its fields.

    `make_parameter` gives the interface's parameter for a field, or None to keep the field's default.
    `parse_value` turns that parameter's argument into the field's value. Two options classes that share a
    field name share its parameter.
    """
    parameters: dict[str, inspect.Parameter] = {}
    expansions: dict[str, tuple[type[Options], Mapping[str, OptionField]]] = {}
    original_parameters = inspect.signature(function).parameters
    for name, parameter in original_parameters.items():
        if not (isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Options)):
            parameters[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)
            continue
        option_fields = {}
        for option in iter_option_fields(parameter.annotation):
            if field_parameter := make_parameter(option):
                parameters.setdefault(field_parameter.name, field_parameter)
                option_fields[field_parameter.name] = option
        expansions[name] = parameter.annotation, option_fields
    signature = inspect.Signature(list(parameters.values()))

    @wraps(function)
    def call(**keywords: Any) -> R:
        (bound := signature.bind(**keywords)).apply_defaults()
        arguments = {name: value for name, value in bound.arguments.items() if name in original_parameters}
        for name, (options_class, by_name) in expansions.items():
            values = {option.name: parse_value(option, bound.arguments[key]) for key, option in by_name.items()}
            arguments[name] = options_class(**values)
        return function(**arguments)

    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return call
