"""The stage that loads dumps, for the routing pipeline and the routing refresh."""

from collections.abc import Sequence
from pathlib import Path

from archivesift.clock import utc_now
from archivesift.orchestration.inputs import LoadedFiles
from archivesift.routing.loading import load
from archivesift.store.workspace import Workspace

_FILES_READ = """
    select distinct source from stored.dump_files where dataset = $dataset and loaded_at >= $since order by 1
"""


def load_dumps(workspace: Workspace, paths: Sequence[Path], *, dataset: str, is_inbox: bool = False) -> LoadedFiles:
    """Load `paths` into `dataset`. If `is_inbox`, an unparsable file is reported and does not raise."""
    since = utc_now()
    loaded = load.load_dumps(workspace, paths, dataset=dataset, strict=not is_inbox)
    files = workspace.query(_FILES_READ, dataset=dataset, since=since)["source"].to_list()
    return LoadedFiles(workspace.root, loaded.build_report(), loaded.is_changed, files, loaded.unusable)
