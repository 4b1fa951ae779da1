"""Shows progress bars on stderr, which must be a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import rich.progress
from rich.console import Console

from archivesift.progress import ProgressTask


class TerminalProgress:
    """Displays a progress bar for each open task."""

    def __init__(self) -> None:
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=24),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[detail]}", markup=False),
            rich.progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def __call__(self, description: str, total: float | None) -> Iterator[ProgressTask]:
        task = self._bars.add_task(description, total=total, detail="")
        self._bars.start()
        try:
            yield _TerminalBar(self._bars, task)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()


@dataclass
class _TerminalBar:
    bars: rich.progress.Progress
    task: rich.progress.TaskID

    def advance(self, amount: float = 1, *, detail: str = "") -> None:
        self.bars.update(self.task, advance=amount, detail=detail)
