"""Path checks and listings that raise on a permission or I/O error, which the methods of `Path` hide."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

_ABSENT_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def path_exists(path: Path | str) -> bool:
    """Return whether `path` exists, following symbolic links."""
    return _get_mode(path) is not None


def is_file(path: Path | str) -> bool:
    """Return whether `path` is a regular file, following symbolic links."""
    return stat.S_ISREG(_get_mode(path) or 0)


def is_directory(path: Path | str) -> bool:
    """Return whether `path` is a directory, following symbolic links."""
    return stat.S_ISDIR(_get_mode(path) or 0)


def list_directory(directory: Path, pattern: str = "*") -> list[Path]:
    """Return the entries of `directory` that match `pattern`, sorted. An absent directory has none."""
    try:
        return sorted(path for path in directory.iterdir() if path.match(pattern))
    except FileNotFoundError, NotADirectoryError:
        return []


def walk_directory(directory: Path) -> Iterator[Path]:
    """Yield every entry below `directory`. A symbolic link is yielded, but not followed."""
    for path in list_directory(directory):
        yield path
        if not path.is_symlink() and is_directory(path):
            yield from walk_directory(path)


def _get_mode(path: Path | str) -> int | None:
    try:
        return os.stat(path).st_mode  # noqa: PTH116 (a `Path` costs more than the call)
    except ValueError:  # The path has a NUL character.
        return None
    except OSError as error:
        if error.errno in _ABSENT_ERRNOS:
            return None
        raise
