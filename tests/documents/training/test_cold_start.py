import polars as pl
import pytest

from archivesift.documents.evaluation.crawl_estimate import MIN_DENOMINATOR
from archivesift.documents.options import ClassifyOptions, TrainOptions
from archivesift.documents.prediction.classify import classify_corpus
from archivesift.documents.prediction.out_of_distribution import FLAG_DESCRIPTIONS
from archivesift.documents.training.refresh import refresh_classifier
from archivesift.documents.training.train import train_classifier
from archivesift.errors import TrainingDataError
from archivesift.messages import Message
from tests.builders import pdf_rows
from tests.builders.pdf_rows import few_trees, make_document, make_documents, make_frame  # noqa: F401
from tests.messages import assert_message, get_report_message, raises_error

pytestmark = pytest.mark.slow


def make_positives(count):
    return make_frame(make_document(f"held{number}", True) for number in range(count))


def train_report(workspace):
    return train_classifier(workspace, TrainOptions(collection="reports")).build_report()


@pytest.mark.parametrize("prefix", ["a", "b", "c"])
def test_positives_alone_train_a_model_that_reports_only_recall(workspace, cli, prefix):
    pdf_rows.load(workspace, make_positives(15), "repository")
    pdf_rows.load(workspace, crawl := make_documents(60, prefix=prefix))
    assert cli("documents", "label", "--corpus", "repository", "--collection", "reports").exit_code == 0
    assert_message(get_report_message(train_report(workspace)), unlabelled_count=60, **{"labels.in_scope": 15})
    assert workspace.query("select distinct metric from evaluations")["metric"].to_list() == ["recall"]
    assert workspace.query("select count(*) from labels").item() == 15
    classify_corpus(workspace, ClassifyOptions(collection="reports", corpus="crawl"))
    joined = workspace.query("select sha256, in_scope as accepted from classifications").join(crawl, on="sha256")
    assert (joined["accepted"] == joined["in_scope"]).mean() > 0.8


def test_a_first_negative_label_does_not_stop_the_next_refresh(workspace):
    pdf_rows.load_labelled(workspace, make_positives(10), "repository")
    pdf_rows.load(workspace, crawl := make_documents(30))
    train_report(workspace)
    pdf_rows.write_labels(workspace, crawl[1])
    refresh_classifier(workspace, collection="reports")
    assert workspace.query("select version from models where is_current").item() == 2


def test_examples_without_other_pdfs_are_refused(workspace):
    pdf_rows.load_labelled(workspace, make_positives(10))
    with raises_error(TrainingDataError, positive_count=10, negative_count=0, MIN_UNLABELLED=20):
        train_report(workspace)


def test_non_random_labels_are_excluded_from_the_crawl_estimate(workspace):
    pdf_rows.load_labelled(workspace, make_positives(30), "repository")
    pdf_rows.load_labelled(workspace, make_documents(18, is_random=True))
    message = get_report_message(train_report(workspace))
    assert_message(message, recall=None, MIN_DENOMINATOR=MIN_DENOMINATOR)
    assert_message(message, **{"crawl.sample_count": 18, "crawl.in_scope_count": 6})
    pdf_rows.load_labelled(workspace, make_documents(30, prefix="more", is_random=True))
    message = get_report_message(train_report(workspace))
    assert_message(message, MIN_DENOMINATOR=None, **{"crawl.sample_count": 48})
    assert {"recall", "precision"} <= set(message.parameters)


def test_the_summary_warns_when_the_labels_only_identify_sites(workspace):
    """Each site has a unique word and one label, and only the URLs name the sites."""
    words = ["alpha", "beta", "gamma", "delta", "kappa", "sigma", "omega", "theta"]
    rows = [
        make_document(f"{word}{n}", site % 2 == 0, text=f"{word} " * 9 + str(n), url=f"http://{word}.test/{n}.pdf")
        for site, word in enumerate(words)
        for n in range(5)
    ]
    pdf_rows.load_labelled(workspace, make_frame(rows))
    summary = train_report(workspace).blocks[0]
    assert summary.is_lead and "site_precision" in Message(summary.message).parameters


def test_out_of_distribution_pdfs_are_flagged(workspace, cli):
    defaults = {"language": "en", "url": "http://www.known.test/a.pdf"}
    pdf_rows.load_labelled(workspace, make_documents(18, **defaults))
    train_report(workspace)
    changes = {
        "in_distribution": {"url": "https://KNOWN.test/b.pdf"},
        "language": {"language": "de", "url": "http://other.test/"},
        "size": {"size_bytes": 10**6},
        "site": {"url": "http://other.test/"},
        "kind": {"text": "Homework 3, due Friday\nProblem set\n(a) Prove that\n(b) Show that 10 points\n" * 5},
    }
    later = make_frame(make_document(name, True, **defaults | change) for name, change in changes.items())
    pdf_rows.load(workspace, later, "later")
    classify_corpus(workspace, ClassifyOptions(collection="reports", corpus="later"))
    flags = workspace.query("select sha256, unfamiliar from classifications").join(later, on="sha256")
    assert flags["unfamiliar"].fill_null("in_distribution").to_list() == flags["name"].to_list()
    sha256 = later.filter(pl.col("name") == "language")["sha256"].item()
    assert FLAG_DESCRIPTIONS["language"] in cli("documents", "explain", sha256, "--collection", "reports").stdout
