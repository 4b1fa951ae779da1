import pickle
import shutil
from dataclasses import replace

import polars as pl
import pytest

from archivesift.documents.evaluation.crawl_estimate import MIN_DENOMINATOR
from archivesift.documents.features import examples
from archivesift.documents.labels.collections import get_collection_corpora
from archivesift.documents.models.cutoffs import CutoffTarget
from archivesift.documents.models.methods import METHODS
from archivesift.documents.models.papers.bag_of_words import BagOfWords
from archivesift.documents.models.papers.cnn import Cnn
from archivesift.documents.models.papers.fusion import DynamicFusion
from archivesift.documents.models.papers.structural import Structural
from archivesift.documents.options import ClassifyOptions, ExplainOptions, TrainOptions
from archivesift.documents.prediction import classify
from archivesift.documents.prediction.classify import classify_corpus
from archivesift.documents.prediction.explain import explain_document
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.documents.training.train import retrain_classifier, train_classifier
from archivesift.messages import Message, Operation, QueryView, RunOperation
from archivesift.reports.report import DEFAULT_REVIEW_URL
from archivesift.store.registry import Registry
from tests.builders import pdf_rows
from tests.builders.deposits import run_export, skip_page_checks
from tests.builders.pdf_rows import make_document, make_documents, make_frame
from tests.builders.workspaces import copy_workspace, create_workspace
from tests.messages import assert_message, get_error, get_report_message

pytestmark = pytest.mark.slow

WRONGLY_LABELLED = make_document("slip", True) | {"in_scope": False}
LATER = pl.concat(
    [
        make_documents(30, prefix="new"),
        make_frame(
            [
                make_document("scan", False, status="no_text", text=""),
                make_document("glyphs", False, status="no_text", text="#$% &!", is_garbled=True),
                make_document("secret", False, status="locked"),
            ]
        ),
    ],
    how="vertical_relaxed",
)
TRAIN = ("documents", "train", "--collection", "reports", "--embedding", "none")
CLASSIFY = ("documents", "classify", "--collection", "reports", "--corpus")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Labels from two corpora and six sites, with one label error, and a third corpus to classify."""
    workspace = create_workspace(tmp_path_factory.mktemp("trained"))
    pdf_rows.load_labelled(workspace, make_documents(60).with_columns(site=pl.format("site{}", pl.row_index() // 10)))
    pdf_rows.load_labelled(workspace, make_frame([WRONGLY_LABELLED]), "strays")
    pdf_rows.load(workspace, LATER, "later")
    return workspace, train_classifier(workspace, TrainOptions(collection="reports", embedding="none"))


@pytest.fixture
def trained(original, workspace):
    """Copy the trained workspace to the path that the `cli` fixture uses."""
    shutil.rmtree(workspace.root)
    return copy_workspace(original[0].root, workspace.root)


def train_and_get_message(workspace, **options):
    trained = train_classifier(workspace, TrainOptions(collection="reports", embedding="none", **options))
    return get_report_message(trained.build_report())


def test_the_card_has_warnings_notes_and_suspect_labels(original):
    trained = pickle.loads(pickle.dumps(original[1]))
    report = trained.build_report()
    assert_message(get_report_message(report), MIN_DENOMINATOR=MIN_DENOMINATOR, non_random_count=61)
    assert trained.card.labels.corpora == ["crawl", "strays"]
    card = report.to_markdown(has_charts=False)
    for value in "unseen sites", str(trained.card.labels), *trained.card.notes:
        assert value in card
    (title,) = trained.card.suspect_labels.filter(sha256=WRONGLY_LABELLED["sha256"])["title"]
    path = f"/collections/reports/documents/{WRONGLY_LABELLED['sha256']}"
    assert f"[{title}]({DEFAULT_REVIEW_URL}{path})" in card
    assert f'<a href="{path}">{title}</a>' in report.to_html()
    assert "data:image/png" in Registry(original[0]).get("reports").read("card.html").decode()


def test_the_card_opens_with_the_held_out_counts_if_no_label_is_random(original):
    card = original[1].card
    is_accepted, is_in_scope = card.validations[0].decisions.is_accepted, card.validations[0].decisions.is_in_scope
    assert_message(
        Message(card.build_report("Card").blocks[0].message),
        found_count=(is_accepted & is_in_scope).sum(),
        mistaken_count=(is_accepted & ~is_in_scope).sum(),
        in_scope_count=is_in_scope.sum(),
        MIN_DENOMINATOR=None,
    )


def test_the_report_has_remedies_and_the_stored_card_has_none(original):
    _, trained = original
    assert get_report_message(trained.build_report()).remedies == [
        QueryView("doubtful_labels"),
        RunOperation(Operation.DRAW_SAMPLE),
    ]
    assert not get_report_message(trained.build_stored_report()).remedies


def test_held_out_scores_are_stored_with_a_baseline(original):
    sql = "select method, value from evaluations where metric = 'f1' and dataset = 'reports, cross-validated'"
    f1 = dict(original[0].query(sql).iter_rows())
    assert f1["best"] > f1["accept all"] + 0.3


def test_a_suspect_label_is_listed_until_it_is_corrected(trained, cli):
    assert WRONGLY_LABELLED["sha256"][:12] in cli("documents", "doubts", "--collection", "reports").stdout
    pdf_rows.write_labels(trained, make_frame([make_document("slip", True)]))
    assert WRONGLY_LABELLED["sha256"] not in trained.query("from doubtful_labels")["sha256"]


def test_random_labels_give_a_crawl_estimate_and_the_target_is_reported(workspace):
    pdf_rows.load_labelled(workspace, make_documents(45, is_random=True))
    message = train_and_get_message(workspace, recall=0.95)
    assert_message(message, goal=CutoffTarget(recall=0.95), non_random_count=None)
    assert {"recall", "precision"} <= set(message.parameters)


def test_labels_without_signal_get_a_warning(workspace):
    pdf_rows.load_labelled(workspace, make_documents(60, signal=0))
    assert_message(train_and_get_message(workspace), baseline_f1=0.5)


def test_the_minimum_label_count_trains_with_a_warning(workspace):
    pdf_rows.load_labelled(workspace, make_frame(make_document(f"few{number}", number < 3) for number in range(6)))
    assert_message(train_and_get_message(workspace), **{"labels.in_scope": 3})


def test_above_the_limit_a_sample_of_the_labels_is_used(workspace, monkeypatch):
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 24)
    pdf_rows.load_labelled(workspace, make_documents(40))
    labels = train_classifier(workspace, TrainOptions(collection="reports", embedding="none")).card.labels
    assert (labels.used, labels.total) == (24, 40)


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_every_pdf_is_scored_flagged_or_counted(trained, cli, tmp_path, name):
    stdout = cli(*CLASSIFY, "later", "--output", tmp_path / name).stdout
    rows = (pl.read_csv if name.endswith("csv") else pl.read_parquet)(tmp_path / name)
    assert rows.columns == ["sha256", "source", "probability", "in_scope"]
    assert rows.filter(pl.col("probability").is_null())["source"].to_list() == ["/pdfs/secret.pdf"]
    joined = rows.join(LATER.filter(status="ok"), on="sha256")
    assert len(joined) == 30
    assert (joined["in_scope"] == joined["in_scope_right"]).mean() > 0.9
    assert "no score: locked" in stdout
    assert sorted(trained.query("from classifications")["text_problem"].drop_nulls()) == ["garbled", "missing"]


def test_reasons_and_similar_documents_are_in_sql(trained):
    classify_corpus(trained, ClassifyOptions(collection="reports", corpus="later"))
    for view in "reasons", "similar_documents":
        assert trained.query(f"select count(distinct sha256) from {view}").item() == 32


def test_only_pdfs_without_a_current_score_are_scored(trained):
    def run():
        return classify_corpus(trained, ClassifyOptions(collection="reports", corpus="later")).scored_count

    assert (run(), run()) == (32, 0)
    pdf_rows.load(
        trained, make_frame([make_document("extra", True), make_document("scan", True, is_ocr=True)]), "later"
    )
    assert run() == 2
    train_classifier(trained, TrainOptions(collection="reports", seed=1))
    assert trained.query("from classifications").is_empty()
    assert run() == 33
    Registry(trained).rollback("reports")
    assert run() == 0
    assert trained.query("select version, count(*) from classifications group by all").rows() == [(1, 33)]
    assert get_collection_corpora(trained, "reports") == ["crawl", "later", "strays"]


def test_an_export_after_retraining_has_what_the_new_version_accepts(trained, tmp_path, monkeypatch):
    skip_page_checks(monkeypatch)

    def count_model_exports(name):
        export = run_export(trained, collection="reports", format="csv", output=tmp_path / name)
        return export.count - export.decided_count, any(
            RunOperation(Operation.CLASSIFY) in warning.remedies for warning in export.warnings
        )

    assert count_model_exports("unscored.csv") == (0, True)
    classify_corpus(trained, ClassifyOptions(collection="reports", corpus="later"))
    train_classifier(trained, TrainOptions(collection="reports", embedding="none", seed=1))
    count, _ = count_model_exports("retrained.csv")
    assert (
        count == trained.query("select count(*) from classifications where in_scope and unfamiliar is null").item() > 0
    )


def test_retraining_keeps_the_current_settings(trained):
    train_classifier(trained, TrainOptions(collection="reports", embedding="none", recall=0.9, seed=3))
    retrain_classifier(trained, collection="reports")
    manifest = Registry(trained).get("reports", kind="classifier").manifest
    assert (manifest["version"], manifest["settings"]["recall"], manifest["seed"]) == (3, 0.9, 3)


def test_an_interrupted_run_resumes_to_the_same_rows(trained, tmp_path, monkeypatch):
    baseline_run = copy_workspace(trained.root, tmp_path / "baseline")
    classify_corpus(baseline_run, ClassifyOptions(collection="reports", corpus="later"))
    monkeypatch.setattr(classify, "ROWS_PER_BATCH", 10)
    original_classify, batches = PublishedClassifier.classify, iter(range(2))

    def interrupt_classify(self, *args, **options):
        if next(batches, None) is None:
            raise KeyboardInterrupt
        return original_classify(self, *args, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PublishedClassifier, "classify", interrupt_classify)
        classify_corpus(trained, ClassifyOptions(collection="reports", corpus="later"))
    assert classify_corpus(trained, ClassifyOptions(collection="reports", corpus="later")).scored_count == 12
    sql = "select sha256, round(probability, 9), in_scope from classifications order by sha256"
    assert trained.query(sql).equals(baseline_run.query(sql))


def test_long_texts_are_streamed_in_smaller_frames(original, monkeypatch):
    monkeypatch.setattr(examples, "MAX_CHUNK_CHARACTERS", 1500)
    with original[0].open_reader() as reader:
        parts = list(examples.stream_documents(reader, LATER["sha256"], chunk_size=100))
        assert pl.concat(parts).sort("sha256").equals(examples.read_documents(reader, LATER["sha256"]))
    assert max(map(len, parts)) < 10


def test_a_corpus_serves_two_collections(trained):
    pdf_rows.write_labels(trained, make_documents(60).with_columns(~pl.col("in_scope")), "meetings")
    train_classifier(trained, TrainOptions(collection="meetings", embedding="none"))
    for collection in "reports", "meetings":
        classify_corpus(trained, ClassifyOptions(collection=collection, corpus="later"))
    accepted = trained.query("select sum(in_scope::int) as times from classifications group by sha256")
    assert (accepted["times"] == 1).mean() > 0.85


@pytest.mark.parametrize("name", ["new0.pdf", "/pdfs/new0.pdf", LATER["sha256"][0][:10]])
def test_explain_finds_a_pdf_and_gives_reasons(trained, cli, name):
    stdout = cli("documents", "explain", name, "--collection", "reports").stdout
    explanation = explain_document(trained, ExplainOptions(collection="reports", pdf=name))
    assert (explanation.verdict["sha256"], explanation.verdict["in_scope"]) == (LATER["sha256"][0], True)
    assert f"{explanation.verdict['probability']:.3f}" in stdout
    assert any(word in stdout for word in pdf_rows.CLASS_WORDS[True])
    assert [sha256 in stdout for sha256 in explanation.similar["sha256"]] == [True] * 3


def test_a_dynamic_method_records_its_selection(trained, cli, tmp_path, monkeypatch):
    def build_fixed_classifier(options):
        bow = BagOfWords(portion="first-100", weighting="tf", top=0, learner="multinomial-bayes")
        cnn = Cnn(portion="first-100", regions=[1], filters=4, vectors=options.vectors)
        structure = Structural(top=43, learner="tree")
        return DynamicFusion(bow=bow, structure=structure, cnn=cnn, similarity="tf-idf", top_words=25, neighbours=5)

    monkeypatch.setitem(METHODS, "dcsdc", replace(METHODS["dcsdc"], build=build_fixed_classifier))
    pdf_rows.write_labels(trained, make_documents(60).with_columns(site=pl.lit("one")))
    words = [*pdf_rows.FILLER, *pdf_rows.CLASS_WORDS[True], *pdf_rows.CLASS_WORDS[False]]
    lines = (f"{word} {index % 3} {index % 5} {index / 10}" for index, word in enumerate(words))
    (tmp_path / "vectors.txt").write_text("\n".join([f"{len(words)} 3", *lines]) + "\n")
    assert cli(*TRAIN, "--method", "dcsdc", "--vectors", tmp_path / "vectors.txt").exit_code == 0
    cli(*CLASSIFY, "later")
    assert len(trained.query("from selections where len(chosen) > 0")) == 32
    explanation = explain_document(trained, ExplainOptions(collection="reports", pdf="new0.pdf"))
    message = get_report_message(explanation.build_report())
    assert_message(message, method="dcsdc", remedy=RunOperation(Operation.TRAIN_CLASSIFIER, options={"method": "best"}))
    assert ", ".join(explanation.verdict["chosen"]) in str(message)
    assert len(explanation.similar) == len(explanation.verdict["neighbours"]) > 0


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("train --collection reprots", {"collection": "reprots", "remedy": RunOperation(Operation.LOAD_LABELS)}),
        ("train --collection reports --method magic", {"name": "magic", "choices": ", ".join(METHODS)}),
        ("train --collection reports --recall 95", {"option": "recall", "value": 95}),
        ("train --collection reports --recall .9 --precision .9", {"option": "precision"}),
        ("explain nowhere.pdf --collection reports", {"name": "nowhere.pdf", "status": None}),
        ("explain secret.pdf --collection reports", {"name": "secret.pdf", "status": "locked"}),
    ],
)
def test_an_invalid_option_is_named(trained, cli, arguments, expected):
    result = cli("documents", *arguments.split())
    assert result.stdout == ""
    assert_message(get_error(result).message, **expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --collection ../up", "../up"),
        ("classify --collection other --corpus later", "documents train"),
        ("classify --collection reports --corpus latr", "crawl, later, strays"),
        ("classify --collection reports --corpus later --output a.txt", ".csv or .parquet"),
    ],
)
def test_the_command_prints_the_stores_error(trained, cli, arguments, message):
    result = cli("documents", *arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("rows", "counts"),
    [
        (make_documents(6), {"positive_count": 2, "negative_count": 4}),
        (
            make_documents(30).with_columns(cluster=pl.col("in_scope").cast(pl.String)),
            {"positive_count": 1, "negative_count": 1},
        ),
    ],
)
def test_too_few_clusters_stop_training(workspace, cli, rows, counts):
    pdf_rows.load_labelled(workspace, rows)
    assert_message(get_error(cli(*TRAIN)).message, min_count=3, **counts)
    assert Registry(workspace).get_current_version("reports") is None


@pytest.mark.parametrize(
    ("rows", "check_name"),
    [
        (make_documents(9).with_columns(in_scope=False), "one_sided_labels"),
        (
            make_documents(30).with_columns(cluster=pl.format("c{}", pl.row_index() // 3)),
            "contradictory_near_duplicates",
        ),
    ],
)
def test_a_failed_data_check_stops_training(workspace, cli, rows, check_name):
    pdf_rows.load_labelled(workspace, rows)
    assert check_name in str(get_error(cli(*TRAIN)))
    assert Registry(workspace).get_current_version("reports") is None


def test_a_partly_loaded_pdf_fails_a_check_that_names_it(trained, cli):
    half = make_frame([make_document("half", True)])
    with trained.open_batch({"corpus": "crawl"}) as batch:
        batch.write("documents", half.select(*pdf_rows.DOCUMENT_COLUMNS, corpus=pl.lit("crawl")))
    pdf_rows.write_labels(trained, half)
    assert half["sha256"][0] in cli(*TRAIN).stderr
    assert Registry(trained).get_current_version("reports") == 1
