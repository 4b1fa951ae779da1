"""Small PDFs that are laid out as reports, articles and newsletters are, and a crawl of them."""

import csv
import io
from datetime import datetime

import polars as pl

from archivesift.documents.labels.decisions import record_decisions
from archivesift.documents.synthetic.typesetting import PageLayout
from tests.builders.crawl_fixtures import load_paths
from tests.builders.crawls import compute_sha256, make_response
from tests.builders.workspaces import create_workspace

ABSTRACT = (
    "We counted the trout in twelve streams of the northern valley over four summers, and found that their "
    "numbers fell wherever the banks had been cleared of trees. Shade matters more than depth."
)


def make_prose(subject):
    return " ".join(
        f"The survey of {subject} was made by walking along {subject} number {count}, and found that there "
        f"was rather less {subject} than the people who live near {subject} had come to expect."
        for count in range(6)
    )


def make_title_page(*lines, subject="water", **metadata):
    """Return a PDF that opens with these centred lines, each a text or a text and its size, above prose."""
    sheets = PageLayout()
    for line in lines:
        text, size = (line, 11) if isinstance(line, str) else line
        sheets.write(text, size=size, bold=size > 11, centred=len(text) < 120)
        sheets.y -= 8
    sheets.add_heading("1 Introduction")
    sheets.write(make_prose(subject))
    return sheets.to_pdf(**metadata)


def make_newsletter(number, subject):
    masthead = [("Valley Forestry Newsletter", 24), f"Vol. 3, No. {number}", "ISSN 0317-8471", "March 1996"]
    return make_title_page(*masthead, subject=subject, CreationDate="D:20030704")


REPORT = make_title_page(
    "Technical Report No. 12",
    ("Trout in the Northern Valley: Four Summers of Counts", 18),
    "Ada Lovelace and Ludwig van Beethoven",
    "17 May 2004",
    "Published by the Valley Water Board",
    "DOI: 10.1234/trout.12",
    "ISBN 978-0-306-40615-7",
    ("Abstract", 12),
    ABSTRACT,
    Title="Microsoft Word - final2.doc",
    Author="Pat Typist",
    CreationDate="D:20090102",
)
PDFS = {
    "report": REPORT,
    "first issue": make_newsletter(1, "timber"),
    "second issue": make_newsletter(2, "charcoal"),
    "old plan": make_title_page(("Flood Plan for the Lower Town", 20), "June 2019", subject="flooding"),
    "new plan": make_title_page(("Flood Plan for the Lower Town", 20), "June 2020", subject="drainage"),
    "untitled": PageLayout().to_pdf(),
}
HASHES = {name: compute_sha256(data) for name, data in PDFS.items()}


def make_html_response(url, body):
    return make_response(f"<html>{body}</html>".encode(), "Content-Type: text/html", url=url)


def make_crawl():
    def capture(name, path, year=2021):
        return make_response(PDFS[name], url=f"http://valley.test/{path}", WARC_Date=f"{year}-01-01T00:00:00Z")

    return b"".join(
        [
            capture("report", "trout.pdf?copy=[1]%"),
            capture("first issue", "news1.pdf"),
            capture("second issue", "news2.pdf"),
            capture("new plan", "plan.pdf"),
            capture("old plan", "plan.pdf", 2020),
            capture("untitled", "blank%20form.pdf"),
            make_html_response("http://valley.test/", '<a href="news1.pdf">Our first issue</a>'),
        ]
    )


def make_accepted_workspace(directory):
    """Return a workspace whose collection `c` has all of `PDFS`, loaded from a directory named `private`."""
    workspace = create_workspace(directory / "workspace")
    (directory / "private").mkdir()
    (crawl := directory / "private/crawl.warc").write_bytes(make_crawl())
    load_paths(workspace, [crawl], corpus="crawl")
    accept_pdfs(workspace, HASHES.values(), source=str(directory / "private/labels.csv"))
    return workspace


def accept_pdfs(workspace, sha256s, source="review page"):
    decided = {"in_scope": True, "source": source, "decided_at": datetime(2022, 1, 1)}
    record_decisions(workspace, pl.DataFrame([{"sha256": each, **decided} for each in sha256s]), collection="c")


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
