"""Errors that a user can act on. Each has a `Message` with the cause's parameters and the remedies."""

import errno
import logging
import os
import re
import sqlite3

from archivesift.messages import Message, MessageLike, Operation, Rerun, RunOperation, RunShellCommand, SetOption

_ADVICE_BY_ERRNO: dict[int, MessageLike] = {
    errno.ENOENT: "Check the path.",
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), t"Free some space and {Rerun()}: finished work is kept."),
    errno.EFBIG: t"Raise the limit on a file's size (`ulimit -f`) and {Rerun()}.",
    errno.EMFILE: t"Raise the limit on open files (`ulimit -n`) and {Rerun()}.",
    errno.ENOMEM: t"Free some memory and {Rerun()}: finished work is kept.",
    **dict.fromkeys(
        (errno.EIO, errno.ESTALE, errno.ENOTCONN), t"Check that the disk works and is mounted, and {Rerun()}."
    ),
    errno.EROFS: "Work on a writable copy.",
    errno.EACCES: "Check its permissions, or work on a writable copy.",
    errno.EADDRINUSE: t"Stop what is using the port, or {SetOption('port')}.",
}
# Polars, DuckDB and SQLite raise their own error types, whose text is the only trace of the errno.
_ERRNO_BY_TEXT = {
    **{os.strerror(number): number for number in _ADVICE_BY_ERRNO if number != errno.ENOENT},
    "Out of Memory Error": errno.ENOMEM,
    "disk I/O error": errno.EIO,
    "database or disk is full": errno.ENOSPC,
    "readonly database": errno.EROFS,
}
_RESOURCE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN}
_MOUNT_ERRNOS = {errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ENODEV, errno.ENXIO, errno.EHOSTDOWN}
_POLARS_ERRNO = re.compile(r"\(os error (\d+)\)$")

log = logging.getLogger(__name__)


class ArchivesiftError(Exception):
    """Base of our errors. The command line prints `message` alone and exits with status 1."""

    def __init__(self, message: MessageLike) -> None:
        self.message = Message(message)
        super().__init__(self.message)


class InputError(ArchivesiftError):
    """A file, name or setting cannot be used as given."""


class TrainingDataError(ArchivesiftError):
    """The data is readable, but too small or too imbalanced to learn from."""


class WorkspaceError(ArchivesiftError):
    """The workspace is missing, damaged or from a newer release."""


class MissingToolError(ArchivesiftError):
    """An optional package, program or pretrained model is not installed."""


def explain_error(error: Exception) -> Message | None:
    """Return the message that a user sees for `error`, or None if `error` looks like a bug."""
    if isinstance(error, ArchivesiftError):
        return error.message
    if isinstance(error, OSError) and re.search(r"libg?omp\.(so|dylib)", str(error)):
        return Message(
            t"Training and scoring need the OpenMP library. On Debian or Ubuntu, "
            t"{RunShellCommand('apt install libgomp1')}. "
            t"On Fedora, {RunShellCommand('dnf install libgomp')}. "
            t"On a Mac, {RunShellCommand('brew install libomp')}."
        )
    if isinstance(error, MemoryError):
        return _explain_errno(errno.ENOMEM)
    if isinstance(error, OSError) and error.strerror:
        return _explain_errno(error.errno or 0, error.strerror, error.filename)
    for text, number in _ERRNO_BY_TEXT.items():
        if text in str(error):
            return _explain_errno(number)
    if type(error) is sqlite3.DatabaseError:
        return Message(t"A journal of the workspace is damaged ({error}). To find it, {RunOperation(Operation.CHECK)}.")
    return Message(str(error)) if isinstance(error, OSError) else None


def _explain_errno(number: int, cause: str | None = None, path: object = None) -> Message:
    cause = cause or os.strerror(number)
    sentence = t"{cause}: {path}." if path else t"{cause}."
    return Message(t"{sentence} {_ADVICE_BY_ERRNO[number]}" if number in _ADVICE_BY_ERRNO else sentence)


def reraise_system_error(error: BaseException | None) -> None:
    """Raise the resource exhaustion or mount failure in the cause chain of `error`, if there is one.

    Call this before rejecting a file: zipfile, for one, reports a failed read as corruption.
    """
    while error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in _RESOURCE_ERRNOS | _MOUNT_ERRNOS:
            raise error
        if (match := _POLARS_ERRNO.search(str(error))) and int(match[1]) in _RESOURCE_ERRNOS | _MOUNT_ERRNOS:
            raise OSError(int(match[1]), os.strerror(int(match[1]))) from error
        error = error.__cause__ or error.__context__


def log_background_error(error: Exception) -> Message:
    """Log `error`, which ended a background job, and return the message to show on the page."""
    if message := explain_error(error):
        log.warning(message)
        return message
    log.error("A background job failed", exc_info=error)
    return Message(t"Unexpected {type(error).__name__}. See the server log for the traceback.")
