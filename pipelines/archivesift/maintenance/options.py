"""The options of the operations that maintain a workspace."""

from dataclasses import dataclass
from typing import Annotated

from archivesift.options import Help, Options


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Options):
    accept_losses: Annotated[
        bool, Help("Continue without the batches, model versions and journals that are missing or damaged.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class CompactOptions(Options):
    keep_versions: Annotated[
        int, Help("Newest versions to keep of each model, besides the current one.", minimum=1)
    ] = 10
