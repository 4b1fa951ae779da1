"""One options class gives a command's flags and a flow's form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import pytest
import typer
from prefect import flow
from typer.testing import CliRunner

from archivesift.errors import InputError
from archivesift.options import Help, Options
from archivesift_flows.cli.options import add_flags
from archivesift_flows.forms import add_form_fields
from tests.messages import raises_error


@dataclass(frozen=True, kw_only=True)
class ExampleOptions(Options):
    paths: Annotated[tuple[Path, ...], Help("Inputs.")]
    method: Annotated[Literal["a", "b"], Help("The method.")] = "a"
    recall: Annotated[float | None, Help("The goal.", minimum=0, maximum=1)] = None
    dataset: Annotated[str | None, Help("The dataset.")] = None
    always: Annotated[tuple[str, ...], Help("Archives.")] = ("ia",)
    costs: Annotated[Mapping[str, float], Help("Costs.", "ARCHIVE=N")] = field(default_factory=dict)
    dry_run: Annotated[bool, Help("Write nothing.")] = False


DEFAULT = ExampleOptions(paths=(Path("/a"),))
CUSTOM = ExampleOptions(
    paths=(Path("/a"),), method="b", recall=0.5, dataset="d", always=("x", "y"), costs={"x": 2}, dry_run=True
)


def echo_options(options: ExampleOptions, workspace: str = "") -> ExampleOptions:
    """Return the options."""
    return options


def run_command(arguments):
    app = typer.Typer()
    app.command()(add_flags(arguments=["paths"])(echo_options))
    return CliRunner().invoke(app, arguments.split(), standalone_mode=False)


def test_a_command_has_a_flag_for_each_field():
    assert run_command("/a").return_value == DEFAULT
    flags = "--method b --recall .5 --dataset d --always x --always y --cost x=2 --dry-run"
    assert run_command(f"/a {flags}").return_value == CUSTOM


@pytest.mark.parametrize("flags", ["--recall 2", "--method c", "--cost x", "--cost x=y"])
def test_an_invalid_flag_is_a_usage_error(flags):
    assert isinstance(run_command(f"/a {flags}").exception, typer.BadParameter)


def test_a_form_has_a_described_field_for_each_field():
    example_flow = flow(add_form_fields(comma_separated=["always"])(echo_options))
    properties = example_flow.parameters.properties
    assert example_flow.parameters.required == ["paths"]
    assert all(form_field["description"] for form_field in properties.values())
    assert (properties["recall"]["description"], properties["always"]["default"]) == ("The goal.", "ia")
    assert example_flow.fn(**example_flow.validate_parameters({"paths": ["/a"]})) == DEFAULT
    form = vars(CUSTOM) | {"paths": ["/a"], "always": "x, y", "recall": "0.5"}
    assert example_flow.fn(**example_flow.validate_parameters(form)) == CUSTOM


@pytest.mark.parametrize(("name", "value"), [("recall", 1.5), ("recall", float("nan")), ("method", "c")])
def test_the_options_class_checks_bounds_and_choices(name, value):
    with raises_error(InputError, option=name):
        ExampleOptions(paths=(), **{name: value})
