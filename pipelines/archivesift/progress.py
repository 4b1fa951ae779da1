"""Progress reporting. Stages advance a task, and the terminal or Prefect displays it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from typing import Protocol

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 5


class ProgressTask(Protocol):
    def advance(self, amount: float = 1, *, detail: str = "") -> None:
        """Add `amount` to the completed work. `detail` replaces the text next to the bar."""


Display = Callable[[str, float | None], AbstractContextManager[ProgressTask]]


class _NullProgress:
    def advance(self, amount: float = 1, *, detail: str = "") -> None:
        pass


class LoggedTask:
    """Logs progress every `LOG_INTERVAL_SECONDS`, so a shorter task logs nothing."""

    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.total, self.completed = description, total, 0.0
        self._started_at = self._logged_at = time.monotonic()

    def advance(self, amount: float = 1, *, detail: str = "") -> None:
        self.completed += amount
        if (now := time.monotonic()) - self._logged_at >= LOG_INTERVAL_SECONDS:
            self._logged_at = now
            self.log_status(", ".join(filter(None, [detail, self._format_estimate(now - self._started_at)])))

    def log_status(self, status: str) -> None:
        log.info("%s: %s", self.description, status)

    def _format_estimate(self, elapsed_seconds: float) -> str:
        if not (self.total and self.completed):
            return f"{timedelta(seconds=round(elapsed_seconds))} so far"
        fraction = min(self.completed / self.total, 1)
        return f"{fraction:.0%}, {timedelta(seconds=round(elapsed_seconds / fraction - elapsed_seconds))} left"


_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track_progress(description: str, *, total: float | None = None) -> AbstractContextManager[ProgressTask]:
    """Open a task on the current display. `total` is None if it is unknown."""
    display = _display.get()
    return display(description, total) if display else nullcontext(_NullProgress())


@contextmanager
def use_display(display: Display) -> Iterator[None]:
    """Send the tasks that are opened inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
