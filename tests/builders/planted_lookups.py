"""Synthetic lookups with a planted signal, so that a test knows what a router should find."""

import numpy as np
import polars as pl

from archivesift.routing.loading.load import load_dumps

SUFFIXES = ("com", "org", "pt", "is")
WORDS = ("news", "sport", "blog", "report")


def make_planted_rows(uri_count, *, seed):
    """ia holds most URIs, pt holds .pt, loc holds reports, and proni holds three arbitrary URIs."""
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(uri_count):
        suffix, word = rng.choice(SUFFIXES), rng.choice(WORDS)
        probabilities = {
            "ia": 0.6,
            "pt": 0.8 if suffix == "pt" else 0.005,
            "loc": 0.8 if word == "report" else 0.005,
            "proni": index < 3,
        }
        holders = [archive for archive, probability in probabilities.items() if rng.random() < probability]
        uri = f"http://s{60 * seed + rng.integers(60)}.{suffix}/{word}/{index}"
        rows += [(uri, archive) for archive in holders or [""]]
    return rows


def load_rows(workspace, dataset, rows):
    path = workspace.root.parent / f"{dataset}.csv"
    pl.DataFrame(rows, schema=["uri_r", "archive_id"], orient="row").write_csv(path)
    load_dumps(workspace, [path], dataset=dataset)


def load_planted(workspace, **sizes):
    for seed, (dataset, uri_count) in enumerate(sizes.items()):
        load_rows(workspace, dataset, make_planted_rows(uri_count, seed=seed))
