"""Workspaces as copies, since defining the views of a new one takes over a second."""

import atexit
import shutil
import tempfile
from functools import cache

from archivesift.store.workspace import Workspace


@cache
def _get_template_root():
    root = tempfile.mkdtemp(prefix="archivesift-template-")
    atexit.register(shutil.rmtree, root)
    return Workspace.open(root).root


def create_workspace(directory):
    """Return an empty workspace at `directory`."""
    return copy_workspace(_get_template_root(), directory, update_views=True)


def copy_workspace(source_root, directory, *, update_views=False):
    """Return a copy of the workspace at `source_root`, at `directory`.

    Unless `update_views`, the views of its warehouse file, which only stock DuckDB clients read, point at the source.
    """
    copy = Workspace(shutil.copytree(source_root, directory, dirs_exist_ok=True).resolve())
    if not update_views:
        copy.fingerprint_file.write_text(copy.compute_fingerprint())
    return Workspace.open(copy.root)
