import csv
import io
import shutil

import openpyxl
import polars as pl
import pytest

from archivesift.clock import utc_now
from archivesift.documents.labels.decisions import record_decisions
from archivesift.documents.labels.load import CONTRADICTION, INVALID_LABEL, load_labels
from archivesift.documents.labels.options import LabelSheetOptions, SampleOptions
from archivesift.documents.labels.sample import draw_sample
from archivesift.documents.labels.sheet import AMBIGUOUS_MATCH, NO_MATCH
from archivesift.errors import InputError
from archivesift.store.workspace import Workspace
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, make_pdf, make_response, zipped
from tests.builders.workspaces import create_workspace
from tests.messages import assert_message, get_error, raises_error

A, B, C, D = (make_pdf(f"Document {name}", Title=f"=SUM({name}1) title") for name in "ABCD")
FILES = {
    "2020/Report.pdf": A,
    "more.zip": zipped({"2021/Report.pdf": B}),
    "web.warc": make_response(C, url="https://www.example.test/files/año%201.pdf")
    + make_response(C[:600], url="https://www.example.test/files/año%201.pdf")
    + make_response(D, url="http://example.test/get?id=7"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory, workers):
    directory = tmp_path_factory.mktemp("labels")
    for name, data in FILES.items():
        (directory / "crawl" / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / "crawl" / name).write_bytes(data)
    load_paths(create_workspace(directory / "workspace"), [directory / "crawl"], corpus="crawl", workers=workers)
    return directory / "workspace"


@pytest.fixture
def workspace(loaded, tmp_path):
    return Workspace(shutil.copytree(loaded, tmp_path / "workspace"))


@pytest.fixture
def label(workspace, tmp_path):
    def run(text, name="labels.csv", strict=True, **options):
        (tmp_path / name).write_text(text)
        return load_labels(
            workspace, tmp_path / name, collection="reports", options=LabelSheetOptions(**options), strict=strict
        )

    return run


def get_labels(workspace):
    return dict(workspace.query("select sha256, in_scope from labels").rows())


def decide(workspace, data, in_scope):
    row = {
        "sha256": [compute_sha256(data)],
        "in_scope": [in_scope],
        "decided_by": ["tester"],
        "decided_at": [utc_now()],
    }
    record_decisions(workspace, pl.DataFrame(row), collection="reports")


def test_pdfs_are_named_by_hash_path_or_url(workspace, label):
    names = {
        compute_sha256(A).upper(): A,
        "2020/report": A,
        r"C:\Users\me\2021\Report.pdf": B,
        "año 1.pdf": C,
        "http://example.test/files/a%C3%B1o%201.pdf#page=2": C,
        "https://archive.example/web/20200101000000id_/http://example.test/get?id=7": D,
    }
    rows = "".join(f"{name},1,{compute_sha256(data)}\n" for name, data in names.items())
    assert label("file,label,note\n" + rows).accepted_count == len(names)
    assert workspace.query("select count(*) from labels where note = sha256").item() == 4


def test_labels_are_read_in_every_common_spelling(label):
    yes, no = (["１", "1.00E+00", "Yes.", "TRUE", "in", "In scope"], ["0,0", "no", "N", "false", "OUT", "out-of-scope"])
    rows = [f"{compute_sha256(A)};{word}" for word in yes] + [f"{compute_sha256(B)};{word}" for word in no]
    loaded = label("\ufeffOur labels\n\nSHA-256;In Scope\n" + "\n".join(rows))
    assert (loaded.accepted_count, loaded.in_scope, loaded.out_of_scope) == (12, 1, 1)


def test_every_row_is_accepted_blank_or_rejected(workspace, label):
    rows = [
        "Report.pdf,1",
        "absent.pdf,1",
        "get?id=7,-1",
        "get?id=7,",
        "año 1,yes",
        f"{compute_sha256(C)},no",
        "2020/Report,0",
    ]
    loaded = label("file,label\n" + "\n".join(rows))
    assert (loaded.row_count, loaded.accepted_count, loaded.blank_count, get_labels(workspace)) == (
        7,
        1,
        1,
        {compute_sha256(A): False},
    )
    reasons = dict(workspace.query("select position, reason from rejects").rows())
    assert reasons == {2: AMBIGUOUS_MATCH.format(2), 3: NO_MATCH, 4: INVALID_LABEL, 6: CONTRADICTION, 7: CONTRADICTION}


@pytest.mark.parametrize(
    ("text", "options", "parameters"),
    [
        ("file,verdict\na.pdf,1", {}, {"name": "label"}),
        ("title,label\nRivers,1", {}, {"headings": "sha256 or url or file"}),
        ("file,label\na.pdf,1", {"group_column": "site"}, {"name": "site"}),
        ("file,label\nabsent.pdf,1", {}, {"line": 2, "reason": NO_MATCH}),
        ("file,label\n2020/Report.pdf,", {}, {"column": "label"}),
    ],
)
def test_an_unusable_file_names_the_cause(label, text, options, parameters):
    with raises_error(InputError, **parameters):
        label(text, **options)


def test_a_sheet_without_rows_is_refused(label, tmp_path):
    with pytest.raises(InputError) as raised:
        label("file,label\n")
    assert raised.value.message.parameters == {"sheet_name": tmp_path / "labels.csv"}


def test_a_missing_file_gives_one_message(cli):
    result = cli("documents", "label", "absent.csv", "--collection", "reports")
    assert (result.exit_code, "absent.csv" in result.stderr) == (1, True)


def test_a_label_keeps_its_origin(workspace, label, tmp_path):
    text = f"sha256,label,broad,Agency,comment,reviewer\n{compute_sha256(A)},0,1,water,cover missing,cataloguer"
    label(text, label_column="broad", group_column="agency", random=True)
    origin = workspace.query("select in_scope, source, site, note, decided_by, is_random from labels").row(0)
    assert origin == (True, str(tmp_path / "labels.csv"), "water", "cover missing", "cataloguer", True)
    decide(workspace, A, False)
    assert workspace.query("select in_scope, site, is_random from labels").row(0) == (False, "water", True)


def test_loading_a_file_again_never_undoes_a_later_decision(workspace, label):
    text = f"sha256,label\n{compute_sha256(A)},1\n"
    assert label(text).is_changed
    decide(workspace, A, False)
    assert not label(text).is_changed
    assert not label(text, "copy.csv").is_changed
    assert label(f"{text}{compute_sha256(B)},1").new_count == 1
    assert get_labels(workspace) == {compute_sha256(A): False, compute_sha256(B): True}


@pytest.mark.parametrize(
    ("note", "name", "options"),
    [
        ("", "labels.csv", {"group_column": "site"}),
        ("", "labels.csv", {"random": True}),
        ("a new note", "labels.csv", {}),
        ("", "copy.csv", {}),
    ],
)
def test_no_new_detail_or_name_of_a_file_undoes_a_later_decision(workspace, label, note, name, options):
    def sheet(label_b, note=""):
        return f"sha256,label,site,note\n{compute_sha256(A)},1,water,{note}\n{compute_sha256(B)},{label_b},land,\n"

    label(sheet(1))
    label(sheet(0))
    decide(workspace, A, False)
    label(sheet(0, note), name, **options)
    assert get_labels(workspace) == {compute_sha256(A): False, compute_sha256(B): False}


def test_confirming_a_label_keeps_its_name_and_note(workspace, label):
    label(f"sha256,label,note,reviewer\n{compute_sha256(A)},1,final,cataloguer\n{compute_sha256(B)},1,draft,cataloguer")
    relabelled_sheet = f"sha256,label\n{compute_sha256(A)},1\n{compute_sha256(B)},0"
    label(relabelled_sheet, "doubts.csv")
    rows = workspace.query("select in_scope, decided_by, note from labels order by 1").rows()
    assert rows == [(False, None, None), (True, "cataloguer", "final")]
    assert not label(relabelled_sheet, "doubts.csv").is_changed


def test_a_url_that_was_not_crawled_excludes_pdfs_with_the_same_file_name(workspace, label):
    loaded = label("url,file,label\nhttp://other.test/a,año 1.pdf,1\nhttp://other.test/b,2020/Report.pdf,1")
    assert (get_labels(workspace), len(loaded.rejects)) == ({compute_sha256(A): True}, 1)


def test_an_edited_label_supersedes_and_the_history_stays(workspace, label):
    for word in ("yes", "no", "yes"):
        label(f"sha256,label\n{compute_sha256(A)},{word}")
        assert get_labels(workspace) == {compute_sha256(A): word == "yes"}
    decide(workspace, A, None)
    history = workspace.query("select in_scope from label_history order by decided_at")["in_scope"]
    assert (get_labels(workspace), history.to_list()) == ({}, [True, False, True, None])


def test_rows_wait_for_their_pdfs(workspace, label, load):
    late = make_pdf("A late document")
    assert not label("file,label\nlate.pdf,1", strict=False).is_changed
    load({"late.pdf": late})
    assert label("file,label\nlate.pdf,1").is_changed
    assert (get_labels(workspace), workspace.query("from rejects").height) == ({compute_sha256(late): True}, 0)


def draw_sample_rows(workspace, path, **options):
    draw_sample(workspace, SampleOptions(corpus="crawl", output=path, **options))
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def test_a_sample_follows_its_seed_and_excludes_labelled_pdfs(workspace, tmp_path):
    def draw(**options):
        return [row["sha256"] for row in draw_sample_rows(workspace, tmp_path / f"{options}.csv", **options)]

    everything = draw()
    assert sorted(everything) == sorted(map(compute_sha256, (A, B, C, D)))
    assert draw(size=2) == everything[:2]
    assert draw(seed=1) != everything
    decide(workspace, A, True)
    assert draw(collection="reports") == [each for each in everything if each != compute_sha256(A)]


def test_a_csv_sample_has_no_formula_and_can_copy_its_pdfs(workspace, tmp_path):
    (row,) = draw_sample_rows(workspace, tmp_path / "sample.csv", size=1, pdfs=tmp_path / "pdfs")
    assert row["title"].startswith("'=SUM")
    assert compute_sha256((tmp_path / row["file"]).read_bytes()) == row["sha256"]


def test_a_workbook_sample_is_filled_in_and_read_back(workspace, cli, tmp_path):
    path = tmp_path / "sample.xlsx"
    arguments = ("documents", "sample", "--corpus", "crawl", "--output", path)
    assert cli(*arguments).exit_code == 0
    workbook = openpyxl.load_workbook(path)
    sheet = workbook.active
    assert sheet["C2"].data_type == "s"
    sheet["A2"], sheet["A3"] = "yes", 0
    workbook.save(path)
    assert cli("documents", "label", path, "--collection", "reports").exit_code == 0
    assert get_labels(workspace) == {sheet["I2"].value: True, sheet["I3"].value: False}
    assert workspace.query("select bool_and(is_random) from labels").item()
    assert_message(get_error(cli(*arguments)).message, output=path)


def test_sampling_an_unknown_corpus_lists_the_known_ones(workspace, tmp_path):
    with raises_error(InputError, corpus="crwal", loaded="crawl"):
        draw_sample(workspace, SampleOptions(corpus="crwal", output=tmp_path / "sample.csv"))


def test_a_samples_pdfs_replace_no_other_file(workspace, tmp_path):
    (existing_path := tmp_path / f"{compute_sha256(A)[:16]}.pdf").write_bytes(B)
    with raises_error(InputError, path=existing_path):
        draw_sample(workspace, SampleOptions(corpus="crawl", output=tmp_path / "sample.csv", pdfs=tmp_path))
    assert existing_path.read_bytes() == B


def test_each_filled_cell_is_applied_or_reported(workspace, label):
    rows = [
        f"{compute_sha256(A)},1,,one,x,",
        f"{compute_sha256(A)},,1,two,,",
        f"{compute_sha256(B)},,,ask,,",
        f"{compute_sha256(C)},1,0,,,",
    ]
    loaded = label("\n".join(["sha256,label,Label,note,Second opinion,empty", *rows]))
    assert workspace.query("select sha256, note from labels").rows() == [(compute_sha256(A), "one; two")]
    assert ([line for line, *_ in loaded.rejects], loaded.ignored_columns) == ([4, 5], ("Second opinion",))
