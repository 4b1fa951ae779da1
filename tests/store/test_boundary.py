"""What code outside the store may ask of it."""

import re

import polars as pl

from archivesift.store import compaction
from tests.docs_helpers import ROOT
from tests.store.clients import add_rows

INTERNAL_CALL = re.compile(r"\.(read_catalog\w*|read_snapshot|lock_for_commit|update_inventory)\(")


def test_only_the_store_reads_the_catalog():
    sources = {*ROOT.glob("pipelines/**/*.py"), *ROOT.glob("flows/**/*.py")}
    callers = {path.parent for path in sources if INTERNAL_CALL.search(path.read_text())}
    assert callers == {ROOT / "pipelines/archivesift/store"}


def test_a_table_version_follows_the_selected_rows_and_survives_compaction(workspace):
    def get_version():
        return workspace.get_table_version(["rejects"], dataset=["a"])

    add_rows(workspace, [1])
    add_rows(workspace, [2])
    version = get_version()
    add_rows(workspace, [3], dataset="b")
    with workspace.open_batch({"corpus": "a"}) as batch:
        batch.write("texts", pl.DataFrame({"sha256": ["1"]}))
    compaction.compact_batches(workspace)
    assert (get_version(), version.row_count) == (version, 2)
    add_rows(workspace, [4, 5], replace=True)
    assert get_version() != version
    assert workspace.list_tag_values("dataset", table="rejects") == {"a", "b"}
    assert workspace.list_tag_values("corpus", table="rejects") == set()
