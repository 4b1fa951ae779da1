"""The options of the operations that load routing data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from archivesift.options import Help, Options


@dataclass(frozen=True, kw_only=True)
class LoadLatenciesOptions(Options):
    paths: Annotated[tuple[Path, ...], Help("Files, directories, and tar or zip archives.", "PATH...")]


@dataclass(frozen=True, kw_only=True)
class LoadDumpsOptions(Options):
    paths: Annotated[tuple[Path, ...], Help("Files, directories, and tar or zip archives.", "PATH...")]
    dataset: Annotated[str, Help("The dataset to add them to.", "NAME")]
    asked: Annotated[Path | None, Help("The URIs that were looked up. Those with no TimeMap are misses.", "FILE")] = (
        None
    )
    archive: Annotated[str | None, Help("The one archive that the files answer for. An index needs it.", "ID")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, Help("How to read dates such as 01/02/2024.")] = None
    retry: Annotated[bool, Help("Read again the files of which anything was set aside.")] = False
