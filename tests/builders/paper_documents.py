"""Small synthetic documents and word vectors, for the papers' classifiers."""

import numpy as np
import polars as pl

from archivesift.crawls.extraction.structure import compute_structural_features
from archivesift.documents.models.papers.bag_of_words import BagOfWords
from archivesift.documents.models.papers.cnn import Cnn
from archivesift.documents.models.papers.structural import Structural

SCIENCE = ["theorem", "experiment", "hypothesis", "measurement", "proof", "dataset"]
BUSINESS = ["agenda", "invoice", "lunch", "parking", "treasurer", "motion"]
COMMON = ["river", "window", "garden", "monday", "yellow", "bridge", "letter", "stone"]


def make_row(name, text, *, pages=1, **columns):
    features = compute_structural_features(text, size_bytes=1000 * pages, page_count=pages)
    return {"sha256": name, "cluster": name, "site": None, "text": text, **features, **columns}


def make_frame(texts, pages=None):
    pages = pages or [1] * len(texts)
    return pl.DataFrame([make_row(text or "scan", text, pages=n) for text, n in zip(texts, pages, strict=True)])


def make_labelled_frame(count=80, *, seed=0):
    """Return documents of which a quarter are in scope: those about science, which are also longer."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        in_scope = index % 4 == 0
        words = [*rng.choice(SCIENCE if in_scope else BUSINESS, 10), *rng.choice(COMMON, 20)]
        text = " ".join(rng.permutation(words)) + ("\nReferences [1] [2]" if in_scope else "")
        pages = int(rng.integers(1, 5)) + 5 * in_scope
        rows.append(make_row(f"{seed}-{index:03}", text, pages=pages, in_scope=in_scope, site=f"s{index // 7}"))
    frame = pl.DataFrame(rows)
    return frame, frame["in_scope"].to_numpy()


def write_vectors(path, words=(*SCIENCE, *BUSINESS, *COMMON)):
    table = np.random.default_rng(0).normal(size=(len(words), 8))
    lines = [f"{word} {' '.join(map(str, row))}" for word, row in zip(words, table, strict=True)]
    path.write_text("\n".join([f"{len(words)} 8", *lines]) + "\n")
    return str(path)


def make_fixed_members(vectors):
    """Return base classifiers whose settings are fixed, so that they run no search."""
    return {
        "bow": BagOfWords(portion="ends-100", weighting="tf-idf", learner="forest:5"),
        "structure": Structural(top=10, learner="forest:5"),
        "cnn": Cnn(portion="first-100", regions=[1, 3], filters=16, vectors=vectors),
    }
