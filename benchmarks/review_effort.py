"""How much a simulated reviewer reads to find 95% of a collection, and whether the page's estimate holds.

    python -m benchmarks.review_effort DATA --workspace build/classifiers

The reviewer answers the page's own queue from the label file. The start is one PDF in scope and one out, or a
policy, or nothing. Each PDF's site comes from the label file, except in the scenario that has one site.
A policy ranks with a model of kinds that was fitted without the corpus.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.stats import binomtest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from archivesift.documents.labels.journal import Choice, Decision, SelectionReason
from archivesift.documents.labels.sites import rank_sites
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from archivesift.review.collection.estimate import estimate_remainder
from archivesift.review.collection.pdf_list import DecisionIndex, PdfList
from archivesift.review.collection.queue import Order, Queue, Ranking
from archivesift.review.collection.ranker import Ranker
from archivesift.review.collection.ranker_features import Features
from archivesift.review.collection.strata import Pool, stratify
from archivesift.store.workspace import Workspace
from benchmarks.cold_start import rank_examples
from benchmarks.label_sets import GREY, POLICIES, LabelSet, open_label_sets

RUNS = 10
STARTS = ("two examples", "two examples, one site", "a policy", "nothing")
BATCH_GROWTH = 0.05
"""The model is retrained whenever the label count has grown by this fraction."""
EARLY_READ_COUNT = 20
GROWTH_END_FRACTION = 0.25
"""The fraction of the crawl that has been read when its last addition arrives."""
RECALL = 0.95
CHECKPOINTS = (0.1, 0.2, 0.3, 0.4)
"""The fractions of the corpus read at which the estimate is also checked."""
BASELINE_RUNS = 3


class ReviewedSet:
    """A label set with the ranker's features, sorted by hash."""

    def __init__(self, workspace: Workspace, data: LabelSet) -> None:
        examples = data.examples.sort("sha256")
        pdfs = PdfList.read(workspace, [data.corpus]).pdfs
        self.name, self.pdfs = (data.name, examples.select("sha256", "site").join(pdfs, on="sha256").sort("sha256"))
        self.truth = examples["in_scope"].to_numpy()
        self.target_count = RECALL * self.truth.sum()
        features = Features.read(workspace, self.pdfs["sha256"])
        self.features = replace(features, words=reduce_dimensions(features.words))
        self.texts = examples["text"].str.replace_all(r"\d", "0").str.head(40_000)
        self.policy_scores = rank_examples(workspace, data, POLICIES[data.name]).sort("sha256")["score"].to_numpy()

    def shuffle_by_site(self, seed: int) -> np.ndarray:
        """Return the rows with the sites in a random order, so that the parts of a crawl differ."""
        sites = self.pdfs["site"].fill_null("").rank("dense").to_numpy()
        return np.argsort(np.random.default_rng(seed).permutation(sites.max() + 1)[sites], kind="stable")

    def sample_seed_rows(self, seed: int) -> list[int]:
        random = np.random.default_rng(seed)
        return [int(random.choice(np.flatnonzero(side))) for side in (self.truth, ~self.truth)]


def reduce_dimensions(words: csr_array) -> csr_array:
    """Return `words` in as many columns as rows, which makes each fit ten times faster.

    The Gram matrix is unchanged, and an L2-regularised linear model depends on nothing else.
    """
    values, vectors = np.linalg.eigh((words @ words.T).toarray().astype(float))
    has_words = np.diff(words.indptr) > 0
    return csr_array(vectors * np.sqrt(values.clip(0)) * has_words[:, None], dtype=np.float32)


def simulate_review(
    data: ReviewedSet,
    seed: int,
    *,
    start: Sequence[int] = (),
    policy: np.ndarray | None = None,
    additions: int = 1,
    has_sites: bool = True,
    is_available: np.ndarray | bool = True,
) -> Iterator[DecisionIndex]:
    """Yield the decisions after each new one. Near-duplicates are read one by one, and each counts.

    The crawl arrives site by site, in `additions` equal parts, which are spread over the early reading. Only
    the rows in `is_available` arrive.
    """
    sha256s, keys, history = data.pdfs["sha256"].to_list(), PdfList(data.pdfs).keys, []
    site_ranks = rank_sites(data.pdfs["site"].fill_null("")) if has_sites else np.zeros(len(keys), int)
    ranker = Ranker(data.features, site_ranks, seed=seed)
    arrivals = np.array_split(data.shuffle_by_site(seed), additions)

    def decide(row: int, route: SelectionReason) -> None:
        now = datetime.min + timedelta(seconds=len(history))
        verdict = Choice.IN if data.truth[row] else Choice.OUT
        history.append(Decision(sha256s[row], verdict, "simulated", now, "benchmark", "", route, decisions.pool))
        decisions.add_decisions(history[-1:])

    def rank() -> Ranking | None:
        weights = ranker.fit(decisions)
        return Ranking.from_scores(
            weights and ranker.predict_scores(weights, len(sha256s)), policy, label_count=len(history)
        )

    for arrived in range(1, additions + 1):
        is_loaded = np.isin(np.arange(len(keys)), np.concatenate(arrivals[:arrived])) & is_available
        pools = [Pool(str(number), keys[rows]) for number, rows in enumerate(arrivals[:arrived])]
        decisions = DecisionIndex(sha256s, is_loaded, stratify(keys, pools))
        decisions.add_decisions(history)
        for row in start:
            decide(row, SelectionReason.CHOSEN)
        queue = Queue(decisions, data.pdfs["cluster"].to_numpy(), site_ranks, seed=seed + 1000 * (arrived - 1))
        ranking, trained_count = rank(), len(history)
        until = len(keys) if arrived == additions else GROWTH_END_FRACTION * len(keys) * arrived / (additions - 1)
        while len(history) < until and (items := queue.reserve_items("simulated", Order.LIKELIEST, ranking, now=0)):
            # As on the page, the next PDF is chosen before the model has seen this decision.
            if ranking is None or len(history) >= (1 + BATCH_GROWTH) * trained_count:
                ranking, trained_count = rank(), len(history)
            decide(items[0].row, items[0].route)
            yield decisions


def check_estimate(data: ReviewedSet, decisions: DecisionIndex, checkpoint: str) -> dict:
    estimate, remainder = estimate_remainder(decisions), int((data.truth & decisions.is_pending).sum())
    low, high = (
        binomtest(estimate.positive_count, estimate.sample_size).proportion_ci() if estimate.sample_size else (0, 1)
    )
    return {
        "label set": data.name,
        "checkpoint": checkpoint,
        "read": decisions.is_read.mean(),
        "draws": estimate.sample_size,
        "coverage": estimate.low <= remainder <= estimate.high,
        "width": estimate.high - estimate.low,
        "binomial coverage": low * estimate.unread <= remainder <= high * estimate.unread,
        "binomial width": (high - low) * estimate.unread,
    }


def run_scenario(data: ReviewedSet, seed: int, scenario: str) -> list[dict]:
    """Review in `scenario` until recall reaches `RECALL`, and check the estimate at each checkpoint."""
    options = {
        "two examples": {"start": data.sample_seed_rows(seed)},
        "two examples, one site": {"start": data.sample_seed_rows(seed), "has_sites": False},
        "a policy": {"policy": data.policy_scores},
        "nothing": {},
        "4 additions": {"additions": 4},
        "20 additions": {"additions": 20},
    }[scenario]
    checks, early_positive_count = {}, 0
    for read, decisions in enumerate(simulate_review(data, seed, **options), start=1 + len(options.get("start", ()))):
        early_positive_count = int(decisions.is_in.sum()) if read <= EARLY_READ_COUNT else early_positive_count
        reached = [f"{fraction:.0%} read" for fraction in CHECKPOINTS if decisions.is_read.mean() >= fraction]
        reached += ["95% found"] if decisions.is_in.sum() >= data.target_count else []
        checks |= {
            checkpoint: check_estimate(data, decisions, checkpoint)
            for checkpoint in reached
            if checkpoint not in checks
        }
        if len(checks) > len(CHECKPOINTS):
            break
    return [{"scenario": scenario, "found early": early_positive_count, **check} for check in checks.values()]


def compute_baselines(data: ReviewedSet) -> dict:
    """Return the fractions read in random order, and by logistic regression without random draws."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True).fit_transform(data.texts)
    words, by_regression = reduce_dimensions(words).toarray(), []
    for seed in range(BASELINE_RUNS):
        read = data.sample_seed_rows(seed)
        while data.truth[read].sum() < data.target_count:
            model = LogisticRegression(alpha=0.1, class_weight="balanced", random_state=0)
            margins = model.fit(words[read], data.truth[read]).decision_function(words)
            margins[read] = -np.inf
            read.append(int(margins.argmax()))
        by_regression.append(len(read) / len(data.truth))
    shuffles = (np.random.default_rng(seed).permutation(data.truth).cumsum() for seed in range(200))
    at_random = [
        (positive_counts < data.target_count).mean() + 1 / len(positive_counts) for positive_counts in shuffles
    ]
    return {"logistic regression": np.mean(by_regression), "random order": np.mean(at_random)}


def build_report(sets: list[ReviewedSet], checks: pl.DataFrame) -> Report:
    summary = pl.DataFrame(
        {"label set": data.name, "PDFs": len(data.truth), "in scope": int(data.truth.sum()), **compute_baselines(data)}
        for data in sets
    )
    ends = checks.filter(pl.col("scenario").is_in(STARTS), checkpoint="95% found")
    fractions = ends.pivot("scenario", index="label set", values="read", aggregate_function="mean")
    effort = summary.join(fractions, on="label set", maintain_order="left")
    mean = effort.remove(pl.col("label set") == GREY).drop("PDFs", "in scope").mean()
    mean = mean.with_columns(pl.lit("mean without grey").alias("label set"))
    runs = ends.group_by("scenario", "label set", maintain_order=True).agg(pl.mean("found early"), sd=pl.std("read"))
    measures = pl.mean("draws", "coverage", "width", "binomial coverage", "binomial width")
    report = Report("A simulated reviewer")
    report.add_table(pl.concat([effort, mean], how="diagonal"), "Share of the corpus read to find 95%, by start")
    report.add_table(
        runs, f"PDFs in scope among the first {EARLY_READ_COUNT}, and the standard deviation of the share read"
    )
    report.add_table(checks.group_by("scenario", maintain_order=True).agg(measures), "The estimate's interval")
    return report.add_table(
        checks.group_by("scenario", "checkpoint").agg(measures).sort("scenario", "checkpoint"), "By checkpoint"
    )


def main() -> None:
    with threadpool_limits(1):
        workspace, label_sets = open_label_sets(__doc__, has_grey=True)
        sets = [ReviewedSet(workspace, data) for data in label_sets]
        runs, checks = list(product((*STARTS, "4 additions", "20 additions"), sets, range(RUNS))), []
        with track_progress("Simulating reviews", total=len(runs)) as task:
            for scenario, data, seed in runs:
                checks += run_scenario(data, seed, scenario)
                task.advance()
        print(build_report(sets, pl.DataFrame(checks)).to_markdown())


if __name__ == "__main__":
    main()
