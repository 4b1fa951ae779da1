from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

NOW = datetime(2025, 1, 31)


def query_live_recall(workspace, attempts):
    defaults = {"dataset": "traffic", "name": "router", "version": 1, "looked_up_at": NOW}
    absent = {name: pl.lit(value) for name, value in defaults.items() if name not in attempts.columns}
    with workspace.open_batch({"dataset": "traffic"}) as batch:
        batch.write("attempts", attempts.with_columns(**absent))
    return workspace.query("from live_recall order by version")


def build_attempts(*groups):
    """Each group is (first URI, count, archive, purpose, outcome)."""
    rows = [
        (f"http://a.test/{first + number}", archive_id, purpose, outcome, 0.1 if purpose == "explored" else 1.0)
        for first, count, archive_id, purpose, outcome in groups
        for number in range(count)
    ]
    return pl.DataFrame(rows, schema=["uri_r", "archive_id", "purpose", "outcome", "sampling_rate"], orient="row")


ROUTED_HITS = (0, 80, "ia", "routed", "hit")


def test_a_hit_found_by_exploring_stands_for_those_that_were_not_explored(workspace):
    explored = [(0, 2, "pt", "explored", "hit"), (2, 6, "pt", "explored", "miss")]
    unrouted = [(100, 9, "pt", "everyone", "hit"), (200, 9, "pt", "probe", "hit")]
    row = query_live_recall(workspace, build_attempts(ROUTED_HITS, ROUTED_HITS, *explored, *unrouted)).row(
        0, named=True
    )
    assert (row["found"], row["missed"], row["recall"], row["explored_uris"]) == (80, 20, 0.8, 8)


def test_explorations_that_failed_or_were_held_back_do_not_inflate_recall(workspace):
    outcomes = [(2 * n, 2, "pt", "explored", kind) for n, kind in enumerate(("hit", "miss", "error", "held_back"))]
    row = query_live_recall(workspace, build_attempts(ROUTED_HITS, *outcomes)).row(0, named=True)
    assert (row["missed"], row["unanswered_share"]) == (40, 0.5)
    assert workspace.query("select count(*) from lookups").item() == 86


def test_seeing_no_miss_gives_a_wide_interval_and_seeing_nothing_gives_no_estimate(workspace):
    explored = build_attempts(ROUTED_HITS, (0, 8, "pt", "explored", "miss")).with_columns(version=1)
    estimates = query_live_recall(workspace, pl.concat([explored, build_attempts(ROUTED_HITS).with_columns(version=2)]))
    assert estimates.select("recall", "high").rows() == [(1, 1), (None, None)]
    assert estimates["low"][0] == pytest.approx(80 / (80 + 9 * 3.69), abs=0.01)


def test_traffic_older_than_a_week_no_longer_counts(workspace):
    old = build_attempts((500, 9, "ia", "routed", "hit")).with_columns(looked_up_at=NOW - timedelta(days=8))
    assert (
        query_live_recall(workspace, pl.concat([old, build_attempts(ROUTED_HITS).with_columns(looked_up_at=NOW)]))[
            "found"
        ].item()
        == 80
    )


def test_the_estimate_is_unbiased_and_its_interval_covers_the_truth(workspace):
    random = np.random.default_rng(0)
    missed = random.choice(4, size=600, p=[0.88, 0.08, 0.03, 0.01])  # Misses come in clumps.
    replays = [
        build_attempts(
            (0, 600, "ia", "routed", "hit"),
            *(
                (uri, 1, f"skipped{n}", "explored", "hit" if n < missed[uri] else "miss")
                for uri in np.flatnonzero(random.random(600) < 0.1)
                for n in range(3)
            ),
        ).with_columns(version=version)
        for version in range(100)
    ]
    estimates, truth = query_live_recall(workspace, pl.concat(replays)), 600 / (600 + int(missed.sum()))
    assert estimates["recall"].mean() == pytest.approx(truth, abs=0.015)
    assert ((estimates["low"] <= truth) & (truth <= estimates["high"])).mean() >= 0.9


def test_recall_rolls_on_across_versions_and_shows_where_the_losses_fall(workspace):
    first = build_attempts(ROUTED_HITS, (0, 5, "pt", "routed", "hit"), (10, 1, "pt", "explored", "hit"))
    second = build_attempts((100, 20, "ia", "routed", "hit"), (100, 1, "pt", "explored", "hit"))
    versions = query_live_recall(workspace, pl.concat([first.with_columns(version=1), second.with_columns(version=2)]))
    assert versions["recall"].to_list() == [85 / 95, 20 / 30]
    rolling = workspace.query("select archive_id, recall from recall_estimates where version is null")
    assert dict(rolling.rows()) == {None: 105 / 125, "ia": 1, "pt": 5 / 25}
