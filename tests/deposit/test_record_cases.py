"""The names and titles in `tests/cases/records`, from the load to MARC and MODS."""

from pathlib import Path
from xml.etree import ElementTree

import pymarc
import pytest

from archivesift.documents.labels.load import load_labels
from tests.builders.crawl_fixtures import load_paths
from tests.builders.deposits import run_export
from tests.builders.workspaces import create_workspace

pytestmark = pytest.mark.slow

CASES = Path(__file__).parents[1] / "cases" / "records"
MODS = "{http://www.loc.gov/mods/v3}"


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cases")
    workspace = create_workspace(directory / "workspace")
    load_paths(workspace, [CASES], corpus="cases")
    workspace.query("select sha256, 'yes' as label from documents").write_csv(directory / "labels.csv")
    load_labels(workspace, directory / "labels.csv", collection="c")
    paths = {format: directory / f"{format}.xml" for format in ("mods", "marcxml")}
    for format, path in paths.items():
        run_export(workspace, collection="c", format=format, output=path, include_unchecked=True)
    return paths


def test_names_keep_their_particles_and_suffixes(outputs):
    records = pymarc.parse_xml_to_array(str(outputs["marcxml"]))
    headings = {(f["a"], f.get("c")) for record in records for f in record.get_fields("100", "700")}
    assert {(name, None) for name in ("Holt, Maria", "Lund, Peter", "Van Dalen, Anna", "De Witt, Peter")} <= headings
    names = ElementTree.parse(outputs["mods"]).iter(f"{MODS}name")
    parts = [{part.get("type"): part.text for part in name.iter(f"{MODS}namePart")} for name in names]
    for family, given, suffix in ("Brandt", "Walter", "Jr."), ("Reed", "Thomas", "III"), ("Marsh", "Owen", "Jr."):
        assert {"family": family, "given": given, "termsOfAddress": suffix} in parts


def test_an_initial_article_is_not_filed(outputs):
    titles = ElementTree.parse(outputs["mods"]).iter(f"{MODS}titleInfo")
    assert ["The ", "Herring Trade of the Outer Islands"] in [[part.text for part in title] for title in titles]
    fields = [record["245"] for record in pymarc.parse_xml_to_array(str(outputs["marcxml"]))]
    assert {field.indicator2 for field in fields if field["a"].startswith("The Herring")} == {"4"}
