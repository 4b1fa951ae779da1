"""Builds a flow's form in the Prefect UI from an options class, and renders messages in the form's terms."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from prefect.context import FlowRunContext
from prefect.runtime import deployment

from archivesift.errors import InputError
from archivesift.messages import OptionName, Remedy, Renderer, Rerun, RunOperation, SetOption
from archivesift.options import OptionField, expand_options
from archivesift_flows.cli.renderer import format_command, format_flag
from archivesift_flows.server import START_DIRECTORY_VARIABLE


def add_form_fields[R](
    *, names: Mapping[str, str] | None = None, exclude: Collection[str] = (), comma_separated: Collection[str] = ()
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Return a decorator that gives a flow one form field for each field of its options parameters.

    `names` maps an option to its form field where they differ, and the options in `exclude` keep their defaults. A
    tuple in `comma_separated` is entered as one string. The help of each option and of `workspace` is appended to the
    `Args:` section of the flow's docstring, which Prefect shows in the form.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        help_texts = {"workspace": "The workspace's directory. By default, the worker's."}

        def make_parameter(option: OptionField) -> inspect.Parameter | None:
            if option.name in exclude:
                return None
            name = (names or {}).get(option.name, option.name)
            help_texts.setdefault(name, option.help.text)
            annotation, default = _get_annotation_and_default(option, is_comma_separated=option.name in comma_separated)
            return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

        expanded = expand_options(function, make_parameter=make_parameter, parse_value=_parse_value)
        lines = [f"    {name}: {help_text}" for name, help_text in help_texts.items()]
        docstring = inspect.getdoc(function) or ""
        expanded.__doc__ = "\n".join([docstring if "Args:" in docstring else f"{docstring}\n\nArgs:", *lines])
        return expanded

    return decorate


def _get_annotation_and_default(option: OptionField, *, is_comma_separated: bool) -> tuple[Any, Any]:
    is_required = option.default is inspect.Parameter.empty
    if is_comma_separated:
        return str, option.default if is_required else ",".join(option.default)
    if get_origin(option.value_type) is tuple:
        return Sequence[str], option.default
    if get_origin(option.value_type) is Mapping:
        return dict[get_args(option.value_type)] | None, None  # type: ignore[misc]
    if option.value_type in (str, Path):  # A form shows a nullable string as two tabs.
        return str, option.default if is_required else str(option.default or "")
    return option.value_type | None if option.is_nullable else option.value_type, option.default


def _parse_value(option: OptionField, value: Any) -> Any:
    if get_origin(option.value_type) is tuple:
        items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
        return tuple(map(resolve_path if get_args(option.value_type)[0] is Path else str, filter(None, items)))
    if value is None or value == "":
        if option.default is inspect.Parameter.empty:
            raise InputError(t"{OptionName(option.name)} is required, but is empty.")
        return option.default
    return resolve_path(value) if option.value_type is Path else value


def resolve_path(path: str) -> Path:
    """Return the form value `path` as an absolute path. A relative one starts where `up` was started."""
    expanded = Path(path).expanduser()
    if expanded.is_absolute() or not deployment.id:
        return expanded.absolute()
    if start_directory := os.environ.get(START_DIRECTORY_VARIABLE):
        return start_directory / expanded
    raise InputError(t"A worker runs in a temporary directory, so give {path!r} as an absolute path.")


class FormRenderer(Renderer):
    """Names the running flow's `field_names`, and the command line's flag for an option that it lacks."""

    def __init__(self, field_names: Collection[str]) -> None:
        self._field_names = field_names

    @classmethod
    def from_context(cls) -> FormRenderer:
        """Return the renderer of the flow that is running."""
        context = FlowRunContext.get()
        return cls(list(context.flow.parameters.properties) if context and context.flow else [])

    def render_option(self, name: str) -> str:
        return f"`{name}`" if name in self._field_names else f"the command line's `{format_flag(name)}`"

    def render_remedy(self, remedy: Remedy) -> str:
        match remedy:
            case SetOption(name, True) if name in self._field_names:
                return f"turn on `{name}`"
            case RunOperation():
                return f"run `{format_command(remedy)}`"
            case Rerun():
                return "run the flow again"
        return super().render_remedy(remedy)
