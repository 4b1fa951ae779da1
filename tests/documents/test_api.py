"""From real PDF files to verdicts, through loading, training and the Python API."""

import pytest

from archivesift.documents.api import load_classifier
from archivesift.documents.labels.load import load_labels
from archivesift.documents.options import ClassifyOptions, TrainOptions
from archivesift.documents.prediction.classify import classify_corpus
from archivesift.documents.synthetic.corpus import make_pdfs, write_corpus
from archivesift.documents.training.train import train_classifier
from archivesift.errors import InputError
from archivesift.messages import Operation, RunOperation
from tests.builders.crawl_fixtures import load_paths
from tests.builders.workspaces import create_workspace
from tests.messages import raises_error

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("api")
    workspace, corpus = create_workspace(directory / "workspace"), write_corpus(directory / "corpus", count=50)
    load_paths(workspace, [corpus.warc], corpus="crawl")
    load_labels(workspace, corpus.labels, collection="reports")
    train_classifier(workspace, TrainOptions(collection="reports"))
    classify_corpus(workspace, ClassifyOptions(collection="reports", corpus="crawl"))
    return workspace, corpus, load_classifier(workspace.root, "reports")


def test_one_pdf_gets_the_score_that_its_corpus_gave_it(trained):
    workspace, corpus, classifier = trained
    sql = """select min(probability), min(url), min(concat_ws(' ', link_text, page_title))
        from classifications join captures using (sha256) join links using (sha256) where sha256 = $pdf"""
    for pdf in corpus.documents[:5]:
        probability, url, link_text = workspace.query(sql, pdf=pdf.sha256).row(0)
        verdict = classifier.classify(corpus.pdfs / pdf.file_name, url=url, link_text=link_text)
        assert verdict.probability == pytest.approx(probability, abs=1e-9)
        assert verdict.reasons and verdict.similar


def test_unseen_pdfs_are_classified_from_their_bytes(trained):
    unseen = make_pdfs(20, seed=1)
    assert sum(trained[2].classify(pdf.data).in_scope == pdf.in_scope for pdf in unseen) >= 17


def test_a_pdf_that_does_not_open_gets_a_status_and_no_score(trained):
    verdict = trained[2].classify(b"%PDF-1.4 not really\n%%EOF")
    assert (verdict.status, verdict.probability, verdict.in_scope) == ("damaged", None, None)


def test_a_missing_model_is_named(trained):
    with raises_error(InputError, name="other", remedy=RunOperation(Operation.TRAIN_CLASSIFIER)):
        load_classifier(trained[0].root, "other")
