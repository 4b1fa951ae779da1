"""The options of the two refreshes."""

from dataclasses import dataclass
from typing import Annotated

from archivesift.options import Help, Options


@dataclass(frozen=True, kw_only=True)
class RoutingRefreshOptions(Options):
    name: Annotated[str, Help("The router to keep current, from its own data, the inbox and traffic.", "NAME")] = (
        "router"
    )


@dataclass(frozen=True, kw_only=True)
class DocumentsRefreshOptions(Options):
    ocr: Annotated[bool, Help("Read scans and garbled PDFs with Tesseract.")] = False
    overrule: Annotated[bool, Help("Let a sheet replace decisions made on the review page.")] = False
