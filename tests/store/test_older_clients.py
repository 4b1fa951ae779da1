"""Older DuckDB clients read every view of a workspace that an earlier release made."""

import tarfile
from datetime import datetime

import polars as pl
import pytest

from archivesift.store import definitions, engine
from archivesift.store.workspace import Workspace
from tests.compatibility.released import RELEASE_DIRECTORY
from tests.docs_helpers import ROOT
from tests.store.clients import open_client

pytestmark = pytest.mark.slow

RELEASES = sorted((ROOT / ".tools").glob("duckdb-*"))
KEYS = pl.DataFrame({"collection": "1", "version": 1, "sha256": "1"})


def make_placeholder(dtype):
    """Return one fixed value of `dtype`, so that every join in the views has a match."""
    if isinstance(dtype, pl.Struct):
        return {field.name: make_placeholder(field.dtype) for field in dtype.fields}
    if isinstance(dtype, pl.List):
        return [make_placeholder(dtype.inner)]
    return {pl.String: "1", pl.Boolean: True, pl.Binary: b"1", pl.Datetime: datetime(2020, 1, 1)}.get(
        dtype.base_type(), 1
    )


@pytest.fixture(scope="module")
def populated(tmp_path_factory):
    with tarfile.open(RELEASE_DIRECTORY / "release-0.1.0.tar.xz") as archive:
        archive.extractall(directory := tmp_path_factory.mktemp("filled"), filter="data")
    workspace = Workspace.open(directory / "workspace")
    with workspace.open_batch({"rows": "filler"}) as batch:
        for table in definitions.load_tables():
            schema = engine.get_schema(table)
            batch.copy_rows(
                table, pl.DataFrame([{name: make_placeholder(dtype) for name, dtype in schema.items()}], schema)
            )
        batch.write("exports", KEYS.drop("version"))  # The filler's own export counts as withdrawn.
        throttled = {name: make_placeholder(dtype) for name, dtype in engine.get_schema("attempts").items()}
        batch.copy_rows("attempts", pl.DataFrame([throttled | {"reason": "rate_limit"}], engine.get_schema("attempts")))
        batch.write("held_out_probabilities", pl.DataFrame([{"probability": 0}]).join(KEYS, how="cross"))
    with workspace.open_reader() as reader:
        counts = {view: reader.query(f"select count(*) from {view}").item() for view in definitions.load_views()}
    return workspace, counts


@pytest.mark.skipif(not RELEASES, reason="needs the DuckDB releases that .ci/run installs")
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_view_gives_its_rows(populated, release):
    workspace, counts = populated
    assert [view for view, count in counts.items() if not count] == []
    with open_client(workspace, read_only=True, python=release / "bin/python") as execute:
        assert execute("select version()") == [[f"v{release.name.removeprefix('duckdb-')}"]]
        results = {view: execute(f"select * from {view}") for view in counts}
    assert {view: len(rows) if isinstance(rows, list) else rows for view, rows in results.items()} == counts
