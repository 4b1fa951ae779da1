"""A collection to export, whose PDFs are rows of text. A fake model accepts those that contain "survey"."""

import csv
import hashlib
import io
import random
from dataclasses import dataclass, field

import polars as pl

from archivesift.clock import utc_now
from archivesift.deposit.export import text_checks
from archivesift.deposit.export.export import export_collection
from archivesift.deposit.export.options import ExportOptions, PlanOptions
from archivesift.deposit.export.plan import plan_export
from archivesift.deposit.records import extract_metadata
from archivesift.documents.labels.collections import select_corpora
from archivesift.documents.labels.journal import Choice, Decision, Journal
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.reports.report import Report
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from tests.builders import pdf_rows

_WORDS = [start + end for start in ("ba", "do", "fi", "gu", "ke", "lo", "mu") for end in "dlmnprstvz"]


def make_prose(seed, word_count=240):
    """Return lines of random words. Texts with different values of `seed` rarely share a trigram."""
    rng = random.Random(seed)
    return "\n".join(" ".join(rng.choices(_WORDS, k=12)) + "." for _ in range(word_count // 12))


def make_survey(seed):
    return f"A survey\n{make_prose(seed)}"


def revise_text(text):
    lines = text.splitlines()
    return "\n".join([*lines[:-2], make_prose(text, 24)])


def hash_name(name):
    return hashlib.sha256(name.encode()).hexdigest()


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def run_export(workspace, *, expected_fingerprint=None, **options):
    return export_collection(workspace, ExportOptions(**options), expected_fingerprint=expected_fingerprint)


@dataclass
class FakeModel:
    collection: str
    version: int

    def classify(self, documents, **_):
        is_survey = pl.col("text").str.contains("survey")
        scores = {"in_scope": is_survey, "probability": 0.1 + 0.8 * is_survey}
        return documents.select("sha256", collection=pl.lit(self.collection), version=self.version, **scores)

    def prepare_features(self, documents, **_):
        return documents

    def flag_out_of_distribution(self, documents):
        flags = {"collection": pl.lit(self.collection), "version": self.version, "unfamiliar": pl.lit("site")}
        return documents.filter(pl.col("text").str.contains("unfamiliar")).select("sha256", **flags)


@dataclass
class Library:
    """The collection `reports`. Its PDFs are known by name."""

    workspace: Workspace
    names: dict = field(default_factory=dict)
    export_count: int = 0

    def load(self, corpus="crawl", /, **texts):
        """A PDF is given as its text, or as a dictionary of its columns."""
        self.names |= {hash_name(name): name for name in texts}
        columns_by_name = {name: text if isinstance(text, dict) else {"text": text} for name, text in texts.items()}
        rows = (
            pdf_rows.make_document(
                name, True, **{"url": f"http://a.test/{name}.pdf", "page_count": row["text"].count("\f") + 1} | row
            )
            for name, row in columns_by_name.items()
        )
        pdf_rows.load(self.workspace, pdf_rows.make_frame(rows), corpus)

    def store_titles(self, confidence=0.9, /, **titles):
        """Store `titles` as if they had been read with `confidence`. Use it after `skip_record_reading`."""
        reading = {"field": "title", "value": None, "origin": "page 1", "confidence": confidence, "is_sure": True}
        rows = [{"sha256": hash_name(name), "readings": [reading | {"value": title}]} for name, title in titles.items()]
        self.workspace.append_rows(extract_metadata.SCOPE, "record_readings", pl.DataFrame(rows))

    def select_corpora(self, *corpora):
        select_corpora(self.workspace, "reports", corpora)

    def publish(self):
        empty = {"files": {}, "data": {}, "settings": {}, "scores": pl.DataFrame(), "card": Report("Card")}
        Registry(self.workspace).publish("reports", kind="classifier", method="bow", seed=0, **empty)

    def decide(self, note="", **verdicts):
        choices = {hash_name(name): Choice.IN if is_in else Choice.OUT for name, is_in in verdicts.items()}
        decisions = [
            Decision(sha256, choice, "Ann", utc_now(), "review page", note) for sha256, choice in choices.items()
        ]
        Journal(self.workspace).record_action("reports", "Ann", decisions)

    def write_sheet(self, text, name="sheet.csv"):
        (path := self.workspace.root.parent / name).write_text(text)
        return path

    def plan(self, *, include_unchecked=True, **options):
        """Unlike a user's, this plan ignores the records by default, since most texts here have no title."""
        return plan_export(self.workspace, "reports", PlanOptions(include_unchecked=include_unchecked, **options))

    def get_reasons(self, **options):
        return {self.names[sha256]: reason for sha256, reason in self.plan(**options).rows["sha256", "reason"].rows()}

    def get_included(self, **options):
        return self.get_names(self.plan(**options).included["sha256"])

    def get_names(self, sha256s):
        return {self.names[sha256] for sha256 in sha256s}

    def export(self, **options):
        self.export_count += 1
        output = self.workspace.root.parent / f"export-{self.export_count}"
        return run_export(self.workspace, collection="reports", output=output, **{"include_unchecked": True} | options)


def skip_page_checks(monkeypatch):
    """Treat the stored text as complete, since PDFs that are only rows have no file to inspect."""
    monkeypatch.setattr(text_checks, "_check_pdf", lambda *_: text_checks.TextCheck())


def skip_record_reading(monkeypatch):
    """Treat every record as up to date, so that only `Library.store_titles` writes readings."""
    monkeypatch.setattr(extract_metadata, "find_stale_pdfs", lambda *_: (pl.DataFrame(), None))


def make_library(workspace, monkeypatch):
    skip_page_checks(monkeypatch)
    monkeypatch.setattr(PublishedClassifier, "from_model", lambda model: FakeModel(model.name, model.version))
    return Library(workspace)
