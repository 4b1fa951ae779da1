"""How commands handle lost batches, mixed copies, stray files and unusual paths."""

import os
import shutil
import subprocess

import pytest

from archivesift.errors import WorkspaceError
from archivesift.maintenance import cleanup
from archivesift.maintenance.verification import verify_workspace
from archivesift.store import compaction
from archivesift.store.catalog import ACCEPT_LOSSES
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from tests.builders import pdf_rows
from tests.messages import assert_message, get_error, raises_error
from tests.store.clients import open_client
from tests.store.test_registry import publish_model

pytestmark = pytest.mark.slow

PDFS = pdf_rows.make_documents(6)


@pytest.fixture
def populated(workspace):
    pdf_rows.load_labelled(workspace, PDFS)
    publish_model(workspace)
    return workspace


def delete_batch(workspace, scope):
    [batch] = workspace.read_catalog().list_live(scope)
    shutil.rmtree(directory := workspace.tables / batch.name)
    return directory


@pytest.mark.parametrize(
    ("scope", "scope_text"),
    [
        ({"collection": "reports"}, "collection reports"),
        ({"corpus": "crawl"}, "corpus crawl"),
        ({"versions_of": "router"}, "versions of router"),
    ],
)
def test_check_names_a_lost_batch_until_the_loss_is_accepted(populated, cli, scope, scope_text):
    directory = delete_batch(populated, scope)
    pdf_rows.load(populated, PDFS, "later")
    compaction.delete_retired_batches(populated)
    [issue] = get_error(cli("check")).issues
    assert (issue.path, scope_text in issue.cause) == (directory, True)
    assert cli("status").exit_code == 1
    assert scope_text in cli("check", "--accept-losses").stderr
    assert (cli("check").exit_code, cli("status").stderr) == (0, "")


def test_removing_a_corpus_accepts_the_loss_of_its_batches(populated, cli):
    delete_batch(populated, {"corpus": "crawl"})
    assert cli("remove", "--corpus", "crawl").exit_code == cli("check").exit_code == 0


def test_a_workspace_without_an_inventory_gets_one_when_it_is_opened(populated, cli):
    shutil.rmtree(populated.inventory)
    assert cli("status").exit_code == 0
    delete_batch(populated, {"corpus": "crawl"})
    assert cli("check").exit_code == 1


def test_a_version_outlives_the_loss_of_its_record(populated, cli):
    manifest = (populated.models / "router/1/manifest.json").read_bytes()
    delete_batch(populated, {"versions_of": "router"})
    with raises_error(WorkspaceError, remedy=ACCEPT_LOSSES):
        publish_model(populated)
    cli("check", "--accept-losses")
    publish_model(populated)
    assert (populated.quarantine / "models/router/1/manifest.json").read_bytes() == manifest


@pytest.mark.parametrize("is_newer_on_top", [True, False])
def test_mixed_copies_give_the_newer_state(populated, tmp_path, is_newer_on_top):
    publish_model(populated)
    pdf_rows.load(populated, PDFS, "mistake")
    older = shutil.copytree(populated.root, tmp_path / "older")
    registry = Registry(populated)
    registry.rollback("router")
    registry.promote("router", 2)
    publish_model(populated)
    cleanup.remove_data(populated, "corpus", "mistake")
    for _ in range(2):
        pdf_rows.write_labels(populated, PDFS)
        cleanup.compact_workspace(populated)
    views = ["models", "documents", "label_history"]
    expected = [populated.query(f"from {view} order by all") for view in views]
    top, bottom = (populated.root, older) if is_newer_on_top else (older, populated.root)
    subprocess.run(["cp", "-a", f"{top}/.", bottom], check=True)
    mixed = Workspace.open(bottom)
    assert all(
        mixed.query(f"from {view} order by all").equals(rows) for view, rows in zip(views, expected, strict=True)
    )
    assert (Registry(mixed).get_current_version("router"), publish_model(mixed).version) == (3, 4)
    assert verify_workspace(mixed).model_version_count == 4


def test_file_manager_metadata_is_ignored(populated, cli):
    for directory in [populated.root, *populated.root.rglob("*/")]:
        for name in "Thumbs.db", "desktop.ini", ".DS_Store":
            (directory / name).write_text("x")
    assert [cli(command).exit_code for command in ("status", "check", "compact")] == [0, 0, 0]


def test_no_reader_counts_a_duplicated_batch_directory(populated):
    directory = populated.tables / populated.read_catalog().list_live({"corpus": "crawl"})[0].name
    for name in f"{directory.name} - Copy", f"Copy of {directory.name}", f"{directory.name} (1)":
        shutil.copytree(directory, directory.with_name(name))
    assert populated.query("select count(*) from stored.documents").item() == 6
    with open_client(populated) as execute:
        assert execute("select count(*) from stored.documents") == [[6]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("what?", "has a ?"), ("a\\b", "has a \\"), (os.fsdecode(b"caf\xe9"), "not UTF-8")],
    ids=range(3),
)
def test_a_path_that_duckdb_cannot_use_is_refused_with_its_cause(cli, tmp_path, name, cause):
    result = cli("sql", "select 1", "--workspace", tmp_path / name / "workspace")
    assert (result.exit_code, cause in result.stderr) == (1, True)
    assert not (tmp_path / name).exists()


def test_the_limit_on_a_name_is_stated_in_bytes(cli):
    assert_message(get_error(cli("documents", "train", "--collection", "é" * 101)).message, MAX_NAME_BYTES=200)


def test_compacting_nothing_reads_the_catalog_as_often_for_many_datasets_as_for_few(workspace, monkeypatch):
    reads, read = [], Workspace.read_catalog
    monkeypatch.setattr(Workspace, "read_catalog", lambda self: reads.append(1) or read(self))
    counts = []
    for datasets in range(2), range(2, 20):
        for number in datasets:
            with workspace.open_batch({"dataset": number}, key="loaded"):
                pass
        reads.clear()
        cleanup.compact_workspace(workspace)
        counts.append(len(reads))
    assert counts[0] == counts[1]


def test_a_copy_into_a_new_workspace_is_complete(populated, tmp_path):
    fresh = Workspace.open(tmp_path / "fresh")
    shutil.copytree(populated.root, fresh.root, dirs_exist_ok=True)
    assert Workspace.open(fresh.root).query("select count(*) from labels").item() == 6
    assert not fresh.quarantine.exists()
