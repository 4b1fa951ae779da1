"""Writes decisions to the table `labels`, from a sheet, a whole corpus or the review page."""

import polars as pl

from archivesift.store.layout import validate_name
from archivesift.store.workspace import Workspace

WHOLE_CORPUS = "whole corpus "
"""The prefix, before the corpus name, of the `source` of a label on an entire corpus."""


def record_decisions(workspace: Workspace, decisions: pl.DataFrame, *, collection: str) -> None:
    """Append `decisions`, which has the columns of `label_history`. The operation is idempotent.

    For each PDF the latest `decided_at` applies, and a null `in_scope` removes the label.
    """
    workspace.append_rows(
        {"collection": validate_name(collection, "collection")}, "labels", decisions, collection=collection
    )
