"""Writes an annotated copy of each HTML, Markdown and BibTeX input."""

import logging
from collections.abc import Mapping
from pathlib import Path

from archivesift.errors import InputError
from archivesift.files.atomic_io import write_atomically
from archivesift.files.dates import DateOrder
from archivesift.files.paths import is_directory, is_file, path_exists
from archivesift.links.reading.documents import get_format, list_documents, read_document_bytes
from archivesift.links.rewriting.annotations import FORMATTERS, Copies, annotate_document
from archivesift.messages import Message, OptionName

log = logging.getLogger(__name__)


def plan_copies(input_path: Path, directory: Path) -> dict[Path, Path]:
    """Return the path under `directory` for the copy of each rewritable document at or under `input_path`.

    Raise `InputError` if there is none, or if a copy could replace an original.
    """
    option, root = OptionName("rewrite"), input_path if is_directory(input_path) else input_path.parent
    documents = list_documents(input_path) if str(input_path) != "-" else []
    targets = {path: directory / path.relative_to(root) for path in documents if get_format(path) in FORMATTERS}
    if not targets:
        raise InputError(t"{option} writes copies of HTML, Markdown and BibTeX files, but {input_path} has none.")
    if path_exists(directory) and not is_directory(directory):
        raise InputError(t"{option} is {directory}, which is not a directory. Choose another.")
    originals = {path.resolve() for path in documents}
    is_inside_input = directory.resolve().is_relative_to(input_path.resolve())
    if is_inside_input or any(target.resolve() in originals for target in targets.values()):
        raise InputError(t"{option} is {directory}, where copies could replace the originals. Choose another.")
    return targets


def write_copies(targets: Mapping[Path, Path], copies: Copies, date_order: DateOrder | None) -> None:
    """Write each of `targets` with `copies` added, unless it is up to date."""
    file_count, total_count = 0, 0
    for path, target in targets.items():
        try:
            data, count = annotate_document(read_document_bytes(path), get_format(path) or "", copies, date_order)
        except InputError as error:
            log.warning(Message(t"{path} is not copied. {error.message}"))
            continue
        file_count, total_count = file_count + 1, total_count + count
        if not is_file(target) or target.read_bytes() != data:
            with write_atomically(target) as temporary_path:
                temporary_path.write_bytes(data)
    log.info(Message(t"Documents copied: {file_count:,}. Mementos added to them: {total_count:,}."))
