"""Whether a new site's first labels teach the classifier as much when the queue selects them as when they are random.

    python -m benchmarks.site_labels DATA --workspace build/classifiers

Whole sites are left out, in five folds. Half of their PDFs can be labelled, and the classifier is scored on the rest.
Each site contributes at most its quota of labels.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from archivesift.documents.evaluation.cross_validation import fit_calibrated
from archivesift.documents.labels.sites import compute_label_quotas, rank_sites
from archivesift.documents.models.best.classifier import BestClassifier
from archivesift.documents.models.cutoffs import CutoffTarget
from archivesift.progress import track_progress
from archivesift.reports.report import Report
from benchmarks.classifier_accuracy import split_five_fold
from benchmarks.label_sets import build_f1_row, open_label_sets
from benchmarks.review_effort import ReviewedSet, simulate_review

SEEDS = range(2)


def score_folds(data: ReviewedSet, examples: pl.DataFrame, seed: int) -> Iterator[pl.DataFrame]:
    """Yield the decisions on each fold's test rows, for each source of labels."""
    site_ranks = rank_sites((examples := examples.sort("sha256"))["site"])
    examples = examples.with_row_index("row").with_columns(quota=compute_label_quotas(site_ranks)[site_ranks])
    is_within_quota = pl.int_range(pl.len()).over("site") < pl.col("quota")
    for train, unseen in split_five_fold(examples, seed, by_site=True):
        pool = unseen.sample(fraction=0.5, shuffle=True, seed=seed)
        test = unseen.join(pool, on="cluster", how="anti", maintain_order="left")
        is_available = np.isin(examples["row"], pl.concat([train, pool])["row"])
        *_, decisions = simulate_review(data, seed, start=train["row"].to_list(), is_available=is_available)
        queued = pool[np.argsort(decisions.read_at[pool["row"]])]
        for source, rows in {"none": pool[:0], "random": pool, "the queue": queued}.items():
            labels = pl.concat([train, rows.filter(is_within_quota)])
            model, _ = fit_calibrated(BestClassifier(seed=seed), labels, CutoffTarget(), fold_count=5, seed=seed)
            yield test.select("cluster", "in_scope", label_set="collection", source=pl.lit(source)).with_columns(
                accepted=model.classify(test)[1], seed=seed
            )


def main() -> None:
    workspace, sets = open_label_sets(__doc__, has_grey=True)
    runs, frames = list(product([(ReviewedSet(workspace, data), data.examples) for data in sets], SEEDS)), []
    with threadpool_limits(1), track_progress("Fitting classifiers", total=len(runs)) as task:
        for (data, examples), seed in runs:
            frames += score_folds(data, examples, seed)
            task.advance()
    groups = pl.concat(frames).group_by("source", maintain_order=True)
    table = pl.DataFrame([build_f1_row(source, rows) for (source,), rows in groups])
    print(Report("F1 on new sites, by the source of their first labels").add_table(table).to_markdown())


if __name__ == "__main__":
    main()
