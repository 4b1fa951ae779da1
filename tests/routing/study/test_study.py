import pickle
import re
import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from archivesift.reports.report import Report
from archivesift.routing.evaluation.evaluate import evaluate_router
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import Simulator
from archivesift.routing.evaluation.uri_filter import BlockList
from archivesift.routing.features.outcomes import read_outcomes
from archivesift.routing.options import EvaluateRouterOptions, RoutingStudyOptions, TrainRouterOptions
from archivesift.routing.study import experiments, results, run
from archivesift.routing.study.data import StudyData
from archivesift.routing.study.policies import Setting, TprPolicy, fit_policies
from archivesift.routing.study.recommendation import recommend_policy, select_policy
from archivesift.routing.study.results import ResultRows
from archivesift.routing.study.run import run_study
from archivesift.routing.training.learners.paper import Classifiers
from archivesift.routing.training.learners.paper_terms import FeatureTables
from archivesift.routing.training.train import train_router
from archivesift_flows.cli.renderer import format_command
from tests.builders.planted_lookups import load_planted, load_rows
from tests.builders.workspaces import copy_workspace, create_workspace
from tests.messages import assert_message, get_error, get_report_message

pytestmark = pytest.mark.slow

DATASETS = {"train": "cache", "calibrate": "outside", "test": "later"}
STUDY = RoutingStudyOptions(**DATASETS, folds=2)
OPTIONS = [word for role, name in DATASETS.items() for word in (f"--{role}", name)]


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("study") / "workspace")
    load_planted(workspace, cache=600, outside=400, later=400)
    return workspace, run_study(workspace, STUDY)


@pytest.fixture
def result_rows(studied):
    return ResultRows(studied[0].query("from routing_study"))


def test_the_papers_tables_add_up_as_printed():
    tp, fn, _, fp = np.sum(list(results.TABLE_10.values()), axis=0)
    assert sum(results.TABLE_2) == pytest.approx(results.CACHED_URIS, abs=3)
    assert sum(unique for _, unique in results.TABLE_3.values()) == pytest.approx(407_998, rel=0.005)
    assert (tp, fn, tp + fp - 65_348) == (171_862, 26_304, results.TABLE_11[results.ALL][0.6])


def test_report_is_one_file_with_every_table_and_figure(studied):
    _, study = studied
    page = study.path.read_text()
    captions = set(re.findall(r"<figcaption>((?:Table|Figure) \d+)", page))
    assert captions == {f"Table {n}" for n in (2, 3, 5, 7, 8, 9, 10, 11)} | {f"Figure {n}" for n in range(1, 7)}
    links = re.findall(r'(?:src|href)="(?!data:)([^"]*)', page)
    assert links == [f"#{section}" for section in re.findall(r'<h2 id="([^"]*)', page)] != []
    assert re.search(r'</h1>\s*<p class="lead">Route with the method called', page)
    assert "Too few hits to judge: proni." in page


def test_rows_in_sql_are_enough_to_write_the_report_again(studied, result_rows):
    _, study = studied
    rebuilt = replace(pickle.loads(pickle.dumps(study)), result_rows=result_rows)
    assert rebuilt.build_report().to_markdown(has_charts=False) == study.build_report().to_markdown(has_charts=False)
    key = result_rows.frame.select("exhibit", "variant", "archive_id", "x", "y", "metric")
    assert not key.is_duplicated().any()


def test_tables_2_and_3_agree_with_the_holdings(studied, result_rows):
    held, only_pt = (
        studied[0]
        .query("""
        select count(*), count_if(archives = ['pt'])
        from (select list(archive_id) as archives from holdings where dataset = 'cache' group by uri_r)
    """)
        .row(0)
    )
    assert result_rows.filter(exhibit="table 2", x=0).get_count("uris") == 600 - held
    assert result_rows.filter(exhibit="table 3", archive_id="pt").get_count("unique") == only_pt


def test_tables_9_10_and_11_and_figure_6_describe_the_same_requests(result_rows):
    means = result_rows.filter(exhibit="table 9", variant="all archives", x=0.6)
    total = result_rows.filter(exhibit="table 10", archive_id=None)
    dots = result_rows.filter(exhibit="figure 6", variant="all archives, classifiers at TPR 0.6").frame
    requests = result_rows.filter(exhibit="table 11", variant="all archives", x=0.6).get_count("requests")
    assert requests == total.get_count("tp") + total.get_count("fp") == (dots["x"] * dots["value"]).sum()
    assert (means.get_value("requests"), means.get_value("recall")) == pytest.approx(
        (requests / 400, total.get_value("tpr"))
    )
    assert (means.get_paper_value("requests"), means.get_paper_value("recall")) == (5.22, 0.867)


def test_table_9_is_what_training_and_evaluating_the_paper_router_gives(studied, result_rows):
    workspace, _ = studied
    train_router(
        workspace, TrainRouterOptions(train=("cache",), calibrate="outside", method="paper", tpr=0.8, native_only=True)
    )
    evaluated = evaluate_router(workspace, EvaluateRouterOptions(dataset="later")).scores["paper"]
    row = result_rows.filter(exhibit="table 9", variant="native archives", x=0.8).get_scores()
    assert {metric: evaluated[metric].value for metric in row} == {m: score.value for m, score in row.items()}


def test_the_recommended_command_gives_the_promised_result(studied, result_rows, cli):
    workspace, study = studied
    [operation] = get_report_message(study.build_summary()).remedies
    _, *words = shlex.split(format_command(operation))
    assert cli(*words, "--workspace", workspace.root).exit_code == 0
    evaluated = evaluate_router(workspace, EvaluateRouterOptions(dataset="later")).scores[study.recommendation.policy]
    expected = result_rows.filter(exhibit="recommendation").get_scores()
    assert (evaluated["recall"], evaluated["requests"]) == (expected["recall"], expected["requests"])


def test_policies_meet_at_equal_requests_and_each_finds_what_it_can_see(result_rows):
    policies = result_rows.filter(exhibit="equal requests", x=1.5).group_by("variant")
    assert list(policies) == ["fixed order", "suffix profile", "paper", "linear", "best"]
    assert [rows.get_value("requests") for rows in policies.values()] == pytest.approx([1.5] * 5, abs=0.005)
    fixed, by_suffix, *routers = (rows.get_value("recall") for rows in policies.values())
    assert fixed < by_suffix < min(routers) - 0.05


def test_cross_validation_tells_informative_features_from_the_rest(result_rows):
    def get_auc(exhibit, variant, archive):
        return result_rows.filter(exhibit=exhibit, variant=variant, archive_id=archive).get_value("auc")

    assert get_auc("figure 3: suffixes", "250", "pt") > 0.85
    assert get_auc("figure 3: suffixes", "250", "loc") < 0.65
    assert get_auc("figure 3: tokens", "1,000", "loc") > 0.85
    assert get_auc("figure 3: kinds", "7-gram", "loc") == 0.5
    assert get_auc("figure 5", "SVM", "proni") is None


def test_thresholds_from_like_data_reach_their_target(result_rows):
    sources = result_rows.filter(exhibit="thresholds", archive_id=None, x=0.7).group_by("variant")
    assert [rows.get_value("tpr") for rows in sources.values()] == pytest.approx([0.7] * 3, abs=0.2)


def test_folds_by_domain_give_no_credit_for_memorising_sites(workspace):
    sites = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghij"), (120, 9))]
    rows = [(f"http://{site}.com/{n}", "loc" if i % 2 else "") for i, site in enumerate(sites) for n in range(4)]
    load_rows(workspace, "sites", rows)
    with workspace.open_reader() as reader:
        cache = read_outcomes(reader, "sites")
    cv_rows = ResultRows.from_rows(
        experiments.cross_validate(cache, FeatureTables(cache.uris["uri_r"]), "loc", folds=2, seed=0)[0]
    )
    assert cv_rows.filter(exhibit="figure 5", variant="logistic regression").get_value("auc") < 0.7


def test_a_large_cache_is_cross_validated_on_a_sample(studied, monkeypatch):
    monkeypatch.setattr(experiments, "MAX_URIS", 100)
    with studied[0].open_reader() as reader:
        cache = read_outcomes(reader, "cache")
    sample = experiments.sample_uris(cache, seed=0)
    assert sample.uris["uri_r"].n_unique() == len(sample) == 100
    assert sample.is_held.mean(axis=0) == pytest.approx(cache.is_held.mean(axis=0), abs=0.12)


def test_a_simpler_policy_wins_a_near_tie():
    def make_settings(*requests):
        return {name: Setting("", {}, n, None) for name, n in zip(("simple", "elaborate"), requests, strict=True)}

    assert (select_policy(make_settings(2.0, 1.98)), select_policy(make_settings(2.0, 1.8))) == ("simple", "elaborate")


def test_the_choice_is_independent_of_the_test_labels(studied, result_rows):
    workspace, study = studied
    data = StudyData.read(workspace, *DATASETS.values(), BlockList())
    data = replace(data, test=replace(data.test, is_held=np.roll(data.test.is_held, 1, axis=0)))
    policies = fit_policies(data, TprPolicy(data, Classifiers.fit(data.train), 0), 0)
    recommendation, rows = recommend_policy(policies, Simulator(data.test, ResponseTimes()), 0.95)
    choice, expected = (
        each.filter(exhibit="choice").get_series("requests") for each in (ResultRows.from_rows(rows), result_rows)
    )
    assert (recommendation, choice) == (study.recommendation, expected)
    assert ResultRows.from_rows(rows).filter(exhibit="recommendation").get_value("recall") < 0.8


def test_one_site_and_no_ia_give_a_fixed_list_and_no_roc_curves(workspace, cli):
    for name in DATASETS.values():
        rows = [(f"http://one.com/{name}/{n}", "perma" if n % 2 else "") for n in range(60)]
        load_rows(workspace, name, rows)
    result = cli("routing", "study", *OPTIONS, "--recall", 1)
    assert "Run no router: ask the same archives for every URI (perma)" in " ".join(result.stdout.split())
    assert "Figures 1 to 5 and Table 7 are left out" in next(workspace.reports.rglob("*.html")).read_text()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--test", "cache"], {"option": "test"}),
        (["--test", "absent"], {"dataset": "absent"}),
        (["--folds", 1], {"option": "folds", "folds": 1}),
        (["--recall", 95], {"option": "recall", "fraction": 95}),
        ([], {"MIN_HITS": 10}),
    ],
)
def test_bad_input_gets_one_message_before_any_work(workspace, cli, options, expected):
    load_planted(workspace, cache=20, outside=20, later=20)
    assert_message(get_error(cli("routing", "study", *OPTIONS, *options)).message, **expected)


def test_a_stopped_study_resumes_after_its_last_experiment(studied, tmp_path, monkeypatch):
    workspace = copy_workspace(studied[0].root, tmp_path / "copy")
    monkeypatch.setattr(Report, "add_chart", lambda self, *_: self)
    stages = []

    def interrupt_fifth_stage(stage, subject):
        stages.append(f"{stage.__name__} {subject}")
        if len(stages) == 5:
            raise KeyboardInterrupt
        return stage

    with pytest.raises(KeyboardInterrupt):
        run_study(workspace, STUDY, interrupt_fifth_stage)
    assert [stage.split()[0] for stage in stages[3:]] == ["cross_validate"] * 2
    validated, original = [], experiments.cross_validate
    monkeypatch.setattr(run, "fit_policies", lambda *_: pytest.fail("fitted again"))
    monkeypatch.setattr(experiments, "cross_validate", lambda *a, **k: validated.append(a[2]) or original(*a, **k))
    resumed = run_study(workspace, STUDY)
    assert validated == [stages[4].split()[1]]
    frames = (study.result_rows.frame.filter(pl.col("exhibit") != "table 7") for study in (resumed, studied[1]))
    assert_frame_equal(*frames)
