import pytest

from archivesift.documents.labels.hold_sheets import load_holds
from archivesift.documents.labels.options import HoldOptions, LabelSheetOptions
from archivesift.documents.options import ClassifierOptions, PipelineOptions
from archivesift.errors import InputError
from archivesift.files.atomic_io import hash_file
from archivesift.messages import SetOption
from archivesift.orchestration import documents, documents_refresh, routing
from archivesift.orchestration.refresh_run import RefreshRun
from archivesift.routing.options import RoutingPipelineOptions
from archivesift.runs.refresh_options import DocumentsRefreshOptions
from archivesift.runs.stages import run_stage_inline
from archivesift.store.registry import Registry
from tests.builders import lookups, pdf_rows
from tests.builders.crawls import make_pdf
from tests.builders.pdf_rows import few_trees  # noqa: F401
from tests.messages import raises_error

pytestmark = pytest.mark.slow


class Recorder:
    """A `StageRunner` that records each stage and its report."""

    def __init__(self):
        self.reports = {}

    def __call__(self, stage, subject):
        def call(*args, **kwargs):
            self.reports[stage.__name__] = (
                (result := stage(*args, **kwargs)).build_report().to_markdown(has_charts=False)
            )
            return result

        return call


def run_documents(workspace, *, settings=None, paths=(), run=run_stage_inline, label_column="label", **changes):
    options = {"corpus": "crawl", "collection": "reports", "paths": tuple(map(str, paths))} | changes
    documents.run_pipeline(
        workspace,
        PipelineOptions(**options),
        ClassifierOptions(**settings or {}),
        LabelSheetOptions(label_column=label_column),
        run=run,
    )


def test_a_documents_pipeline_checks_every_name_and_path_before_any_work(workspace, tmp_path):
    rows = pdf_rows.load_labelled(workspace, pdf_rows.make_documents(45))
    rows.select("sha256", label=~rows["in_scope"]).write_csv(labels := tmp_path / "labels.csv")
    (link := tmp_path / "link.csv").symlink_to(labels)
    before = workspace.read_catalog().list_live(), labels.read_bytes()
    invalid_cases = [
        ({"corpus": "crwal"}, "'crwal'.*crawl"),
        ({"collection": "reprots", "labels": None}, "'reprots'.*reports"),
        ({"output": tmp_path / "scores.xlsx"}, r"scores\.xlsx"),
        ({"output": tmp_path / "absent" / "scores.csv"}, "absent"),
        ({"output": labels}, r"labels\.csv"),
        ({"output": link}, r"link\.csv"),
        ({"paths": [tmp_path / "absent.warc"]}, "absent.warc"),
        ({"label_column": "lable", "paths": [tmp_path]}, "'lable'"),
        ({"settings": {"method": "bset"}}, "bset"),
        ({"settings": {"recall": 95}}, "95"),
    ]
    for changes, value in invalid_cases:
        with pytest.raises(InputError, match=value):
            run_documents(workspace, **{"labels": labels} | changes)
    assert (workspace.read_catalog().list_live(), labels.read_bytes()) == before


def test_a_documents_pipeline_runs_each_stage_and_says_that_it_replaced_a_file(workspace, tmp_path):
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(45))
    (output := tmp_path / "scores.csv").write_text("old")
    run_documents(workspace, output=output, run=(run := Recorder()))
    assert " ".join(run.reports) == (
        "check_inputs check_data build_features fit_model calibrate_model evaluate_model publish_model "
        "score_corpus describe_collection"
    )
    assert "replaced the earlier file" in run.reports["score_corpus"]
    assert len(output.read_text().splitlines()) == 46


def test_scores_do_not_replace_a_sheet_that_an_earlier_run_loaded(workspace, tmp_path):
    pdf_rows.load(workspace, rows := pdf_rows.make_documents(45))
    rows.select("sha256", label="in_scope").write_csv(labels := tmp_path / "labels.csv")
    documents.load_labels(workspace, [labels], "reports")
    with raises_error(InputError, output=labels):
        run_documents(workspace, output=labels)


def test_a_pipeline_that_finds_no_pdf_fails(workspace, tmp_path):
    (tmp_path / "notes.warc").write_text("Not a crawl")
    with pytest.raises(InputError, match=r"(?s)No PDF was found.*notes\.warc"):
        run_documents(workspace, paths=[tmp_path / "notes.warc"])


def test_a_routing_pipeline_checks_every_name_and_path_before_any_work(workspace, tmp_path):
    lookups.make_dump("requests").write_csv(dump := tmp_path / "dump.csv")
    before = workspace.read_catalog().list_live()
    invalid_cases = [
        ({"test": "tset"}, {"dataset": "tset", "remedy": SetOption("test_paths")}),
        ({"calibrate": "reqests"}, {"dataset": "reqests", "remedy": SetOption("calibrate_paths")}),
        ({"test_paths": (dump,)}, {"option": "test"}),
        ({"budget": 3, "recall": 0.9}, {"option": "budget"}),
    ]

    def run_routing(**changes):
        routing.run_pipeline(workspace, RoutingPipelineOptions(train="cache", train_paths=(dump,), **changes))

    for changes, expected in invalid_cases:
        with raises_error(InputError, **expected):
            run_routing(**changes)
    for changes, value in (({"latency_paths": (tmp_path / "absent.csv",)}, "absent"), ({"name": "a/b"}, "a/b")):
        with pytest.raises(InputError, match=value):
            run_routing(**changes)
    assert workspace.read_catalog().list_live() == before


def test_a_router_that_cannot_be_tested_does_not_become_current(workspace, tmp_path):
    lookups.make_dump("requests").write_csv(dump := tmp_path / "dump.csv")
    (no_hits := tmp_path / "no-hits.csv").write_text("uri_r,archive_id\nhttp://a.test/,\n")
    paths, run = {"train_paths": (dump,), "test_paths": (no_hits,)}, Recorder()
    options = RoutingPipelineOptions(train="cache", test="test", method="linear", costs={"pt": 2}, **paths)
    with raises_error(InputError, **{"counts.kept": 1}):
        routing.run_pipeline(workspace, options, run)
    assert Registry(workspace).get("router", 1).manifest["settings"]["costs"] == {"pt": 2}
    assert "publish_model" in run.reports and "no-hits.csv" in run.reports["load_dumps"]
    assert Registry(workspace).get_current_version("router") is None


@pytest.mark.parametrize("is_refresh", [False, True], ids=["pipeline", "refresh"])
def test_a_hold_sheet_applies_to_new_pdfs_of_a_collection_without_labels(workspace, tmp_path, put, is_refresh):
    (sheet := tmp_path / "holds.csv").write_text("file\nlate.pdf\n")
    load_holds(workspace, sheet, HoldOptions(collection="reports"))
    path = put("documents/crawl/late.pdf", make_pdf("A late report"))
    if is_refresh:
        documents_refresh.run_refresh(RefreshRun(workspace), DocumentsRefreshOptions())
    else:
        run_documents(workspace, paths=[path])
    assert workspace.query("select sha256 from holds where is_standing").rows() == [(hash_file(path),)]
