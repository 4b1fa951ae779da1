from contextlib import closing

import pytest

from archivesift.documents.labels.journal import Journal
from archivesift.review.service import ReviewService
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, make_response
from tests.builders.title_pages import accept_pdfs, make_title_page
from tests.builders.workspaces import create_workspace
from tests.review.review_client import ReviewClient

pytestmark = pytest.mark.slow

TOPICS = ("timber", "charcoal", "flooding", "drainage", "grazing", "fencing")
PDFS = {
    topic: make_title_page("Valley Water Board", (f"A Note on {topic}", 18), f"Filed under: {topic}", subject=topic)
    for topic in TOPICS
}
HASHES = {topic: compute_sha256(data) for topic, data in PDFS.items()}


def test_a_correction_is_offered_for_similar_pdfs_singly_and_together(tmp_path):
    workspace = create_workspace(tmp_path / "workspace")
    responses = (make_response(data, url=f"http://valley.test/{topic}.pdf") for topic, data in PDFS.items())
    (crawl := tmp_path / "crawl.warc").write_bytes(b"".join(responses))
    load_paths(workspace, [crawl], corpus="crawl")
    accept_pdfs(workspace, HASHES.values())
    Journal(workspace).set_corpora("c", ["crawl"])

    def list_subjects():
        return set(workspace.query("select subjects from records where subjects is not null")["subjects"])

    with closing(ReviewService(workspace)) as service:
        ann = ReviewClient.from_service(service, "Ann")
        ann.get_page("/collections/c/issuing-bodies")
        offers = ann.get_page(f"/collections/c/records/{HASHES['timber']}").submit_form(
            HASHES["timber"], subjects="timber"
        )
        assert "would change 5 other PDFs" in offers.text
        assert list_subjects() == {"timber"}
        ticked = {f"{HASHES[topic]}:subjects": topic for topic in TOPICS[1:4]}
        assert all(f'name="{name}" value="{topic}" checked' in offers.html for name, topic in ticked.items())

        offers = offers.submit_form("/similar", only=HASHES["charcoal"], **ticked)
        assert "would change 4 other PDFs" in offers.text
        assert list_subjects() == {"timber", "charcoal"}
        assert "The record is saved" in offers.submit_form("/similar", **ticked).text
        assert list_subjects() == set(TOPICS[:4])
