"""Classifying one PDF from Python, with a published model.

```python
classifier = load_classifier("workspace", "reports")
verdict = classifier.classify("annual-report.pdf")
```
"""

import os
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from archivesift.crawls.extraction.pdf import extract_row
from archivesift.crawls.extraction.result import DEFAULT_LIMITS, READABLE_STATUSES
from archivesift.crawls.subprocess_worker import CrashError, SubprocessWorker
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace

__all__ = ["Classifier", "Reason", "Similar", "Verdict", "load_classifier"]


class Reason(NamedTuple):
    kind: str
    reason: str
    weight: float


class Similar(NamedTuple):
    sha256: str
    in_scope: bool
    similarity: float


@dataclass(frozen=True)
class Verdict:
    """The fields match the columns of the views. If the PDF could not be opened, only `status` is set."""

    status: str
    probability: float | None = None
    in_scope: bool | None = None
    text_problem: str | None = None
    reasons: tuple[Reason, ...] = ()
    similar: tuple[Similar, ...] = ()


class Classifier:
    """A thread-safe classifier, returned by `load_classifier`. It writes nothing to the workspace."""

    def __init__(self, published: PublishedClassifier) -> None:
        self.version = published.version
        self.cutoff = published.model.rule.cutoff
        self._published, self._worker, self._lock = published, SubprocessWorker(), threading.Lock()
        weakref.finalize(self, self._worker.close)

    def classify(
        self, pdf: bytes | str | os.PathLike[str], *, url: str | None = None, link_text: str | None = None
    ) -> Verdict:
        """Score `pdf`, which is bytes or a path. It is parsed in a subprocess, with a timeout.

        `link_text` is the text of a link to the PDF, followed by the linking page's title.
        """
        row = self._extract_row(pdf if isinstance(pdf, bytes) else _read_file(Path(pdf)))
        if row["status"] not in READABLE_STATUSES:
            return Verdict(row["status"])
        row.pop("signature")
        document = pl.DataFrame([row | {"url": url, "link_text": link_text, "cluster": row["sha256"]}])
        verdict = self._published.classify(document).row(0, named=True)
        return Verdict(
            row["status"],
            verdict["probability"],
            verdict["in_scope"],
            verdict["text_problem"],
            tuple(Reason(**entry) for entry in verdict["reason_list"]),
            tuple(Similar(**entry) for entry in verdict["similar_list"]),
        )

    def _extract_row(self, data: bytes) -> dict[str, Any]:
        timeout_seconds, memory_bytes = DEFAULT_LIMITS.timeout_seconds, DEFAULT_LIMITS.max_memory_bytes
        try:
            with self._lock:
                return self._worker.call(
                    extract_row, data, timeout_seconds=timeout_seconds, max_memory_bytes=memory_bytes
                )
        except TimeoutError:
            return {"status": "timed_out"}
        except MemoryError:
            return {"status": "too_large"}
        except CrashError:
            return {"status": "damaged"}


def load_classifier(workspace: str | os.PathLike[str], collection: str, *, version: int | None = None) -> Classifier:
    """Load `version` of the classifier of `collection`, by default the current version."""
    registry = Registry(Workspace.open(workspace, create=False))
    return Classifier(PublishedClassifier.from_model(registry.get(collection, version, kind="classifier")))


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, DEFAULT_LIMITS.max_bytes + 1))
