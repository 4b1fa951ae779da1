"""The document type of each PDF of a collection, computed lazily for the grid's filter."""

import threading

import polars as pl

from archivesift.documents.features.build import load_or_predict_kinds
from archivesift.errors import WorkspaceError, log_background_error
from archivesift.messages import Message
from archivesift.store.workspace import Workspace

WAIT_TIMEOUT_SECONDS = 10


class KindIndex:
    """Uses a daemon thread, which is safe because the kinds are committed batch by batch."""

    def __init__(self, workspace: Workspace, sha256s: pl.Series) -> None:
        self._workspace, self._sha256s = workspace, sha256s
        self._kinds: pl.Series | None = None
        self._error: Message | None = None
        self._thread = threading.Thread()
        self._start_lock = threading.Lock()

    def get_kinds(self) -> pl.Series | None:
        """Return each row's kind, null for an unreadable PDF, or None while they are being computed."""
        with self._start_lock:
            if self._kinds is None and not self._thread.is_alive():
                self._error, self._thread = (None, threading.Thread(target=self._run, name="kinds", daemon=True))
                self._thread.start()
                self._thread.join(WAIT_TIMEOUT_SECONDS)
            if self._error:
                raise WorkspaceError(self._error)
        return self._kinds

    def _run(self) -> None:
        try:
            kinds = load_or_predict_kinds(self._workspace, self._sha256s)
            self._kinds = self._sha256s.replace_strict(kinds["sha256"], kinds["kind"], default=None)
        except Exception as error:
            self._error = log_background_error(error)
