"""The options of `lookup`, for one URI or for a file."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from archivesift.aggregator.options import (
    ARCHIVES,
    ASK_EVERYONE,
    DATASET,
    NO_RECORD,
    ROUTER_NAME,
    SEED,
    SettingsOverrides,
)
from archivesift.errors import InputError
from archivesift.messages import OptionName
from archivesift.options import Help

SINGLE_URI_OPTIONS = ("uri", "datetime", "format")

_FILE = Help("A list, a sheet, a document or a directory of documents; - for standard input.", "FILE")
_REWRITE = Help("Write copies of HTML, Markdown and BibTeX inputs here, with the mementos added.", "DIRECTORY")
_BUDGET = Help("The mean number of archives to ask for each URI, exploring included.", "REQUESTS")
_MAX_DAYS = Help("Accept only captures within this many days of the cited date.", "DAYS", 0, 36_500)
_OUTPUT = Help("The .csv, .xlsx or .parquet file for the answers, with one row for each input row.", "FILE")


@dataclass(frozen=True, kw_only=True)
class _LookupInputs:
    uri: Annotated[str | None, Help("One URI, whose TimeMap is printed.")] = None
    datetime: Annotated[str | None, Help("Print the memento closest to YYYY[MM[DD[hh[mm[ss]]]]] instead.")] = None
    format: Annotated[str | None, Help("For one URI; link by default.", "link|json|cdxj")] = None
    file: Annotated[Path | None, _FILE] = None
    output: Annotated[Path | None, _OUTPUT] = None
    archives: Annotated[str, ARCHIVES]
    datetime_column: Annotated[str | None, Help("Give the memento nearest to this column's date.", "NAME")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, Help("The order in dates such as 01/02/2024.")] = None
    collection: Annotated[str | None, Help("Look up the links in this collection's PDFs.", "NAME")] = None
    rewrite: Annotated[Path | None, _REWRITE] = None
    max_days: Annotated[int | None, _MAX_DAYS] = None
    no_verify: Annotated[bool, Help("Accept a file's captures without checking their content.")] = False
    budget: Annotated[float | None, _BUDGET] = None
    ask_everyone: Annotated[bool, ASK_EVERYONE] = False
    thorough: Annotated[bool, Help("Exceed a budget to ask the skipped archives before saying no.")] = False
    name: Annotated[str | None, ROUTER_NAME] = None
    dataset: Annotated[str | None, DATASET] = None
    seed: Annotated[int | None, Help(SEED.text, minimum=0)] = None
    no_record: Annotated[bool, NO_RECORD] = False


@dataclass(frozen=True, kw_only=True)
class LookupOptions(SettingsOverrides, _LookupInputs):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.collection and (self.file or self.rewrite):
            raise InputError(
                t"{OptionName('collection')} cannot be combined with {OptionName('file')} or {OptionName('rewrite')}."
            )
        source = self.file or self.collection
        is_single = self.uri is not None and not (source or self.output or self.datetime_column or self.rewrite)
        if not (is_single or (source and self.output and self.uri is None and self.format is None)):
            raise InputError(
                t"Give either one URI, with an optional datetime and {OptionName('format')}, or "
                t"{OptionName('output')} and {OptionName('file')} or {OptionName('collection')}, with an optional "
                t"{OptionName('datetime_column')}."
            )
        if is_single and self.max_days is not None:
            raise InputError(t"{OptionName('max_days')} applies only to a file. For one URI, leave it out.")
        if self.budget is not None and self.ask_everyone:
            raise InputError(t"Give {OptionName('budget')} or {OptionName('ask_everyone')}, and not both.")
        if self.budget is not None and not 0 < self.budget < math.inf:
            raise InputError(t"{OptionName('budget')} is {self.budget}, but must be above 0, such as 2.")

    @property
    def is_exhaustive(self) -> bool:
        """Whether the archives that the router skipped are queried when the others have no near memento."""
        return self.thorough or self.budget is None


@dataclass(frozen=True, kw_only=True)
class FileLookupOptions(LookupOptions):
    """`LookupOptions` in which `output` is required."""

    output: Annotated[Path, _OUTPUT] = field()
