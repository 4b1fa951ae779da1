"""Selects the PDFs whose records the pages display, and reads their missing records."""

from collections.abc import Iterable

import polars as pl

from archivesift.deposit.export.options import PlanOptions
from archivesift.deposit.records.catalogue import find_unextracted
from archivesift.review.collection.collection_state import CollectionState
from archivesift.review.pages.common import get_collection_url
from archivesift.review.service import ReviewService

MAX_INLINE_RECORDS = 40
"""These take a few seconds. More are extracted by a job, which shows progress, instead of during the request."""
LISTED_PDFS = PlanOptions(format="csv", include_exported=True)
"""Every PDF that can be exported, whether or not its record waits for a check or was exported before."""


def list_exportable(service: ReviewService, state: CollectionState, *, allow_stale: bool = False) -> list[str] | None:
    """Return the hashes of `LISTED_PDFS`, or None while their plan is being built."""
    plan = service.export_plans.get_plan(state.collection, LISTED_PDFS, allow_stale=allow_stale)
    return None if plan is None else plan.included["sha256"].to_list()


def extract_if_few(service: ReviewService, sha256s: Iterable[str]) -> set[str]:
    """Extract the missing records of `sha256s` if there are at most `MAX_INLINE_RECORDS`. Else return their hashes."""
    unread = find_unextracted(service.workspace, sha256s)
    if 0 < len(unread) <= MAX_INLINE_RECORDS:
        service.extract_records(unread)
        return set()
    return unread


def sort_by_certainty(records: pl.DataFrame) -> pl.DataFrame:
    """Return `records` with those that wait for a check first, and those that a person checked last."""
    return records.sort(~pl.col("needs_check"), "is_checked", "confidence", "sha256")


def get_records_url(state: CollectionState) -> str:
    return f"{get_collection_url(state.collection)}/records"
