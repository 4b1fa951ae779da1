"""Detects input drift and falling recall on lookups that the current router has not seen."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import Simulator, pad_columns
from archivesift.routing.features.outcomes import Outcomes, compute_recency_weights
from archivesift.routing.prediction.published import PublishedRouter
from archivesift.runs.refresh import Alert

MIN_URIS = 200
MIN_HITS = 30
MAX_URIS = 50_000
# Recall on the calibration data is biased upwards, so a small drop is expected.
RECALL_TOLERANCE = 0.02
# The total variation distance between the old and new group fractions that raises an alert.
MAX_TOTAL_VARIATION = 0.25
MAX_COMPARED_GROUPS = 8

_PAGE = pl.col("uri_key").str.extract(r"/(.*)")
# Each monitored feature, as an expression for the name of a URI's group.
MONITORED_FEATURES = {
    "top-level domains": "." + pl.col("domain").str.extract(r"([^.]*)$"),
    "kinds of page": pl.when(_PAGE.str.contains("?", literal=True))
    .then(pl.lit("pages with a query"))
    .when(_PAGE == "")
    .then(pl.lit("home pages"))
    .otherwise(pl.lit("deep pages")),
}


def detect_drift(
    current: PublishedRouter, trained_on: Outcomes, all_outcomes: Outcomes, *, is_served: bool
) -> list[Alert]:
    """Return alerts. If `is_served`, an aggregator asks the unlearned archives, so recall omits them."""
    rows = np.flatnonzero(~current.has_seen(all_outcomes.hash_keys()))
    unseen = all_outcomes.take(np.random.default_rng(0).permutation(rows)[:MAX_URIS])
    if len(unseen) < MIN_URIS:
        return []
    alerts = [Alert("recall-fell", current.name, text) for text in _detect_recall_drop(current, unseen, is_served)]
    if changes := " ".join(_detect_input_drift(trained_on, unseen)):
        prefix = f"{len(unseen):,} new URIs differ from the training data of version {current.version}."
        alerts.append(Alert("inputs-drifted", current.name, f"{prefix} {changes}"))
    return alerts


def _detect_recall_drop(current: PublishedRouter, unseen: Outcomes, is_served: bool) -> Iterator[str]:
    sample, planner = current.calibration, current.planner
    unseen = unseen.select_archives(list(dict.fromkeys(current.archives + (() if is_served else unseen.archives))))
    hits = unseen.hits * ~np.isin(unseen.archives, planner.unserved)
    calibration_hits = sample.hits * planner.is_served
    if np.count_nonzero(hits) < MIN_HITS:
        return
    expected = (calibration_hits * current.policy.ask(sample.probabilities)).sum() / calibration_hits.sum()
    ask = pad_columns(current.policy.ask(current.router.predict(unseen.uris["uri_r"])), len(unseen.archives), 0)
    recall = Simulator(unseen, ResponseTimes()).bootstrap_ratio((hits * ask).sum(axis=1), hits.sum(axis=1))
    if recall.high < expected - RECALL_TOLERANCE:
        yield (
            f"On {len(unseen):,} new URIs, version {current.version} has a recall of {recall}, "
            f"against {expected:.3f} on its calibration data."
        )


def _detect_input_drift(before: Outcomes, after: Outcomes) -> Iterator[str]:
    for feature, group in MONITORED_FEATURES.items():
        old, new = (_compute_group_fractions(outcomes, group) for outcomes in (before, after))
        fractions = old.join(new, on="group", how="full", coalesce=True).fill_null(0)
        fractions = fractions.with_columns(gap=(pl.col("fraction") - pl.col("fraction_right")).abs())
        largest = fractions.sort("gap", "group", descending=True).head(MAX_COMPARED_GROUPS)
        if largest["gap"].sum() / 2 > MAX_TOTAL_VARIATION:
            name, old_fraction, new_fraction, _ = largest.row(0)
            yield f"Among {feature}, the share of {name} went from {old_fraction:.0%} to {new_fraction:.0%}."


def _compute_group_fractions(outcomes: Outcomes, group: pl.Expr) -> pl.DataFrame:
    weights = compute_recency_weights(outcomes)[:, 0]
    groups = outcomes.uris.select(group=group.fill_null(""), fraction=weights / weights.sum())
    return groups.group_by("group").sum()
