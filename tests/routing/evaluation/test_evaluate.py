import pickle

import pytest

from archivesift.errors import InputError
from archivesift.routing.evaluation.evaluate import evaluate_router
from archivesift.routing.evaluation.uri_filter import FilterCounts
from archivesift.routing.loading.latencies import load_latencies
from archivesift.routing.options import EvaluateRouterOptions, TrainRouterOptions
from archivesift.routing.prediction.served_archives import record_served_archives
from archivesift.routing.training.train import train_router
from tests.builders.planted_lookups import load_planted, load_rows, make_planted_rows
from tests.builders.workspaces import copy_workspace, create_workspace
from tests.messages import assert_message, get_error, raises_error

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("trained") / "workspace")
    load_planted(workspace, cache=600, outside=400, later=400)
    train_router(workspace, TrainRouterOptions(train=("cache",), calibrate="outside", method="linear", budget=1.5))
    return workspace


@pytest.fixture
def workspace(trained, tmp_path):
    return copy_workspace(trained.root, tmp_path / "workspace")


def read_stored_scores(workspace):
    rows = workspace.query("select method, metric, value from evaluations where dataset = 'later'")
    return {(method, metric): value for method, metric, value in rows.iter_rows()}


def test_router_beats_the_fixed_order_at_equal_requests(workspace):
    evaluation = evaluate_router(workspace, EvaluateRouterOptions(dataset="later"))
    router_scores, fixed, brute = (evaluation.scores[policy] for policy in ("linear", "fixed order", "brute force"))
    assert router_scores["requests"].value == fixed["requests"].value == pytest.approx(1.5, abs=0.1)
    assert router_scores["recall"].low < router_scores["recall"].value < router_scores["recall"].high
    assert router_scores["recall_gain_over_fixed_order"].low > 0.1
    assert (brute["requests"].value, brute["recall"].value) == (4, 1)
    assert "so the router is better" in pickle.loads(pickle.dumps(evaluation)).build_report().to_markdown(
        has_charts=False
    )


def test_sql_recomputes_the_scores_from_the_predictions_of_the_latest_evaluation(workspace, cli):
    evaluate_router(workspace, EvaluateRouterOptions(dataset="later"))
    result = cli("routing", "evaluate", "--dataset", "later", "--budget", 1.25)
    rows, requests, recall = workspace.query("""
        select count(*), count_if(ask) / count(distinct uri_r), count_if(ask and is_held) / count_if(is_held)
        from routing_predictions
    """).row(0)
    scores = read_stored_scores(workspace)
    assert (rows, requests) == (400 * 4, 1.25)
    assert (scores["linear", "requests"], scores["linear", "recall"]) == pytest.approx((requests, recall))
    assert f"{recall:.1%}" in result.stdout
    assert "data:image/png" in next(workspace.reports.rglob("*.html")).read_text()


def test_every_uri_is_kept_or_counted_under_one_reason(workspace, tmp_path):
    trained_on, calibrated_on = (make_planted_rows(1, seed=0)[0][0], make_planted_rows(1, seed=1)[0][0])
    rows = [
        ("http://kept.com/a", "ia"),
        ("https://WWW.kept.com:443/a", "ia"),
        ("http://kept.com/b", ""),
        ("not a uri", "ia"),
        ("not a uri", "pt"),
        (trained_on.replace("http://", "https://www."), "ia"),
        (calibrated_on, "ia"),
        ("http://sub.blocked.com/", "ia"),
    ]
    load_rows(workspace, "messy", rows)
    (tmp_path / "blocked.txt").write_text(f"blocked.com\n{calibrated_on}\n")
    evaluation = evaluate_router(workspace, EvaluateRouterOptions(dataset="messy", block_list=tmp_path / "blocked.txt"))
    assert evaluation.filter_counts == FilterCounts(invalid=1, duplicate=1, seen=2, blocked=1, kept=2)
    assert workspace.query("select count(distinct uri_r) from routing_predictions").item() == 2


def test_holdings_of_a_new_archive_are_missed_and_answers_not_given_are_unknown(workspace):
    load_rows(workspace, "new", [("http://a.com/", "ia"), ("http://a.com/", "perma"), ("http://b.com/", "")])
    evaluation = evaluate_router(workspace, EvaluateRouterOptions(dataset="new"))
    assert evaluation.scores["linear"]["recall"].value == 0.5
    assert evaluation.scores["server"]["recall"].value == 1
    assert "does not know perma" in evaluation.notes[0]
    assert "new has no answers from loc, proni and pt" in evaluation.notes[1]
    unknown = workspace.query("select distinct archive_id from routing_predictions where is_held is null")
    assert set(unknown["archive_id"]) == {"loc", "proni", "pt"}


def test_the_evaluation_follows_a_list_that_changed_after_training(workspace):
    record_served_archives(workspace, ["ia", "pt"])
    evaluation = evaluate_router(workspace, EvaluateRouterOptions(dataset="later", budget=1.5))
    requests = {policy: scores["requests"].value for policy, scores in evaluation.scores.items()}
    assert requests["brute force"] == len(evaluation.by_archive) == 2
    assert 1 < requests["server"] < 2 and requests["linear"] == 1.5


def test_loaded_response_times_replace_table_8(workspace, tmp_path):
    (tmp_path / "times.csv").write_text("archive_id,seconds\nia,4\nloc,3\npt,2\nproni,1\n")
    load_latencies(workspace, [tmp_path / "times.csv"])
    evaluate_router(workspace, EvaluateRouterOptions(dataset="later"))
    scores = read_stored_scores(workspace)
    assert (scores["brute force", "sum_seconds_mean"], scores["brute force", "max_seconds_p95"]) == (10, 4)
    assert scores["linear", "max_seconds_median"] == scores["ia alone", "sum_seconds_mean"] == 4


def test_the_curve_of_a_paper_router_passes_through_its_own_policy(workspace):
    train_router(
        workspace, TrainRouterOptions(train=("cache",), calibrate="outside", method="paper", tpr=0.55, native_only=True)
    )
    evaluation = evaluate_router(workspace, EvaluateRouterOptions(dataset="later"))
    router_scores, curves = evaluation.scores["paper"], evaluation.curves
    assert curves["paper"].interpolate_recall(router_scores["requests"].value) == pytest.approx(
        router_scores["recall"].value, abs=0.01
    )
    assert curves["fixed order"].requests[-1] == 3
    assert evaluation.scores["brute force on allowed archives"]["requests"].value == 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--dataset", "absent"], {"dataset": "absent"}),
        (["--dataset", "cache"], {"counts": FilterCounts(invalid=0, duplicate=0, seen=600, blocked=0, kept=0)}),
        (["--dataset", "later", "--budget", 0], {"option": "budget", "budget": 0}),
    ],
)
def test_bad_input_gets_one_message(cli, options, expected):
    assert_message(get_error(cli("routing", "evaluate", *options)).message, **expected)


@pytest.mark.parametrize(("flag", "value"), [("--name", "absent"), ("--version", "7"), ("--block-list", "x.txt")])
def test_a_missing_model_or_file_is_named(cli, flag, value):
    assert value in str(get_error(cli("routing", "evaluate", "--dataset", "later", flag, value)))


def test_a_dataset_without_hits_has_no_recall(workspace):
    load_rows(workspace, "empty", [("http://a.com/", "")])
    with raises_error(InputError, **{"outcomes.name": "empty", "counts.kept": 1}):
        evaluate_router(workspace, EvaluateRouterOptions(dataset="empty"))
