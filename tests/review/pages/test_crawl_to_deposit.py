"""A real crawl goes from the first page to a deposit, in a browser."""

import xml.etree.ElementTree as ET
import zipfile

import pytest

from tests.builders.workspaces import create_workspace
from tests.review.review_client import run_server

pytestmark = [pytest.mark.slow, pytest.mark.realdata]

ISSUER = "Geoscience Information Network (U.S.)"  # It differs from the proposal.


def accept_crawl(page, crawl):
    page.get_by_label("Crawls or PDFs").set_input_files(crawl)
    page.get_by_label("Corpus to add them to").fill("crawl")
    page.get_by_role("button", name="Add and load").click()
    page.get_by_role("link", name="Continue").wait_for()
    page.get_by_text("Finished.").wait_for()
    page.get_by_role("link", name="archivesift").click()
    page.get_by_label("Name", exact=True).fill("c")
    page.get_by_role("button", name="Create collection").click()
    page.wait_for_url(lambda url: "/collections/c" in url or "/name" in url)
    page.goto(f"{page.evaluate('location.origin')}/collections/c/browse")
    page.get_by_label("Your name").fill("Ann")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Select this page").click()
    with page.expect_navigation():
        page.get_by_role("button", name="In scope").click()


def check_waiting_records(page):
    """Accept each waiting record with the keyboard, and return their count."""
    page.get_by_role("link", name="Check them one by one").click()
    page.wait_for_url("**/records/*waiting=*")
    checked_count = 0
    while "waiting=" in page.url:
        if not page.get_by_label("Title", exact=True).input_value():
            page.keyboard.type("[Untitled poster]")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        if "/similar" in page.url:
            with page.expect_navigation():
                page.get_by_role("link", name="Leave them").click()
        checked_count += 1
    return checked_count


def test_a_crawl_is_deposited_with_its_issuing_body_set_once(browser_page, shared, tmp_path):
    page, workspace = browser_page, create_workspace(tmp_path / "workspace")
    with run_server(workspace, page=page) as (_, url):
        accept_crawl(page, shared / "data/crawls/usgin.warc.gz")
        page.get_by_role("link", name="Records", exact=True).click()
        page.get_by_role("link", name="Confirm issuing bodies").click()
        page.get_by_label("Issuing body of").fill(ISSUER)
        page.get_by_role("button", name="Confirm", exact=True).click()
        page.get_by_text("Set by Ann").wait_for()
        page.goto(f"{url}/collections/c/records")
        assert check_waiting_records(page) > 0
        page.get_by_role("link", name="Go on to the export").click()
        page.wait_for_load_state()
        page.locator("[name=format][value=saf]").check()
        page.wait_for_url("**format=saf**")
        page.get_by_role("button", name="Export").first.click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        with zipfile.ZipFile(download.value.path()) as deposit:
            records = [ET.fromstring(deposit.read(name)) for name in deposit.namelist() if name.endswith("core.xml")]

    def list_values(record, element):
        return [value.text for value in record.iter("dcvalue") if value.get("element") == element]

    assert len(records) >= 12
    assert all(list_values(record, "publisher") == [ISSUER] for record in records)
    authors = [list_values(record, "contributor") for record in records]
    assert all(authors) and [ISSUER] in authors
    assert not any(title.endswith(".pdf") for record in records for title in list_values(record, "title"))
