import json
import pickle
import re

import polars as pl
import pytest

from archivesift.documents.models.methods import PAPER_METHODS
from archivesift.documents.models.papers import bag_of_words, baselines, cnn, structural
from archivesift.documents.options import StudyOptions
from archivesift.documents.study import data
from archivesift.documents.study.run import run_study
from archivesift.errors import MissingToolError
from archivesift.messages import Operation, RunOperation, UnsetOption
from tests.builders import pdf_rows
from tests.builders.paper_documents import write_vectors
from tests.builders.workspaces import create_workspace
from tests.messages import assert_message, get_error, get_report_message

pytestmark = pytest.mark.slow

SITES = pl.format("site{}", pl.int_range(pl.len()) // 4)


@pytest.fixture(scope="module", autouse=True)
def small_grids():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bag_of_words, "PORTIONS", ("first-100", "all"))
        patch.setattr(bag_of_words, "SELECTIONS", (0, 10))
        patch.setattr(structural, "SELECTIONS", (43, 10))
        patch.setattr(baselines, "POOL_SIZE", 2)
        patch.setattr(cnn, "MAX_EPOCHS", 4)
        for search in ("quick", "coarse"):
            patch.setitem(cnn.SEARCHES, search, cnn.SearchGrid(["first-100"], [((1,), 100)]))
        for module in (bag_of_words, structural):
            patch.setattr(module, "LEARNERS", ("forest:5", "multinomial-bayes"))
        yield


@pytest.fixture
def without_vectors(monkeypatch, tmp_path):
    """The default model's directory is empty, as when the hub cannot be reached."""
    monkeypatch.setattr("archivesift.documents.features.word_vectors.HUB_MODEL", str(tmp_path))


@pytest.fixture(scope="module")
def completed_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    workspace = create_workspace(directory / "workspace")
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(60).with_columns(site=SITES))
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(9, prefix="extra"), "more", "extras")
    vectors = write_vectors(
        directory / "v", [*pdf_rows.FILLER, *pdf_rows.CLASS_WORDS[True], *pdf_rows.CLASS_WORDS[False]]
    )
    return workspace, run_study(
        workspace, StudyOptions(collection="reports", vectors=vectors, supplement="extras", seeds=1)
    )


def test_the_report_starts_with_the_recommendation_and_is_self_contained(completed_study):
    _, study = completed_study
    first_paragraph, page = study.build_report().blocks[0].text, study.path.read_text(encoding="utf-8")
    assert f"`{study.recommended}`" in first_paragraph
    remedy = RunOperation(Operation.TRAIN_CLASSIFIER, options={"collection": "reports", "method": study.recommended})
    assert_message(get_report_message(study.build_report()), remedy=remedy)
    assert page.count("data:image/png") == 4
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert all(words in page for words in ("F1, unseen sites", "searched coarsely", "at least one is right"))
    assert pickle.loads(pickle.dumps(study)).build_report().to_markdown(has_charts=False)


def test_every_method_has_four_measures_at_three_ratios_and_on_unseen_sites(completed_study):
    scores = completed_study[0].query("from study_scores where series = 'methods' and method != 'best'")
    assert set(scores["method"]) == set(PAPER_METHODS)
    assert len(scores) == len(PAPER_METHODS) * 4 * (3 + 1)
    assert (scores["low"] <= scores["value"]).all() and (scores["value"] <= scores["high"]).all()
    assert scores.filter(method="bow", metric="f1")["value"].min() > 0.8  # Accepting everything gives 0.5.


def test_the_scores_follow_from_the_stored_predictions(completed_study):
    gaps = completed_study[0].query(
        """select abs(value - 2 * count(*) filter (in_scope and score >= 0.5)
                              / (count(*) filter (in_scope) + count(*) filter (score >= 0.5))) as gap
           from study_predictions join study_scores using (split, method, ratio)
           where series = 'methods' and metric = 'f1' group by split, method, ratio, value"""
    )["gap"]
    assert len(gaps) > 60 and gaps.max() < 1e-12


def test_settings_are_those_with_the_best_development_f1(completed_study):
    workspace, _ = completed_study
    chosen = workspace.query("from study_choices where series = 'methods' and ratio = '2:1' and method = 'bow'")
    for row in chosen.iter_rows(named=True):
        trials = workspace.query("from study_trials where method = 'bow' and split = $split", split=row["split"])
        assert row["development_f1"] == trials["development_f1"].max()
        assert json.loads(row["settings"]) in map(json.loads, trials["settings"])


def test_dcsdc_records_development_neighbours_for_each_test_document(completed_study):
    workspace, _ = completed_study
    records = workspace.query("from study_predictions where method = 'dcsdc' and split = 'random'")
    parts = dict(workspace.query("select sha256, part from study_splits where split = 'random'").iter_rows())
    assert {parts[sha256] for sha256 in records["sha256"]} == {"test"}
    assert {parts[sha256] for sha256 in records["neighbours"].explode()} == {"development"}
    assert records["chosen"].list.len().min() >= 1
    assert list(parts.values()).count("supplement") == 3


def test_the_class_words_rank_first_among_the_features(completed_study):
    top = completed_study[0].query("from study_features order by kind, rank")
    assert len(top.filter(kind="structure")) == 30
    assert "road" not in top.filter(kind="word")["feature"].head(12)


def test_at_least_one_right_and_all_wrong_are_complements(completed_study):
    rows = completed_study[0].query("select outcome, share_of_all from study_agreement where split = 'random'")
    fractions = dict(rows.iter_rows())
    assert fractions["at least one is right"] + fractions["all are wrong"] == pytest.approx(1)
    assert fractions["all are right"] <= fractions["structure is right"] <= fractions["at least one is right"]


def test_an_interrupted_study_resumes_and_new_labels_invalidate_its_cache(workspace, without_vectors, monkeypatch):
    rows = pdf_rows.load_labelled(workspace, pdf_rows.make_documents(48, signal=0.03))
    original, portions = bag_of_words.BagOfWords._run_portion_trials, []

    def stop_once(self, split, portion):
        portions.append(portion)
        if len(portions) == 2:
            raise KeyboardInterrupt
        return original(self, split, portion)

    monkeypatch.setattr(bag_of_words.BagOfWords, "_run_portion_trials", stop_once)
    with pytest.raises(KeyboardInterrupt):
        run_study(workspace, StudyOptions(collection="reports", seeds=1))
    run_study(workspace, StudyOptions(collection="reports", seeds=1))
    assert portions[:3] == ["first-100", "all", "all"]
    steps, resumed = len(portions), workspace.query("from study_scores order by all")

    run_study(workspace, StudyOptions(collection="reports", seeds=1))
    assert len(portions) == steps
    assert workspace.query("from study_scores order by all").equals(resumed)

    pdf_rows.write_labels(workspace, rows[1].with_columns(in_scope=True))
    run_study(workspace, StudyOptions(collection="reports", seeds=1))
    assert len(portions) == 2 * steps - 1


def test_without_vectors_or_enough_sites_the_command_continues_with_warnings(cli, workspace, without_vectors):
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(45, site="one.test"))
    result = cli("documents", "study", "--collection", "reports", "--seeds", 1)
    output = " ".join(result.stdout.split())
    assert result.exit_code == 0
    assert "The CNN was left out" in output and "`--vectors`" in output
    assert "no results for unseen sites" in output
    methods = set(workspace.query("from study_predictions")["method"])
    assert methods == {"bow", "structure", "bow+structure", "knn", "bagging", "meta-des", "best"}


def test_requested_vectors_must_exist(workspace, tmp_path):
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(45))
    with pytest.raises(MissingToolError):
        run_study(workspace, StudyOptions(collection="reports", vectors=str(tmp_path)))


@pytest.mark.parametrize(
    ("count", "options", "expected"),
    [
        (30, [], {"MIN_LABELS_PER_CLASS": data.MIN_LABELS_PER_CLASS, "in_scope": 10}),
        (45, ["--supplement", "reports"], {"remedy": UnsetOption("supplement")}),
        (45, ["--supplement", "typo"], {"collection": "typo", "remedy": RunOperation(Operation.LOAD_LABELS)}),
    ],
)
def test_bad_input_stops_the_study_before_any_work(cli, workspace, count, options, expected):
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(count))
    result = cli("documents", "study", "--collection", "reports", *options)
    assert_message(get_error(result).message, **expected)
