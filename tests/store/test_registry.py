import numpy as np
import polars as pl
import pytest

from archivesift.errors import InputError, WorkspaceError
from archivesift.reports.report import Report
from archivesift.store import registry
from archivesift.store.registry import Registry
from tests.messages import assert_message, get_error, raises_error

pytestmark = pytest.mark.slow


def publish_model(workspace, name="router", *, kind="router", state=None, **options):
    return Registry(workspace).publish(
        name,
        kind=kind,
        method="linear",
        files=registry.pack_state(state),
        data={"train": "a"},
        settings={},
        seed=7,
        scores=pl.DataFrame({"dataset": ["b"], "method": ["linear"], "metric": ["recall"], "value": [0.5]}),
        card=Report("Card").add_text("Finds half."),
        **options,
    )


def list_current_versions(workspace):
    return workspace.query("select version from models where is_current")["version"].to_list()


def test_state_comes_back_exactly(workspace):
    weights = np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32)
    publish_model(workspace, state={"layers": [{"weights": weights}], "bias": np.float64(0.1)})
    state = registry.unpack_model(Registry(workspace).get("router"))
    assert state["layers"][0]["weights"].tobytes() == weights.tobytes()
    assert state["bias"] == 0.1


@pytest.mark.parametrize("state", [np.array([object()]), {"model": Report("not data")}])
def test_only_plain_data_is_packed(state):
    with pytest.raises((TypeError, ValueError)):
        registry.pack_state(state)


def test_rollback_retraces_promotions(workspace, cli):
    for promote in (True, False, True):
        publish_model(workspace, promote=promote)
    assert cli("models", "promote", "router", 2).exit_code == 0
    assert list_current_versions(workspace) == [2]
    assert "Version 3" in cli("models", "rollback", "router").stdout
    assert "Version 1" in cli("models", "rollback", "router").stdout
    assert cli("models", "rollback", "router").exit_code == 1
    assert list_current_versions(workspace) == [1]


def test_list_and_show(workspace, cli):
    assert "No model" in cli("models", "list").stdout
    publish_model(workspace)
    assert "linear" in cli("models", "list").stdout
    assert "Finds half." in cli("models", "show", "router").stdout
    assert_message(get_error(cli("models", "show", "ruoter")).message, name="ruoter", published_names="router")
    assert_message(get_error(cli("models", "show", "router", 5)).message, version=5, known_versions="1")


@pytest.mark.parametrize("filename", ["manifest.json", "state.json", "arrays.npz"])
def test_a_damaged_version_is_named_and_cannot_be_promoted(workspace, filename):
    model = publish_model(workspace)
    publish_model(workspace)
    with (model.directory / filename).open("ab") as file:
        file.write(b" ")
    with raises_error(WorkspaceError, path=model.directory / filename):
        Registry(workspace).promote("router", 1)
    assert list_current_versions(workspace) == [2]


@pytest.mark.parametrize("name", ["../up", "", ".hidden", "a\nb", "x" * 300, "router"])
def test_names_that_cannot_be_used(workspace, name):
    publish_model(workspace)
    with pytest.raises(InputError):
        publish_model(workspace, name, kind="classifier")


def test_pruning_retains_the_current_and_previous_versions(workspace):
    for promote in (True, True, True, False, False):
        publish_model(workspace, promote=promote)
    assert Registry(workspace).prune("router", keep=1) == [1, 4]
    assert sorted(path.name for path in (workspace.models / "router").iterdir()) == ["2", "3", "5"]
    assert workspace.query("select version from evaluations order by 1")["version"].to_list() == [2, 3, 5]
    assert Registry(workspace).rollback("router") == 2
    assert publish_model(workspace).version == 6
