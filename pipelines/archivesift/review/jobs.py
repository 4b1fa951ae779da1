"""Background jobs for loading, training and exporting. One runs at a time."""

import secrets
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from archivesift.errors import log_background_error
from archivesift.messages import Message, MessageLike
from archivesift.progress import LoggedTask, ProgressTask, use_display
from archivesift.reports.report import Report

MAX_RECENT_JOBS = 50


@dataclass
class Job:
    """`back_url` is the page to return to, and `download_url` serves the job's output."""

    title: str
    back_url: str
    download_url: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    state: Literal["waiting", "running", "finished", "failed"] = "waiting"
    activity: str = "Waiting for other work to finish"
    completed_fraction: float | None = None
    report: Report | None = None
    error: Message | None = None
    warnings: list[MessageLike] = field(default_factory=list)
    """The partial failures of a job that succeeded."""
    links: dict[str, str] = field(default_factory=dict)
    """URLs by label, displayed when the job has ended."""

    @property
    def path(self) -> str:
        return f"/jobs/{self.id}"

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    def start_task(self, description: str, total: float | None) -> AbstractContextManager[ProgressTask]:
        self.activity, self.completed_fraction = description, None
        return nullcontext(_JobTask(self, description, total))


class _JobTask(LoggedTask):
    def __init__(self, job: Job, description: str, total: float | None) -> None:
        super().__init__(description, total)
        self._job, self._has_status = job, False

    def advance(self, amount: float = 1, *, detail: str = "") -> None:
        super().advance(amount, detail=detail)
        self._job.completed_fraction = min(self.completed / self.total, 1) if self.total else None
        if detail and not self._has_status:
            self._job.activity = f"{self.description}: {detail}"

    def log_status(self, status: str) -> None:
        self._job.activity, self._has_status = f"{self.description}: {status}", True


class JobRunner:
    """Runs jobs in daemon threads, which is safe because every stage can be interrupted and rerun."""

    def __init__(self, *, on_success: Callable[[], None]) -> None:
        self.recent: dict[str, Job] = {}
        self._on_success = on_success
        self._run_lock = threading.Lock()

    def start(self, job: Job, function: Callable[[], Report]) -> None:
        self.recent = dict([(job.id, job), *self.recent.items()][:MAX_RECENT_JOBS])
        threading.Thread(target=self._run, args=(job, function), name=job.title, daemon=True).start()

    def _run(self, job: Job, function: Callable[[], Report]) -> None:
        with self._run_lock, use_display(job.start_task):
            job.state, job.activity = "running", "Starting"
            try:
                job.report = function()
                self._on_success()
            except Exception as error:
                job.error = log_background_error(error)
            job.state = "failed" if job.error else "finished"
