import csv
import hashlib
import io
import json
import zipfile
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import bagit
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.crawls.sources.files import SourceError
from archivesift.deposit.export import writers
from archivesift.deposit.export.items import build_file_name
from archivesift.deposit.export.options import PlanOptions
from archivesift.deposit.export.plan import plan_export
from archivesift.deposit.records.extraction_input import MIN_UNCHECKED_TITLE_CONFIDENCE
from archivesift.deposit.records.name_parser import split_authors
from archivesift.deposit.records.values import to_single_line
from archivesift.documents.labels.decisions import record_decisions
from archivesift.documents.labels.load import load_labels
from archivesift.errors import InputError
from archivesift.files.outputs import format_csv
from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.store.registry import Registry
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, make_pdf, make_response
from tests.builders.deposits import run_export
from tests.builders.workspaces import copy_workspace, create_workspace
from tests.messages import raises_error

pytestmark = pytest.mark.slow

STOCK_FIELDS = {
    *("title.none", "contributor.author", "date.issued", "relation.uri", "identifier.other"),
    *("format.mimetype", "description.provenance", "language.iso"),
}


def make_text(subject):
    return "\n".join(f"The {subject} survey of {subject} sites, part {subject}{n}, found little." for n in range(30))


PDFS = {
    "accepted": make_pdf(make_text("river"), Title="=1+1 <Rivers> & ]]> \x01", Author="Ada Lovelace, Charles Babbage"),
    "twin": make_pdf(make_text("river"), Title="Rivers again"),
    "listed": make_pdf("Soils of the Plain\n" + make_text("soil"), Title="Microsoft Word - soil.doc", Author="Admin"),
    "scored": make_pdf(make_text("forest"), Title="Forests"),
    "rejected": make_pdf(make_text("desert"), Title="Deserts"),
    "unlikely": make_pdf(make_text("coast"), Title="Coasts"),
}
NAMES = {compute_sha256(data): name for name, data in PDFS.items()}
HASHES = {name: digest for digest, name in NAMES.items()}
IN_SCOPE = {"accepted", "twin", "listed", "scored"}


def decide(workspace, **decisions):
    rows = pl.DataFrame({"sha256": [HASHES[name] for name in decisions], "in_scope": list(decisions.values())})
    who = {"decided_by": pl.lit("librarian"), "source": pl.lit("review page"), "decided_at": datetime.now()}
    record_decisions(workspace, rows.with_columns(**who), collection="c")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("export") / "workspace")
    crawl = workspace.inbox / "crawl.warc"
    crawl.write_bytes(b"".join(make_response(data, url=f"http://a.test/{name}.pdf") for name, data in PDFS.items()))
    load_paths(workspace, [crawl], corpus="crawl")
    (sheet := workspace.inbox / "sheet.csv").write_text("url,label\nhttp://a.test/listed.pdf,yes\n")
    load_labels(workspace, sheet, collection="c")
    decide(workspace, accepted=True, rejected=False)
    empty = {"files": {}, "data": {}, "settings": {}, "scores": pl.DataFrame()}
    Registry(workspace).publish("c", kind="classifier", method="bow", seed=0, card=Report("Card"), **empty)
    scores = pl.DataFrame({"sha256": list(NAMES), "probability": [0.1, 0.9, 0.2, 0.8, 0.9, 0.1]})
    with workspace.open_batch({"model": "c", "version": 1, "corpus": "crawl"}) as batch:
        is_likely = pl.col("probability") > 0.5
        batch.write("classifications", scores.with_columns(collection=pl.lit("c"), version=1, in_scope=is_likely))
    return workspace.root


@pytest.fixture
def workspace(original, tmp_path):
    return copy_workspace(original, tmp_path / "workspace")


@pytest.fixture
def export(workspace, tmp_path):
    (tmp_path / "out").mkdir()

    def run(format, name, **options):
        output = tmp_path / "out" / name
        return run_export(workspace, collection="c", format=format, output=output, include_unchecked=True, **options)

    return run


def read_rows_by_name(path):
    return {NAMES[row["sha256"]]: row for row in csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))}


def extract_zip(path):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(directory := path.with_name("unzipped"))
    return directory


def test_labels_override_the_model_and_each_row_says_who_decided(cli, tmp_path):
    result = cli("documents", "export", "--collection", "c", "--format", "csv", "--output", tmp_path / "c.csv")
    assert result.exit_code == 0
    rows = read_rows_by_name(tmp_path / "c.csv")
    assert set(rows) == IN_SCOPE
    assert (rows["accepted"]["decided_by"], rows["scored"]["decided_by"]) == ("librarian", "model c, version 1")
    assert rows["listed"]["decision_source"].endswith("sheet.csv")
    assert (rows["listed"]["authors"], rows["listed"]["title"][:18]) == ("", "Soils of the Plain")
    assert rows["accepted"]["title"].startswith("'=1+1")
    assert rows["accepted"]["authors"] == "Ada Lovelace; Charles Babbage"
    assert rows["accepted"]["url"] == "http://a.test/accepted.pdf"
    assert "crawl.warc, offset 0, record " in rows["accepted"]["source_record"]


def test_a_plan_reads_the_records_that_decide_what_waits(workspace):
    plan = plan_export(workspace, "c", PlanOptions(format="saf"))
    titles = workspace.query("select sha256, value, confidence from record_values where field = 'title'")
    assert set(titles["sha256"]) == {HASHES[name] for name in IN_SCOPE}
    assert set(plan.included["sha256"]) == set(
        titles.filter(pl.col("confidence") >= MIN_UNCHECKED_TITLE_CONFIDENCE)["sha256"]
    )


def test_options_narrow_the_export(export, workspace):
    assert set(read_rows_by_name(export("csv", "1", decided_only=True).output)) == {"accepted", "listed"}
    export("mods", "deposit", decided_only=True)
    assert set(read_rows_by_name(export("csv", "2", new_only=True, one_per_cluster=True).output)) == {"scored"}
    assert set(read_rows_by_name(export("csv", "3", one_per_cluster=True).output)) == IN_SCOPE - {"twin"}
    assert set(read_rows_by_name(export("csv", "4", new_only=True).output)) == {"scored", "twin"}
    assert export("mods", "increment").count == 2
    nothing = export("bagit", "5", new_only=True)
    assert (nothing.count, nothing.output.exists()) == (0, False)


@pytest.mark.parametrize("name", ["bag", "bag.zip"])
def test_a_bag_is_valid_and_holds_the_original_bytes(name, export):
    output = export("bagit", name).output
    directory = extract_zip(output) / "bag" if name.endswith(".zip") else output
    bagit.Bag(str(directory)).validate()
    described = [json.loads(line) for line in (directory / "metadata.jsonl").read_text().splitlines()]
    assert {(directory / "data" / item["file_name"]).read_bytes() for item in described} == {PDFS[n] for n in IN_SCOPE}
    assert set(read_rows_by_name(directory / "metadata.csv")) == IN_SCOPE


@pytest.mark.parametrize("name", ["saf", "saf.ZIP"])
def test_a_dspace_deposit_has_valid_items_and_nothing_else(name, export):
    output = export("saf", name).output
    titles = {}
    for item in (extract_zip(output) if name != "saf" else output).iterdir():
        file_name = (item / "contents").read_text().partition("\t")[0]
        assert {path.name for path in item.iterdir()} == {"contents", "dublin_core.xml", file_name}
        values = ElementTree.parse(item / "dublin_core.xml").getroot()
        fields = {f"{value.get('element')}.{value.get('qualifier')}": value.text for value in values}
        assert set(fields) <= STOCK_FIELDS
        titles[NAMES[hashlib.sha256((item / file_name).read_bytes()).hexdigest()]] = fields["title.none"]
    assert set(titles) == IN_SCOPE
    assert titles["accepted"] == "=1+1 <Rivers> & ]]>"


def test_nothing_is_overwritten(export):
    output = export("csv", "taken").output
    before = output.read_bytes()
    with raises_error(InputError, output=output):
        export("bagit", "taken")
    assert output.read_bytes() == before


@pytest.mark.parametrize("damage", ["missing", "altered"])
def test_a_bad_source_is_named_and_leaves_nothing_behind(damage, export, workspace, tmp_path):
    crawl = workspace.inbox / "crawl.warc"
    crawl.write_bytes(crawl.read_bytes().replace(b"%PDF-1", b"%PDF-2"))
    if damage == "missing":
        crawl.unlink()
    with pytest.raises(SourceError) as raised:
        export("saf", "saf")
    assert any(crawl.name in str(value) for value in raised.value.message.parameters.values())
    assert list((tmp_path / "out").iterdir()) == []
    assert workspace.query("from exports").is_empty()


@pytest.mark.parametrize("crash_point", ["before the rename", "after the rename"])
def test_a_run_that_crashes_at_the_rename_is_recovered_by_the_next(
    crash_point, export, workspace, tmp_path, monkeypatch
):
    rename = Path.rename

    def crash(path, target):
        if crash_point == "after the rename":
            rename(path, target)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "rename", crash)
        patch.setattr(writers, "recover_pending_export", lambda *_: None)  # A killed process does not clean up.
        export("bagit", "bag", new_only=True)
    assert export("bagit", "bag", new_only=True).count == workspace.query("from exports").height == 4
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["bag"]


def test_an_unknown_collection_or_an_empty_one_is_one_message(workspace, tmp_path):
    options = {"format": "csv", "output": tmp_path / "c.csv", "decided_only": True, "new_only": True}
    with raises_error(InputError, collection="x", choices="c"):
        run_export(workspace, collection="x", **options)
    with workspace.open_batch({"collection": "x"}) as batch:
        batch.write(
            "labels", pl.DataFrame({"collection": "x", "sha256": "0", "in_scope": False, "decided_at": datetime.now()})
        )
    with raises_error(InputError, collection="x", remedy=RunOperation(Operation.CLASSIFY)):
        run_export(workspace, collection="x", **options)


@pytest.mark.parametrize(
    ("field", "authors"),
    [
        ("Lovelace, Ada", ("Lovelace, Ada",)),
        ("Lovelace, Ada; Babbage, Charles", ("Lovelace, Ada", "Babbage, Charles")),
        ("Ada Lovelace, Mary Somerville and Charles Babbage", ("Ada Lovelace", "Mary Somerville", "Charles Babbage")),
        ("Department of Health and Human Services", ("Department of Health and Human Services",)),
        ("Texas Parks and Wildlife Department", ("Texas Parks and Wildlife Department",)),
        *((account, ()) for account in ("Administrator", "jdoe", "j.doe", "PC01", "Microsoft Office User", "")),
    ],
)
def test_authors_are_people_and_not_accounts(field, authors):
    assert split_authors(field) == authors


@given(st.text(st.characters() | st.sampled_from('=+-@;"\t\r <&\ud800\uffff')))
def test_any_text_is_safe_as_xml_a_cell_and_a_name(raw):
    element = ElementTree.Element("value", text=(line := to_single_line(raw)))
    assert ElementTree.fromstring(ElementTree.tostring(element, "UTF-8")).get("text") == line
    for separator in ",;":
        rows = csv.reader(io.StringIO(format_csv(["a", "b"], [["x", line]]).decode("utf-8-sig")), delimiter=separator)
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)
    assert set(build_file_name(raw, "0" * 64)) <= set("abcdefghijklmnopqrstuvwxyz0123456789-.")
