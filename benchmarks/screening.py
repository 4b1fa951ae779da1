"""The fraction of a systematic review's abstracts that is read to find 95% of those included, against ASReview.

    python -m benchmarks.screening DIRECTORY

DIRECTORY has one `.csv.gz` per review, with the columns `title`, `abstract` and `included`. Every method starts from
the same two examples, and is retrained whenever the label count has grown by `BATCH_GROWTH`.
"""

import argparse
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from archivesift.crawls.extraction.structure import compute_structural_features
from archivesift.documents.features.numeric_features import TRAITS
from archivesift.documents.labels.journal import Choice, Decision, SelectionReason
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.review.collection.pdf_list import DecisionIndex
from archivesift.review.collection.queue import Order, Queue, Ranking
from archivesift.review.collection.ranker import Ranker
from archivesift.review.collection.ranker_features import BATCH_SIZE, Features

RECALL = 0.95
BATCH_GROWTH = 0.1
FIRST_SEED = 100
"""The ranker's settings, except `NUMERIC_WEIGHT`, were chosen on lower seeds."""
ASREVIEW_C, ASREVIEW_RATIO = 0.11, 9.8

Scorer = Callable[[DecisionIndex], np.ndarray]


def compute_features(texts: pl.Series) -> Features:
    """Return the page's features for one-page documents with `texts` and identical layouts."""
    structures = (compute_structural_features(text, size_bytes=len(text), page_count=1) for text in texts)
    documents = pl.DataFrame(list(structures), infer_schema_length=None)
    layout = {name: 0 for name in TRAITS if name not in documents.columns}
    documents = documents.with_columns(text=texts, status=pl.lit("ok"), **layout).with_row_index("sha256")
    return Features.from_documents(documents.iter_slices(BATCH_SIZE), documents["sha256"])


def make_ranker_scorer(features: Features, seed: int) -> Scorer:
    ranker = Ranker(features, np.zeros_like(features.rows), seed=seed)
    return lambda decisions: ranker.predict_scores(ranker.fit(decisions), len(features.rows))


def make_asreview_scorer(texts: pl.Series) -> Scorer:
    """ASReview 3's defaults: tf-idf of 1-2-grams, and a linear SVM with the positives weighted past balance."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.95).fit_transform(texts)

    def compute_scores(decisions: DecisionIndex) -> np.ndarray:
        is_in = decisions.is_in[decisions.is_labelled]
        weights = np.where(is_in, ASREVIEW_RATIO * (~is_in).sum() / is_in.sum(), 1)
        model = LinearSVC(C=ASREVIEW_C, random_state=0)
        model.fit(words[decisions.is_labelled], is_in, sample_weight=weights / weights.mean())
        return model.decision_function(words)

    return compute_scores


def simulate_screening(truth: np.ndarray, scorer: Scorer, seed: int, *, has_random_draws: bool = False) -> float:
    """Return the fraction read. With `has_random_draws`, the page's queue selects the rows."""
    rows, random = np.arange(len(truth)), np.random.default_rng(seed)
    decisions = DecisionIndex(list(map(str, rows)), np.ones(len(rows), bool))

    def decide(row: int) -> None:
        verdict, now = Choice.IN if truth[row] else Choice.OUT, datetime.min + timedelta(decisions.decision_count)
        decisions.add_decisions([Decision(str(row), verdict, "simulated", now, "", route=SelectionReason.CHOSEN)])

    for side in truth, ~truth:
        decide(random.choice(np.flatnonzero(side)))
    queue, trained_count = Queue(decisions, rows, np.zeros_like(rows), seed=seed), 0
    while decisions.is_in.sum() < RECALL * truth.sum():
        if decisions.decision_count >= (1 + BATCH_GROWTH) * trained_count:
            scores, trained_count = scorer(decisions), decisions.decision_count
        if has_random_draws:
            decide(queue.reserve_items("simulated", Order.LIKELIEST, Ranking(scores), now=0)[0].row)
        else:
            decide(np.where(decisions.is_pending, scores, -np.inf).argmax())
    return decisions.decision_count / len(truth)


def evaluate_review(path: Path, run_count: int) -> dict[str, object]:
    records = pl.read_csv(path)
    texts = records["title"].fill_null("") + "\n" + records["abstract"].fill_null("")
    truth, features, asreview = (
        records["included"].to_numpy() == 1,
        compute_features(texts),
        make_asreview_scorer(texts),
    )
    runs = []
    with track_progress(path.name, total=run_count) as task:
        for seed in range(FIRST_SEED, FIRST_SEED + run_count):
            ranker = make_ranker_scorer(features, seed)
            runs.append(
                {
                    "ASReview": simulate_screening(truth, asreview, seed),
                    "ranker": simulate_screening(truth, ranker, seed),
                    "queue": simulate_screening(truth, ranker, seed, has_random_draws=True),
                }
            )
            task.advance()
    summary = {run.name: f"{run.mean():.3f} (sd {run.std(ddof=0):.3f})" for run in pl.DataFrame(runs)}
    return {"review": path.name.partition(".")[0], "records": len(truth), "included": int(truth.sum()), **summary}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with threadpool_limits(1):
        rows = [evaluate_review(path, options.runs) for path in sorted(options.directory.glob("*.csv.gz"))]
    print(Report("Share read to find 95%").add_table(pl.DataFrame(rows)).to_markdown())


if __name__ == "__main__":
    main()
