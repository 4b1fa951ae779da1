import shutil
from contextlib import ExitStack, closing

import pytest

from archivesift.documents.labels.journal import Journal
from archivesift.documents.synthetic.corpus import write_corpus
from archivesift.documents.synthetic.typesetting import PageLayout
from archivesift.review.service import ReviewService
from archivesift.store.workspace import Workspace
from tests.builders.crawl_fixtures import load_paths
from tests.builders.workspaces import copy_workspace, create_workspace
from tests.review.review_client import MARKUP, ReviewClient


@pytest.fixture(scope="session")
def crawl(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("crawl"), count=45)


@pytest.fixture(scope="session")
def template_workspace(tmp_path_factory, crawl):
    """The collection `reports` has the crawl. `edge-cases` has a damaged PDF and one that contains HTML."""
    workspace = create_workspace(tmp_path_factory.mktemp("loaded"))
    odd = workspace.inbox / "documents" / "odd"
    odd.mkdir()
    (odd / "damaged.pdf").write_bytes(b"%PDF-1.4\nnothing here\n%%EOF\n")
    (odd / "markup.pdf").write_bytes(_make_pdf(MARKUP))
    load_paths(workspace, [crawl.warc], corpus="crawl")
    load_paths(workspace, [odd], corpus="odd")
    Journal(workspace).set_corpora("reports", ["crawl"])
    Journal(workspace).set_corpora("edge-cases", ["odd"])
    return workspace


@pytest.fixture(scope="session")
def read_only_client(template_workspace, tmp_path_factory):
    """A client that tests share, and so must not use to write."""
    copy = shutil.copytree(template_workspace.root, tmp_path_factory.mktemp("read") / "loaded")
    with closing(ReviewService(Workspace.open(copy))) as service:
        yield ReviewClient.from_service(service, "Ann")


@pytest.fixture
def loaded_workspace(template_workspace, tmp_path):
    return copy_workspace(template_workspace.root, tmp_path / "loaded")


@pytest.fixture
def service(loaded_workspace):
    """The sync thread is not started, so each test controls when the journal is flushed."""
    with closing(ReviewService(loaded_workspace)) as service:
        yield service


@pytest.fixture
def ann(service):
    return ReviewClient.from_service(service, "Ann")


@pytest.fixture
def bo(service):
    return ReviewClient.from_service(service, "Bo")


@pytest.fixture
def restart(loaded_workspace):
    """Return a function that starts a new service, and returns a client for each reviewer name."""
    with ExitStack() as stack:

        def start(*names):
            service = stack.enter_context(closing(ReviewService(loaded_workspace)))
            return [ReviewClient.from_service(service, name) for name in names]

        yield start


def _make_pdf(text):
    sheets = PageLayout()
    for _ in range(12):
        sheets.write(f"The words of this page are {text} and nothing more than that.")
    return sheets.to_pdf(Title=text)
