"""An HTTP client for the review page, and a parser of its forms."""

import html
import re
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import lru_cache

import httpx
from fastapi.testclient import TestClient

from archivesift.review.access import AccessPolicy
from archivesift.review.serve import create_app

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
REPORTS = "/collections/reports"
COMMAND = re.compile(r"archivesift (documents|sql|models|check)|\s--[a-z]|`|\bviews?\b|no_text|timed_out")
"""Matches command-line and SQL terms, which no page may display."""


@lru_cache(2)
def _get_app(service):
    return create_app(service, AccessPolicy())


class ParsedPage:
    """A snapshot of one response. Its forms submit the values that they had then."""

    def __init__(self, client, response):
        self.client, self.status, self.html = client, response.status_code, response.text
        self.text = extract_text(response.text)

    @property
    def error(self):
        return extract_error(self.html)

    def parse_form(self, action):
        """Return the URL, hidden fields and note of the form whose URL ends with `action`."""
        form = re.search(rf'action="([^"]*{action})"(.*?)</form>', self.html, re.DOTALL)
        fields = defaultdict(list)
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form[2]):
            fields[name].append(html.unescape(value))
        fields["note"] = [html.unescape(note) for note in re.findall(r'<textarea name="note".*?>([^<]*)', form[2])]
        return html.unescape(form[1]), fields

    @property
    def sha256(self):
        return self.parse_form("/decisions")[1]["sha256"][0]

    @property
    def note(self):
        return self.parse_form("/decisions")[1]["note"][0]

    @property
    def cards(self):
        return re.findall(r'type="checkbox" name="sha256" value="(\w+)"', self.html)

    def submit_form(self, action, *, to=None, **values):
        url, fields = self.parse_form(action)
        return ParsedPage(self.client, self.client.post(to or url, data=fields | values))

    def decide(self, verdict=None, **values):
        return self.submit_form("/decisions", **({"verdict": verdict} if verdict else {}), **values)

    def hold(self, is_held=True, **values):
        return self.submit_form("/decisions", to=f"{REPORTS}/hold", hold=is_held, **values)

    def undo(self):
        return self.submit_form("/undo")

    def follow_link(self, link_text):
        """Open the link whose text starts with `link_text`."""
        url = re.search(rf'href="([^"]+)"[^>]*>{re.escape(link_text)}', self.html)[1]
        return self.client.get_page(html.unescape(url))


def extract_error(page):
    """Return the text of the error message in the HTML `page`, or "" if it has none."""
    return extract_text("".join(re.findall(r'class="notice error" role="alert">(.*?)</p>', page, re.DOTALL)))


def extract_text(page):
    """Return the HTML `page` without tags, with whitespace collapsed."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


class ReviewClient:
    def __init__(self, client, name):
        self.client, self.get, self.post = client, client.get, client.post
        self.post("/name", data={"name": name}, follow_redirects=False)

    @classmethod
    def from_service(cls, service, name):
        return cls(TestClient(_get_app(service), base_url="http://127.0.0.1"), name)

    def get_next_item(self, order="likeliest"):
        """Return the hidden fields of the queue's decision form, or None at the end of the queue."""
        page = self.get(f"{REPORTS}/review", params={"order": order}).raise_for_status().text
        fields = dict(re.findall(r'type="hidden" name="(sha256|route)" value="(\w+)"', page))
        return fields or None

    def decide(self, sha256, verdict=None, **fields):
        form = {"sha256": sha256, **({"verdict": verdict} if verdict else {}), **fields}
        assert self.post(f"{REPORTS}/decisions", data=form, follow_redirects=False).status_code == 303

    def undo(self):
        assert self.post(f"{REPORTS}/undo", follow_redirects=False).status_code == 303

    def get_page(self, path=f"{REPORTS}/review", **parameters):
        return ParsedPage(self, self.get(path, params=parameters or None).raise_for_status())

    def get_document(self, sha256):
        return self.get_page(f"{REPORTS}/documents/{sha256}")

    def upload(self, name, content):
        return self.finish_job(f"{REPORTS}/labels", files={"file": (name, content)})

    def browse(self, collection=REPORTS, **filters):
        """Return the hashes in the grid, over all its pages."""
        page = self.get(f"{collection}/browse", params=filters).raise_for_status().text
        sha256s = re.findall(r'name="sha256" value="(\w+)"', page)
        next_filters = {**filters, "page": filters.get("page", 1) + 1}
        return sha256s + self.browse(collection, **next_filters) if 'rel="next"' in page else sha256s

    @property
    def last_job(self):
        return next(iter(self.client.app.state.service.jobs.recent.values()))

    def finish_job(self, path, **request):
        """Start a job, and return the text of its page once it has ended."""
        page = self.post(path, **request)
        while "data-waiting" in page.text:
            time.sleep(0.1)
            page = self.get(page.url)
        return html.unescape(page.text)


@contextmanager
def run_server(workspace, *options, page=None):
    """Yield the process of `archivesift review`, and its URL. The browser `page` opens the printed link first."""
    command = [sys.executable, "-m", "archivesift_flows", "review", "--port", "0", *options]
    with subprocess.Popen([*command, "--workspace", workspace.root], stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().split()[-1]
            if page:
                page.goto(link)
            yield process, link.partition("/sign-in")[0]
        finally:
            process.kill()


def connect_client(workspace, url):
    """Return an HTTP client of the page at `url` that sends the generated token of `workspace`."""
    token = (workspace.cache / "review-token").read_text().strip()
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120)


def get_current_decision(service, sha256):
    """Return the current verdict, reviewer and note of `sha256` in `reports`, or None."""
    decision = service.open_collection("reports").decisions.get_current(sha256)
    return decision and (decision.verdict, decision.decided_by, decision.note)


def wait_for_training(service, collection="reports"):
    while service.open_collection(collection).trainer.is_training:
        time.sleep(0.02)
