"""Synthetic documents for the classifiers' tests, written directly into the tables: no PDF is parsed."""

import hashlib
import random
from dataclasses import asdict, fields
from datetime import UTC, datetime

import polars as pl
import pytest

from archivesift.crawls.extraction.result import Layout, Metadata
from archivesift.crawls.extraction.structure import FEATURE_NAMES, compute_structural_features
from archivesift.documents.models.best import stacking

FILLER = "the of and to in for with city county water road school public year new local plan area".split()  # noqa: SIM905
CLASS_WORDS = {
    True: ["survey", "findings", "methodology", "analysis", "appendix", "sampling"],
    False: ["agenda", "minutes", "motion", "adjourned", "applicant", "signature"],
}
LAYOUT = Layout(612, 792, 1, 0.7, 0.1, 2, "Times", 11, 14, None, 0.1, 0, 0, 0, 0, False, False, False, 1.4)
LAYOUT_COLUMNS = [field.name for field in fields(Layout)]
DOCUMENT_COLUMNS = [
    "sha256",
    "status",
    "size_bytes",
    "page_count",
    "is_garbled",
    "is_ocr",
    "ocr_page_count",
    *asdict(Metadata()),
]
_NULLABLE_COLUMNS = dict.fromkeys(["url", "link_text", "language", "site", "heading", *asdict(Metadata())], pl.String)


def make_document(name, in_scope, *, signal=0.2, **overrides):
    """Return one row. A fraction `signal` of its words depend on `in_scope`, and no other feature does."""
    rng, sha256 = random.Random(name), hashlib.sha256(name.encode()).hexdigest()
    words = [
        rng.choice(CLASS_WORDS[in_scope] if rng.random() < signal else FILLER) for _ in range(rng.randint(60, 120))
    ]
    row = {
        "sha256": sha256,
        "cluster": sha256,
        "name": name,
        "status": "ok",
        "url": None,
        "link_text": None,
        "language": None,
        "text": "\n".join(" ".join(words[offset : offset + 10]) for offset in range(0, len(words), 10)),
        "size_bytes": 9000,
        "page_count": rng.randint(1, 4),
        "is_garbled": False,
        "is_ocr": False,
        "ocr_page_count": None,
        "in_scope": in_scope,
        "site": None,
        "is_random": False,
        **asdict(Metadata()),
        **asdict(LAYOUT),
        **overrides,
    }
    return row | compute_structural_features(row["text"], size_bytes=row["size_bytes"], page_count=row["page_count"])


def make_frame(rows):
    return pl.DataFrame(
        list(rows), schema_overrides=_NULLABLE_COLUMNS | {"ocr_page_count": pl.Int32}, infer_schema_length=None
    )


def make_documents(count, *, prefix="doc", **overrides):
    """Return a frame in which every third document is in scope."""
    return make_frame(make_document(f"{prefix}{number}", number % 3 == 0, **overrides) for number in range(count))


def load(workspace, rows, corpus="crawl"):
    rows = rows.with_columns(corpus=pl.lit(corpus), source_id="sha256", source=pl.format("/pdfs/{}.pdf", "name"))
    readable = rows.filter(pl.col("status").is_in(["ok", "no_text"]))
    with workspace.open_batch({"corpus": corpus}) as batch:
        batch.write("documents", rows.select("corpus", *DOCUMENT_COLUMNS))
        batch.write("sources", rows.select("corpus", "source_id", "source"))
        batch.write("captures", rows.select("corpus", "source_id", "sha256", "url"))
        batch.write("languages", readable.select("corpus", "sha256", "language"))
        batch.write("clusters", rows.select("sha256", "cluster"))
        batch.write("texts", readable.select("corpus", "sha256", "text"))
        batch.write("layouts", readable.select("sha256", *LAYOUT_COLUMNS))
        batch.write("structural_features", readable.select("sha256", *FEATURE_NAMES))


def write_labels(workspace, rows, collection="reports", source="labels.csv"):
    now = datetime.now(UTC).replace(tzinfo=None)
    columns = rows.select("sha256", "in_scope", "site", "is_random", collection=pl.lit(collection), decided_at=now)
    with workspace.open_batch({"collection": collection}) as batch:
        batch.write("labels", columns.with_columns(source=pl.lit(source), sheet_key=pl.lit(str(now))))


def load_labelled(workspace, rows, corpus="crawl", collection="reports"):
    load(workspace, rows, corpus)
    write_labels(workspace, rows, collection)
    return rows


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    """Reduce the boosting rounds, to speed up the tests that import this fixture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stacking, "ROUNDS", 5)
        yield
