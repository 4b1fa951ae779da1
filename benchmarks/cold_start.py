"""Cold-start accuracy from a policy or from positives alone, and the coverage of the card's interval.

python -m benchmarks.cold_start DATA --workspace build/classifiers
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from archivesift.documents.evaluation.crawl_estimate import CrawlEstimate
from archivesift.documents.evaluation.cross_validation import fit_calibrated
from archivesift.documents.evaluation.measures import Decisions
from archivesift.documents.features.document_types import get_top_kinds
from archivesift.documents.features.examples import get_labels
from archivesift.documents.models.best.classifier import BestClassifier
from archivesift.documents.models.cutoffs import CutoffTarget
from archivesift.documents.search.policy import CollectingPolicy
from archivesift.documents.search.search import rank_by_policy
from archivesift.documents.training.unlabelled import add_pseudo_labels
from archivesift.intervals import compute_wilson_interval
from archivesift.reports.report import Report
from archivesift.store.workspace import Workspace
from benchmarks.label_sets import POLICIES, LabelSet, build_f1_row, open_label_sets

SUBJECT = "graph"
FIRST, EXAMPLES, SEEDS = 20, 30, range(5)
REPOSITORY, SAMPLES, STARTS = 60, (38, 100, 150), range(10, 20)
"""The width of the card's interval was chosen on the seeds below 10."""


def rank_examples(workspace: Workspace, data: LabelSet, policy: str) -> pl.DataFrame:
    probabilities = data.kinds.predict_probabilities(data.examples)
    kinds = data.examples.select("sha256").with_columns(
        kind=pl.Series(get_top_kinds(probabilities)), chances=pl.Series(probabilities).cast(pl.List(pl.Float32))
    )
    ranking = rank_by_policy(workspace, CollectingPolicy.parse(policy), kinds)
    return ranking.join(data.examples, on="sha256", maintain_order="left")


def evaluate_policies(workspace: Workspace, sets: list[LabelSet]) -> pl.DataFrame:
    rows = [
        (
            data.name,
            rank_examples(workspace, data, POLICIES[data.name])["in_scope"][:FIRST].mean(),
            get_labels(data.examples).mean(),
        )
        for data in sets
    ]
    mean, baseline = np.mean([row[1:] for row in rows], axis=0)
    rows.append((f"all: {compute_wilson_interval(mean * FIRST * len(sets), FIRST * len(sets))}", mean, baseline))
    return pl.DataFrame(rows, schema=["label set", "policy", "random order"], orient="row")


def evaluate_subject(workspace: Workspace, data: LabelSet) -> pl.DataFrame:
    is_on_subject = pl.col("text").str.count_matches(rf"(?i)\b{SUBJECT}s?\b") >= 5
    return pl.concat(
        rank_examples(workspace, data, policy)
        .head(10)
        .select(policy=pl.lit(policy), in_scope=pl.col("in_scope").sum(), on_subject=is_on_subject.sum())
        for policy in ("Papers.", f"Papers about {SUBJECT}s.")
    )


def evaluate_positive_only(sets: list[LabelSet]) -> pl.DataFrame:
    """Label 30 in-scope PDFs, leave the others unlabelled, and score the model on those others."""
    runs = []
    for data in sets:
        for seed in SEEDS:
            examples = data.examples.filter("in_scope").sample(EXAMPLES, seed=seed)
            remainder = data.examples.join(examples, on="sha256", how="anti")
            rows = add_pseudo_labels(examples, remainder.drop("in_scope"), seed=seed)
            model, _ = fit_calibrated(BestClassifier(seed=seed), rows, CutoffTarget(), fold_count=5, seed=seed)
            accepted = pl.Series(model.classify(remainder)[1])
            runs.append(remainder.select("cluster", "in_scope", accepted=accepted, label_set="collection", seed=seed))
    scored = pl.concat(runs)
    return pl.DataFrame([build_f1_row("best", scored), build_f1_row("accept all", scored.with_columns(accepted=True))])


def simulate_cold_starts(sets: list[LabelSet]) -> Iterator[dict[str, object]]:
    """Train on another corpus's positives and a random sample, and check the card on the remaining PDFs."""
    by_name = {data.name: data.examples for data in sets}
    for name, crawl in by_name.items():
        repository = by_name["scholarly" if name == "webmix" else "webmix"].filter("in_scope")
        for size in SAMPLES:
            for seed in STARTS:
                sample = crawl.sample(size, seed=seed).with_columns(is_random=True)
                labels = pl.concat([repository.sample(REPOSITORY, seed=seed), sample], how="vertical_relaxed")
                model, held_out = fit_calibrated(
                    BestClassifier(seed=seed), labels, CutoffTarget(), fold_count=5, seed=seed
                )
                decisions = Decisions(held_out.cross_validate_rule(CutoffTarget())[1], held_out.is_in_scope)
                estimate = CrawlEstimate.from_decisions(decisions, labels["is_random"].to_numpy())
                remainder = crawl.join(sample, on="sha256", how="anti")
                true_precision = Decisions(model.classify(remainder)[1], get_labels(remainder)).compute_precision()
                pooled = compute_wilson_interval(decisions.count_true_positives(), decisions.is_accepted.sum())
                yield {
                    "random labels": size,
                    "is_given": estimate.is_supported,
                    "card": estimate.precision.low <= true_precision <= estimate.precision.high,
                    "all labels": pooled.low <= true_precision <= pooled.high,
                }


def measure_coverage(sets: list[LabelSet]) -> pl.DataFrame:
    return (
        pl.DataFrame(simulate_cold_starts(sets))
        .group_by("random labels", maintain_order=True)
        .agg(
            starts=pl.len(),
            given=pl.col("is_given").sum(),
            covered=pl.col("card").filter("is_given").sum(),
            covered_by_all_labels=pl.col("all labels").sum(),
        )
    )


def main() -> None:
    workspace, sets = open_label_sets(__doc__)
    tables = {
        f"The share in scope among the first {FIRST}": lambda: evaluate_policies(workspace, sets),
        f"The first 10 of {sets[0].name}, with and without a subject": lambda: evaluate_subject(workspace, sets[0]),
        f"F1 from {EXAMPLES} examples alone": lambda: evaluate_positive_only(sets),
        "Starts in which the card's interval covers the true precision": lambda: measure_coverage(sets),
    }
    with threadpool_limits(1):
        for title, table in tables.items():
            print(Report(title).add_table(table()).to_markdown(), flush=True)


if __name__ == "__main__":
    main()
