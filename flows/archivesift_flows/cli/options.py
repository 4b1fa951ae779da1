"""Builds a command's arguments and flags from an options class."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, get_args, get_origin

import typer

from archivesift.options import OptionField, expand_options
from archivesift_flows.cli.renderer import format_flag


def add_flags[R](
    *,
    arguments: Collection[str] = (),
    flags: Mapping[str, str] | None = None,
    environment: Mapping[str, str] | None = None,
    exclude: Collection[str] = (),
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Return a decorator that gives a command one flag for each field of its options parameters.

    The fields in `arguments` are positional, and those in `exclude` keep their defaults. `flags` maps a field
    to its flags, separated by spaces, where they differ from its name. `environment` maps a field to its
    environment variable. A tuple is a repeatable flag, and a mapping takes KEY=VALUE.
    """

    def make_parameter(option: OptionField) -> inspect.Parameter | None:
        if option.name in exclude:
            return None
        settings: dict[str, Any] = {
            "help": option.help.text,
            "metavar": option.help.metavar,
            "min": option.help.minimum,
            "max": option.help.maximum,
            "envvar": (environment or {}).get(option.name),
        }
        names = (flags or {}).get(option.name, format_flag(option.name)).split()
        info = typer.Argument(**settings) if option.name in arguments else typer.Option(*names, **settings)
        annotation, default = _get_annotation_and_default(option)
        return inspect.Parameter(
            option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[annotation, info]
        )

    return lambda command: expand_options(command, make_parameter=make_parameter, parse_value=_parse_value)


def _get_annotation_and_default(option: OptionField) -> tuple[Any, Any]:
    origin = get_origin(option.value_type)
    if origin not in (tuple, Mapping):
        return option.value_type | None if option.is_nullable else option.value_type, option.default
    annotation = list[get_args(option.value_type)[0]]  # type: ignore[misc, valid-type]
    if option.default is inspect.Parameter.empty:
        return annotation, option.default
    return annotation | None, None


def _parse_value(option: OptionField, value: Any) -> Any:
    origin = get_origin(option.value_type)
    if origin not in (tuple, Mapping):
        return value
    if not value:
        return option.default
    return tuple(value) if origin is tuple else dict(_parse_pair(option, pair) for pair in value)


def _parse_pair(option: OptionField, pair: str) -> tuple[str, Any]:
    key, separator, text = pair.partition("=")
    error = typer.BadParameter(f"Write {pair!r} as {option.help.metavar}.")
    if not (separator and key.strip()):
        raise error
    try:
        return key.strip(), get_args(option.value_type)[1](text)
    except ValueError as cause:
        raise error from cause
