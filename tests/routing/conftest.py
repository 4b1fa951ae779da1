import pytest

from archivesift.routing.options import TrainRouterOptions
from archivesift.routing.training.train import train_router
from tests.builders.lookups import load_dataset, make_dump
from tests.builders.workspaces import copy_workspace, create_workspace


@pytest.fixture(scope="session")
def _trained_directory(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("trained"))
    for dataset in ("cache", "requests"):
        load_dataset(workspace, make_dump(dataset), dataset)
    train_router(
        workspace,
        TrainRouterOptions(train=("cache",), calibrate="requests", method="linear", budget=2, costs={"pt": 2}),
    )
    return workspace.root


@pytest.fixture
def trained(_trained_directory, workspace):
    """The `workspace`, with the datasets cache and requests, and a linear router with a budget of 2."""
    return copy_workspace(_trained_directory, workspace.root)
