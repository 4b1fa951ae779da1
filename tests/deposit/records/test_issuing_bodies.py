import polars as pl
import pytest

from archivesift.deposit.records.authorities import load_authorities, match_authorities, remove_authorities
from archivesift.deposit.records.catalogue import MAX_FILTERED_HASHES, read_authors, read_field_rows
from archivesift.deposit.records.corrections import correct_record, mark_checked
from archivesift.deposit.records.extract_metadata import SCOPE
from archivesift.deposit.records.extraction_input import GROUP_ORIGIN
from archivesift.deposit.records.issuer_sheets import load_issuers, serialize_groups
from archivesift.deposit.records.issuing_bodies import confirm_issuers, read_groups
from archivesift.deposit.records.names import NameKind
from archivesift.errors import InputError
from archivesift.store.engine import get_input_schema
from tests.builders.title_pages import HASHES, read_csv
from tests.builders.workspaces import copy_workspace, create_workspace

pytestmark = pytest.mark.slow

AUTHORITIES = """Preferred name,Variants,Acronym,URI,Shelf
Geological Survey (U.S.),"U.S. Geological Survey; The Survey",USGS,https://id.test/n1,A
Land Survey,The Survey,,,
,Nameless,,,
"""


def add_reading(workspace, sha256, directory, group_key="state.test", proposal="Water Office", **page_values):
    """Store a reading with a title and `page_values`. `proposal` is its publisher and author where they lack one."""
    values = {field: (proposal, GROUP_ORIGIN) for field in ("publisher", "authors") if proposal}
    values |= {field: (value, "page 1, line 1") for field, value in {"title": "Wells", **page_values}.items()}
    readings = [
        {"field": field, "value": value, "origin": origin, "confidence": 0.7, "is_sure": True}
        for field, (value, origin) in values.items()
    ]
    row = {"sha256": sha256, "readings": readings, "directory": directory, "group_key": group_key, "issuer": proposal}
    rows = pl.DataFrame([row | {"issuer_confidence": 0.7}], get_input_schema("record_readings"))
    workspace.append_rows(SCOPE, "record_readings", rows)


@pytest.fixture(scope="module")
def state_template(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("state") / "workspace")
    add_reading(workspace, "a", "state.test/2020")
    add_reading(workspace, "b", "state.test", authors="Ada Lovelace", publisher="A Printer")
    add_reading(workspace, "c", "state.test/roads", "state.test/roads", "Road Office")
    add_reading(workspace, "d", "state.testing", "state.testing", None)
    return workspace


@pytest.fixture
def state(state_template, tmp_path):
    return copy_workspace(state_template.root, tmp_path / "state")


def read_names(workspace):
    return {
        sha256: tuple(names)
        for sha256, *names in workspace.query("select sha256, publisher, authors from records").rows()
    }


@pytest.mark.parametrize("other_count", [0, MAX_FILTERED_HASHES])
def test_field_rows_are_those_of_the_view_for_few_and_many_pdfs(state, other_count):
    confirm_issuers(state, {"state.test": "Survey"})
    rows = read_field_rows(state, ["a", "c", *map(str, range(other_count))], ["publisher"])
    assert sorted(rows.select("sha256", "value").rows()) == [("a", "Survey"), ("c", "Road Office")]


def test_a_confirmed_body_covers_its_group_and_later_pdfs_but_no_other_group(state):
    mark_checked(state, ["a", "b"])
    assert confirm_issuers(state, {"https://www.State.test/": "John Deere"}, by="ann") == 1
    add_reading(state, "e", "state.test/2021/new", "state.test/2021", None)
    assert read_names(state) == {
        "a": ("John Deere", "John Deere"),
        "b": ("John Deere", "Ada Lovelace"),
        "c": ("Road Office", "Road Office"),
        "d": (None, None),
        "e": ("John Deere", "John Deere"),
    }
    (author,) = read_authors(state, ["a"])["a"]
    assert (author.kind, author.heading) == (NameKind.BODY, "John Deere")
    groups = [(group.group_key, group.pdf_count, group.confirmed_key) for group in read_groups(state, "abe")]
    assert groups == [("state.test", 2, "state.test"), ("state.test/2021", 1, "state.test")]


def test_a_correction_outranks_the_body_and_a_confirmation_can_be_withdrawn(state):
    correct_record(state, "a", {"publisher": "Own Press", "authors": ""})
    confirm_issuers(state, {"state.test": "State", "state.test/roads": ""})
    assert list(map(read_names(state).get, "abc")) == [("Own Press", None), ("State", "Ada Lovelace"), (None, None)]
    confirm_issuers(state, {"state.test": None, "state.test/roads": None})
    assert list(map(read_names(state).get, "bc")) == [("A Printer", "Ada Lovelace"), ("Road Office", "Road Office")]


@pytest.mark.parametrize("issuers", [{"state.te": "State"}, {"": "State"}, {"state.test": "One; Two"}])
def test_an_invalid_confirmation_stores_nothing(state, issuers):
    with pytest.raises(InputError):
        confirm_issuers(state, {"state.testing": "Testers", **issuers})
    assert state.query("from stored.issuer_confirmations").is_empty()


def test_only_the_edited_or_confirmed_rows_of_a_sheet_count(state, tmp_path):
    content, sheet = serialize_groups(read_groups(state, "abcd")), tmp_path / "groups.csv"
    sheet.write_bytes(content)
    assert load_issuers(state, sheet).changed_count == 0
    sheet.write_bytes(content.replace(b"Water Office,,", b"Water Office,Yes,").replace(b"Road Office", b"Roads"))
    assert load_issuers(state, sheet).changed_count == 2
    sheet.write_bytes(content)
    assert load_issuers(state, sheet).changed_count == 0
    sheet.write_text("Site;Publisher\nstate.test/2020/;Old Office\nnowhere.test;Nobody\nstate.testing;\n")
    assert load_issuers(state, sheet).rejects["line"].to_list() == [3]
    assert [read_names(state)[sha256][0] for sha256 in "abcd"] == ["Old Office", "Water Office", "Roads", None]
    assert [group.name for group in read_groups(state, "ab")] == ["Water Office", "Old Office"]


def test_a_name_that_matches_an_authority_takes_its_preferred_form(state, tmp_path):
    (path := tmp_path / "names.csv").write_text(AUTHORITIES)
    result = load_authorities(state, path)
    assert (result.preferred_count, result.ambiguous_names, result.ignored_columns) == (2, ["The Survey"], ("Shelf",))
    assert result.rejects["line"].to_list() == [4]
    confirm_issuers(state, {"state.test": "the US geological survey"})
    correct_record(state, "d", {"authors": "USGS"})
    assert read_names(state)["a"] == ("Geological Survey (U.S.)", "Geological Survey (U.S.)")
    (author,) = read_authors(state, ["d"])["d"]
    assert (author.name, author.heading, author.identifier) == (
        "USGS",
        "Geological Survey (U.S.)",
        "https://id.test/n1",
    )

    path.write_text("name;kind\nLand Survey;\nCourt, Margaret, 1942-;person\n")
    load_authorities(state, path)
    assert list(match_authorities(state, ["USGS", "land survey"])) == ["land survey"]
    assert match_authorities(state, ["Margaret Court"])["Margaret Court"].preferred == "Court, Margaret, 1942-"
    remove_authorities(state, "names.csv")
    assert match_authorities(state, ["land survey"]) == {}


def test_the_command_confirms_a_body_and_writes_the_groups(workspace, cli, record, tmp_path):
    options = ("--collection", "c", "--issuing-body", "valley.test=The Valley", "--groups-output", tmp_path / "g.csv")
    assert cli("documents", "describe", *map(str, options)).exit_code == 0
    assert (record("untitled")["authors"], record("report")["publisher"]) == ("The Valley", "The Valley")
    (row,) = read_csv((tmp_path / "g.csv").read_bytes())
    assert (row["group"], row["status"], row["pdf_count"]) == ("valley.test", "confirmed", str(len(HASHES)))
    assert cli("documents", "describe", *map(str, options)).exit_code == 1
