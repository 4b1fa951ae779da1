"""The guides are followed on synthetic data. Elsewhere each command must parse, and each query run."""

import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import typer.main

from archivesift.documents.synthetic.corpus import write_corpus
from archivesift.routing.synthetic import write_dumps
from archivesift.store.workspace import Workspace
from archivesift_flows.cli.app import app
from tests.builders.archives import FakeArchivePool, write_archive_list
from tests.docs_helpers import PAGES, ROOT, read_code_blocks

pytestmark = pytest.mark.slow

# These serve until they are stopped, or take minutes. Tests of their own run them.
LONG_RUNNING = {"up", "serve", "review", "study"}


def list_commands(page):
    text = "".join(block for language in ("sh", "") for block in read_code_blocks(page, language))
    lines = re.findall(r"^(?:\.venv/bin/)?archivesift (.*)", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(re.split(r" [|<>] ", line)[0], comments=True) for line in lines]


def run_page_commands(page, cli, *, before=lambda words: None):
    for words in list_commands(page):
        if LONG_RUNNING.isdisjoint(words[:2]):
            before(words)
            result = cli(*words)
            assert result.exit_code == 0, (words, result.stderr)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workspace.open("workspace")


def test_the_operators_guide_then_operations(workspace, cli, tmp_path):
    for dump, name in zip(write_dumps(tmp_path / "made", uri_count=1200), ("cache", "requests", "later"), strict=True):
        shutil.copy(dump, f"{name}.csv")
    Path("uris.txt").write_text("http://example.org/\nhttp://example.org/absent")
    Path("links.csv").write_text("url,cited\nhttp://example.org/,2016-05-01\nhttp://example.org/absent,")
    Path("thesis.md").write_text(read_code_blocks("docs/operators.md", "markdown")[0])
    with closing(FakeArchivePool()) as archives:
        write_archive_list(Path("archives.json"), [archives.add("ia", {"http://example.org/": ["20150101000000"]})])
        run_page_commands("docs/operators.md", cli)
    assert pl.read_csv("found.csv")["archived"].to_list() == ["yes", "no"]
    query = "select cited_in, archived, verification from link_results where output_path like '%.xlsx' order by 1"
    assert workspace.query(query).rows() == [("line 1", "yes", "verified"), ("line 3", "no", None)]
    assert "/20150101000000/http://example.org/" in Path("repaired/thesis.md").read_text()
    assert workspace.query(read_code_blocks("docs/operators.md", "sql")[0]).height == 14

    Path("mistake.csv").write_text(read_code_blocks("docs/operators.md", "csv")[0])
    assert cli("routing", "load", "mistake.csv", "--dataset", "mistake").exit_code == 0
    cli("routing", "train", "--train", "cache", "--method", "linear")
    run_page_commands("docs/operations.md", cli)
    assert workspace.query("select version from models where is_current").item() == 2


def test_the_librarians_guide(workspace, cli, tmp_path):
    true_labels = {pdf.sha256: "yes" if pdf.in_scope else "no" for pdf in write_corpus(tmp_path, count=120).documents}

    def fill_in_the_sample(words):
        if words[1] == "label":
            pl.read_csv("sample.csv").with_columns(label=pl.col("sha256").replace(true_labels)).write_csv("sample.csv")

    run_page_commands("docs/librarians.md", cli, before=fill_in_the_sample)
    name = workspace.query(read_code_blocks("docs/librarians.md", "sql")[0])["pdf"][0]
    assert cli("documents", "explain", name, "--collection", "reports").exit_code == 0
    assert Path("deposit/bagit.txt").exists()


def test_every_query_runs(workspace):
    queries = [query for page in PAGES for query in read_code_blocks(page, "sql")]
    with workspace.open_reader() as reader:
        assert all(reader.query(query).width for query in queries)


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in list_commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
