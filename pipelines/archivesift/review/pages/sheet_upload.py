"""Loads an uploaded sheet of labels, holds or corrections in a job."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from fastapi import Response, UploadFile

from archivesift.reports.report import Report
from archivesift.review.jobs import Job
from archivesift.review.pages.common import start_job
from archivesift.review.service import ReviewService
from archivesift.store.layout import validate_name


def start_sheet_job(service: ReviewService, file: UploadFile, job: Job, load: Callable[[Path], Report]) -> Response:
    """Run `load` on a temporary copy of `file` with the same name, which is added to `job.title`."""
    name, content = validate_name(PureWindowsPath(file.filename or "").name, "spreadsheet"), file.file.read()
    job.title += f" of {name}"

    def load_copy() -> Report:
        with service.workspace.create_staging_directory() as directory:
            (directory / name).write_bytes(content)
            return load(directory / name)

    return start_job(service, job, load_copy)
