"""Small synthetic lookups, in memory and in a workspace."""

from datetime import date, datetime
from functools import cache

import numpy as np
import polars as pl

from archivesift.memento.uris import describe_uris
from archivesift.routing.evaluation.simulation import RecallCurve
from archivesift.routing.features.outcomes import Outcomes
from archivesift.routing.loading.load import load_dumps
from archivesift.routing.options import RouterSettings
from archivesift.routing.synthetic import make_holdings, make_uris
from archivesift.routing.training.data import prepare_split
from archivesift.routing.training.train import fit_router

ARCHIVES = ("archive.is", "archiveit", "blarchive", "ia", "pt", "swa")
PARTS = {"cache": (0, 1800, 1), "requests": (1800, 2500, 3), "test": (2500, 3500, 5), "later": (3500, 5000, 7)}


@cache
def make_dump(part):
    """Return one of `PARTS` as the rows of a dump. All parts come from the same sites."""
    start, end, month = PARTS[part]
    rows = make_holdings(_make_all_uris()[start:end], first_poll=date(2014, month, 1))
    holdings = rows.filter(pl.col("archive_id").is_in(ARCHIVES)).select("uri_r", "archive_id")
    return rows.select("uri_r", "polled_at").unique(maintain_order=True).join(holdings, on="uri_r", how="left")


@cache
def _make_all_uris():
    return make_uris(5000)


def make_outcomes(uris, is_held, *, archives=ARCHIVES, polled_at=None, weights=None, name="lookups"):
    uris, is_held = pl.Series("uri_r", uris), np.array(is_held, bool)
    frame = describe_uris(uris).select("uri_key", "domain", uri_r=uris)
    dates = pl.Series([datetime(2024, 1, 1)] * len(uris) if polled_at is None else polled_at)
    frame = frame.with_columns(polled_at=dates.cast(pl.Datetime("us")))
    weights = np.ones(is_held.shape) if weights is None else np.array(weights)
    return Outcomes(name, frame, tuple(archives), is_held & (weights > 0), weights.astype(np.float32))


@cache
def make_synthetic_outcomes(part):
    rows = make_dump(part).group_by("uri_r").agg("archive_id", pl.col("polled_at").first()).sort("uri_r")
    is_held = np.column_stack([rows["archive_id"].list.contains(archive) for archive in ARCHIVES])
    return make_outcomes(rows["uri_r"], is_held, polled_at=rows["polled_at"], name=part)


def fit_method(method, train, calibration):
    return fit_router(*prepare_split(train, calibration), RouterSettings(method=method))


@cache
def get_fitted_router(method):
    return fit_method(method, make_synthetic_outcomes("cache"), make_synthetic_outcomes("requests"))


def compute_recall_at(requests, scores, data):
    return RecallCurve.from_scores(np.broadcast_to(scores, data.is_held.shape), data.hits).interpolate_recall(requests)


def load_dataset(workspace, rows, dataset):
    path = workspace.cache / f"{dataset}-{rows.hash_rows().sum()}.csv"
    rows.write_csv(path)
    load_dumps(workspace, [path], dataset=dataset)


def shuffle_labels(rows, *, polled_at):
    """Return `rows` with the URIs permuted, so that holdings are independent of them."""
    uris = rows["uri_r"].unique(maintain_order=True)
    return rows.with_columns(pl.col("uri_r").replace(uris, uris.shuffle(seed=0)), polled_at=polled_at)
