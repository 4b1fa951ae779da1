"""The examples on which records are scored, and the fitting of the three models, for `benchmarks.records`.

The models learn from the records in `data/catalogued` and `data/grey`, and from `records_labels.csv`, which numbers
the lines of the title and authors of other PDFs. Those are model-labelled, and a ? means unknown.
"""

import csv
import gzip
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

import lightgbm
import numpy as np

from archivesift.crawls.load import load_documents
from archivesift.crawls.options import LoadDocumentsOptions
from archivesift.crawls.workers import start_local_workers
from archivesift.deposit.records.extract_metadata import iter_extraction_inputs, read_pdf_inputs
from archivesift.deposit.records.extraction_input import ExtractionInput, join_lines
from archivesift.deposit.records.letters import SUBJECT_LABEL, TITLE_LABEL, find_subject, find_title_field
from archivesift.deposit.records.line_features import LineFeatures
from archivesift.deposit.records.line_model import MODEL_PATHS, LineModel
from archivesift.deposit.records.lines import PrintedLine
from archivesift.deposit.records.numbering import split_numbering
from archivesift.deposit.records.title_selection import (
    MONOTONE_CONSTRAINTS,
    build_selection_rows,
    find_title_candidates,
)
from archivesift.deposit.records.titles import MAX_TITLE_LINES
from archivesift.deposit.records.word_lists import normalize_text, tokenize_text
from archivesift.files.atomic_io import hash_file
from archivesift.store.reader import build_hash_frame
from archivesift.store.workspace import Workspace

LABELS = Path(__file__).with_name("records_labels.csv")
RESERVED_SOURCES = ("CalConnect/calconnect.org", "gsa-oes/office-of-evaluation-sciences")
"""No model is fitted on these issuers of `grey`, so they test the models that ship."""
TREES = 150
BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.08,
    "num_leaves": 15,
    "min_data_in_leaf": 15,
    "lambda_l2": 3,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "seed": 0,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
SELECTION_BOOSTING = BOOSTING | {"num_leaves": 6, "learning_rate": 0.05, "min_data_in_leaf": 25, "lambda_l2": 5}
WEIGHT_WITHOUT_LAYOUT = 0.3
"""Each PDF is also learned from as bare text, which is all that a scan's OCR gives."""

Rows = list[tuple[list[float], bool, float]]
"""Features, a label and a weight."""


@dataclass
class Example:
    sha256: str
    dataset: str
    source: str
    document: ExtractionInput
    title: str
    """The right title, which is empty if the PDF has none."""
    title_lines: set[int]
    """Indices into `document.lines`."""
    surnames: set[str] | None
    """None if the authors are unknown."""
    record: dict[str, str] | None = None
    """Its row of `records.csv`."""


def read_examples(data: Path, workspace: Workspace, directory: Path) -> list[Example]:
    """Load the PDFs into `workspace`, from a subdirectory of `directory` for each source, which is then their site."""
    records = [(name, row) for name in ("catalogued", "grey") for row in read_csv(data / name / "records.csv")]
    labels = {hash_file(data / row["file"]): row for row in read_csv(LABELS)}
    paths = {hash_file(path): path for name in ("catalogued", "grey") for path in (data / name).glob("pdfs/*.pdf")}
    paths |= {digest: data / row["file"] for digest, row in labels.items()}
    rows = [*read_csv(data / "grey/labels.csv"), *(row for _, row in records)]
    sources = {digest: row["source"] for digest, row in labels.items()} | {
        row["sha256"]: row["repository"] for row in rows
    }
    for digest, source in sources.items():
        (source_directory := directory / source.replace("/", "_")).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(paths[digest], source_directory / f"{digest[:16]}.pdf")
    load_documents(workspace, LoadDocumentsOptions(paths=(str(directory),), corpus="all"))
    with workspace.open_reader() as reader, start_local_workers() as workers:
        inputs = iter_extraction_inputs(workspace, *read_pdf_inputs(reader, build_hash_frame(set(sources))), workers)
        documents = {pdf["sha256"]: document for pdf, document in inputs}
    return [
        *(build_catalogued_example(name, row, documents[row["sha256"]]) for name, row in records),
        *(
            build_labelled_example(row, digest, documents[digest])
            for digest, row in labels.items()
            if documents[digest].lines
        ),
    ]


def read_csv(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines(keepends=True)))


def build_catalogued_example(dataset: str, record: dict[str, str], document: ExtractionInput) -> Example:
    names = (tokenize_text(name.partition(",")[0]) for name in record["authors"].split("|"))
    surnames = {parts[-1] for parts in names if parts} or None
    title_lines = _find_title_lines(record["title"], document.lines)
    return Example(
        record["sha256"], dataset, record["repository"], document, record["title"], title_lines, surnames, record
    )


def _find_title_lines(title: str, lines: list[PrintedLine]) -> set[int]:
    """Return the run of lines that is most like the title: the earliest page's, and there the largest."""
    matcher, words = SequenceMatcher(None, b=normalize_text(title), autojunk=False), set(tokenize_text(title))
    best: tuple[tuple[float, ...], range] = ((0.0,), range(0))
    for start, first in enumerate(lines):
        if words.isdisjoint(tokenize_text(first.text)):
            continue
        for stop in range(start + 1, min(start + MAX_TITLE_LINES, len(lines)) + 1):
            matcher.set_seq1(normalize_text(join_lines(lines[start:stop])))
            if lines[stop - 1].page == first.page and matcher.quick_ratio() > 0.8 and matcher.ratio() > 0.8:
                rank = (-first.page, round(np.nan_to_num(first.size) / 2), matcher.ratio())
                best = max(best, (rank, range(start, stop)), key=lambda pair: (bool(pair[1]), pair[0]))
    return set(best[1])


def build_labelled_example(label: dict[str, str], digest: str, document: ExtractionInput) -> Example:
    title, authors = (
        {int(number) - 1 for number in re.findall(r"\d+", label[name])} for name in ("title_lines", "author_lines")
    )
    bylines = (re.sub(r"[\d´¨ˇ]", "", document.lines[index].text) for index in authors)
    surnames = {word for text in bylines for word in tokenize_text(text)}
    printed = TITLE_LABEL.sub("", SUBJECT_LABEL.sub("", join_lines([document.lines[index] for index in sorted(title)])))
    known_surnames = None if label["author_lines"] == "?" else surnames
    return Example(
        digest, "model-labelled", label["source"], document, split_numbering(printed)[0], title, known_surnames
    )


def build_training_rows(example: Example) -> tuple[Rows, Rows]:
    """Return the rows of the title's model and of the authors'."""
    titles: Rows = []
    authors: Rows = []
    if example.record and not example.title_lines:
        return titles, authors  # The record's title is not printed, so no line is known to be no title.
    span = range(min(example.title_lines, default=0), max(example.title_lines, default=-1) + 1)
    title = normalize_text(join_lines([example.document.lines[index] for index in span]))
    for document, weight in ((example.document, 1.0), (strip_layout(example.document), WEIGHT_WITHOUT_LAYOUT)):
        features = LineFeatures(document.lines, document)
        for index, row in zip(features.candidates, features.rows, strict=True):
            text = normalize_text(document.lines[index].text)
            if index in span or not (len(text) > 12 and text in title):  # A repeat of the title teaches nothing.
                titles.append((row, index in example.title_lines, weight))
        if example.surnames is not None:
            name_rows = [(document.lines[index].page, name, row) for index, name, row in features.build_name_rows(span)]
            byline = min((page for page, name, _ in name_rows if name.parts[-1] in example.surnames), default=0)
            for page, name, row in name_rows:
                is_author = name.parts[-1] in example.surnames
                if page == byline or not is_author:  # Nor does a running head with an author's name.
                    authors.append((row, is_author, weight))
    return titles, authors


def strip_layout(document: ExtractionInput) -> ExtractionInput:
    lines = [PrintedLine(line.page, line.number, line.text.replace("\t", " ")) for line in document.lines]
    return replace(document, lines=lines)


def build_selection_training_rows(example: Example, model: LineModel, is_title: Callable[[str, str], bool]) -> Rows:
    """Return the rows of the selection model, from a line `model` that was not fitted on the source of `example`."""
    rows: Rows = []
    for document, weight in ((example.document, 1.0), (strip_layout(example.document), WEIGHT_WITHOUT_LAYOUT)):
        if not (find_subject(document.lines) or find_title_field(document.lines)):
            candidates = find_title_candidates(LineFeatures(document.lines, document), document, model)
            for candidate, row in zip(candidates, build_selection_rows(candidates, document), strict=True):
                rows.append((row, is_title(candidate.title.value, example.title), weight))
    return rows


def fit_booster(row_lists: Iterable[Rows], *, is_selection: bool = False) -> lightgbm.Booster:
    features, labels, weights = zip(*(row for rows in row_lists for row in rows), strict=True)
    dataset = lightgbm.Dataset(np.array(features, float), np.array(labels, float), weight=np.array(weights))
    if not is_selection:
        return lightgbm.train(BOOSTING, dataset, TREES)
    constraints = [*MONOTONE_CONSTRAINTS, *[0] * (len(features[0]) - len(MONOTONE_CONSTRAINTS))]
    return lightgbm.train(SELECTION_BOOSTING | {"monotone_constraints": constraints}, dataset, TREES)


def fit_models(
    examples: Sequence[Example], fold_count: int, is_title: Callable[[str, str], bool]
) -> tuple[dict[str, LineModel], LineModel]:
    """Return for each source a model that was fitted without it, and the model to ship."""
    examples = [example for example in examples if example.source not in RESERVED_SOURCES]
    sizes = Counter(example.source for example in examples)
    folds = {
        source: rank % fold_count for rank, source in enumerate(sorted(sizes, key=lambda name: (-sizes[name], name)))
    }
    example_folds = [folds[example.source] for example in examples]
    title_rows, author_rows = zip(*map(build_training_rows, examples), strict=True)

    def fit_without(fold: int, row_lists: Sequence[Rows], *, is_selection: bool = False) -> lightgbm.Booster:
        kept = (rows for rows, own_fold in zip(row_lists, example_folds, strict=True) if own_fold != fold)
        return fit_booster(kept, is_selection=is_selection)

    # No example is in the last fold, so its model is fitted on all. The selection models are filled in below.
    pairs = [(fit_without(fold, title_rows), fit_without(fold, author_rows)) for fold in range(fold_count + 1)]
    line_models = [LineModel(title, author, selection=title) for title, author in pairs]
    selection_rows = [
        build_selection_training_rows(example, line_models[folds[example.source]], is_title) for example in examples
    ]
    models = [
        replace(model, selection=fit_without(fold, selection_rows, is_selection=True))
        for fold, model in enumerate(line_models)
    ]
    by_source = {source: models[fold] for source, fold in folds.items()}
    return by_source | dict.fromkeys(RESERVED_SOURCES, models[-1]), models[-1]


def save_model(model: LineModel) -> None:
    for path, booster in zip(MODEL_PATHS, (model.title, model.author, model.selection), strict=True):
        path.write_bytes(gzip.compress(booster.model_to_string().encode(), mtime=0))
