"""Writes each dataset's URIs to the table `uri_features`, from which training reads them."""

from collections.abc import Sequence

import polars as pl

from archivesift.progress import track_progress
from archivesift.routing.features.uri_features import extract_features
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

URIS_PER_BATCH = 200_000


def build_uri_features(workspace: Workspace, datasets: Sequence[str] | None = None) -> int:
    """Store the missing rows of `datasets` (by default, all), and return their count."""
    if datasets is None:
        datasets = workspace.query("select distinct dataset from stored.dump_uris")["dataset"].to_list()
    return sum(_build_dataset(workspace, dataset) for dataset in datasets)


def _build_dataset(workspace: Workspace, dataset: str) -> int:
    missing = workspace.query(load_query("routing/uris_without_features"), dataset=dataset)
    with track_progress(f"Building the features of {dataset}", total=len(missing)) as task:
        for chunk in missing.iter_slices(URIS_PER_BATCH):
            rows = extract_features(chunk["uri_r"]).rename({"uri": "uri_r"})
            with workspace.open_batch({"dataset": dataset, "rows": "uri features"}) as batch:
                batch.write("uri_features", rows.with_columns(dataset=pl.lit(dataset)))
            task.advance(len(chunk))
    return len(missing)


def read_uri_features(workspace: Workspace, datasets: Sequence[str], uris: pl.Series) -> pl.DataFrame:
    """Return `extract_features(uris)` from the table, recomputing rows that have been deleted."""
    requested = uris.to_frame("uri_r").with_row_index()
    stored = workspace.query(load_query("routing/stored_features"), requested=requested, datasets=list(datasets))
    rows = stored.unique("index").rename({"uri_r": "uri"})
    if len(rows) < len(requested):
        missing = requested.join(rows, on="index", how="anti")
        rows = pl.concat([rows, extract_features(missing["uri_r"]).hstack([missing["index"]])], how="diagonal_relaxed")
    return rows.sort("index").drop("index")
