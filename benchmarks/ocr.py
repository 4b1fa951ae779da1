"""What `--ocr` gains on the shared PDFs that have no usable text.

    python -m benchmarks.ocr DATA --workspace build/ocr

Each half of a label set's scans is classified by the default method, trained on the set's other clusters, before and
after OCR. Give it a workspace of its own, since OCR changes the texts.
"""

import os
from datetime import datetime

import polars as pl
from sklearn.metrics import average_precision_score

from archivesift.crawls.load import load_documents
from archivesift.crawls.options import LoadDocumentsOptions
from archivesift.documents.features.examples import read_examples
from archivesift.documents.models.best.classifier import add_kind_columns
from archivesift.store.workspace import Workspace
from benchmarks.classifier_accuracy import run_best
from benchmarks.fit_kinds import MODEL_LABELLED_CORPORA
from benchmarks.label_sets import LabelSet, make_metric, open_label_sets

TIMEOUT_SECONDS = 3600  # So that a busy machine does not change the result.
BEFORE_OCR_SQL = "select min(loaded_at) - interval 1 microsecond from stored.documents where is_ocr"


def classify_scans(workspace: Workspace, data: LabelSet, before_ocr: datetime) -> pl.DataFrame:
    """Return a row for each scan of `data` and each `stage`, with its held-out verdict."""
    with workspace.open_reader(as_of=before_ocr) as earlier, workspace.open_reader() as later:
        stages = {"before": read_examples(earlier, data.name), "after": read_examples(later, data.name)}
    scans, frames = stages["before"].filter(status="no_text").select("sha256"), []
    for stage, examples in stages.items():
        examples = add_kind_columns(examples, data.kinds)
        for half in scans[::2], scans[1::2]:
            test = examples.join(half, on="sha256", how="semi", maintain_order="left")
            train = examples.join(test, on="cluster", how="anti", maintain_order="left")
            frames.append(test.select("in_scope", stage=pl.lit(stage)).with_columns(**run_best(train, test, 0)))
    return pl.concat(frames)


def main() -> None:
    workspace, sets = open_label_sets(__doc__, default_workspace="build/ocr")
    for corpus in MODEL_LABELLED_CORPORA:
        started = os.times()
        options = LoadDocumentsOptions(paths=(), corpus=corpus, ocr=True, retry=True, timeout=TIMEOUT_SECONDS)
        loaded, cpu_seconds = load_documents(workspace, options), sum(os.times()[2:4]) - sum(started[2:4])
        print(f"{corpus}: words in {loaded.ocr_success_count} of {loaded.ocr_attempt_count}, {cpu_seconds:.0f} CPU s")
    before_ocr = workspace.query(BEFORE_OCR_SQL).item()
    verdicts = pl.concat(classify_scans(workspace, data, before_ocr) for data in sets)
    for (stage,), rows in verdicts.group_by("stage", maintain_order=True):
        print(
            f"{stage} OCR ({len(rows)} labels, {rows['in_scope'].sum()} in scope): F1 {make_metric('f1')(rows):.3f}, "
            f"average precision {average_precision_score(rows['in_scope'], rows['probability']):.3f}"
        )


if __name__ == "__main__":
    main()
