"""Finds a sheet's header row and its column of links, from the headings and the content."""

import csv
import re
from collections.abc import Mapping, Sequence
from itertools import islice

from archivesift.files import tabular
from archivesift.links.reading.finder import find_cell_links, find_links

Cells = Sequence[str | None]

_SAMPLE_CELL_COUNT = 500
_URI_COLUMNS = tabular.Columns({"uri_r": tabular.URI_ALIASES}, required=["uri_r"])
_URI_WORD = re.compile(r"(?<![a-z])(?:ur[il]|link|href|website|doi)s?(?![a-z])", re.I)


def has_link(text: str | None) -> bool:
    return any(find_links(text or ""))


def is_list_heading(line: str) -> bool:
    return _URI_COLUMNS.is_header([line])


def find_header_index(rows: Sequence[Cells], link_indices: Sequence[int]) -> int | None:
    """Return the index of the header among a tab's first `rows`, of which those at `link_indices` have links."""
    ranks = {index: _rank_header(rows[index], index, link_indices) for index in range(len(rows))}
    candidates = {index: rank for index, rank in ranks.items() if rank}
    return max(candidates, key=candidates.__getitem__, default=None)


def find_text_header(head_text: str) -> list[str] | None:
    """Return the header of the CSV text that starts with `head_text`, or None if it is a plain list."""
    lines = [line[:50_000] for line in re.split(r"\r\n?|\n", head_text)[: tabular.MAX_TITLE_LINES]]
    link_indices = [index for index, line in enumerate(lines) if has_link(line)]
    candidates = []
    for index, line in enumerate(lines):
        for separator in tabular.SEPARATORS.strip(" "):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if len(cells) < 2 or not (rank := _rank_header(cells, index, link_indices)):
                continue
            following = csv.reader(filter(None, lines[index + 1 :]), delimiter=separator, skipinitialspace=True)
            is_aligned = any(len(row) == len(cells) for row in islice(following, 5))
            is_prose = f"{separator} " in line or line.startswith("#")
            if rank[0] or (is_aligned and not is_prose) or (is_aligned and rank[1] and index == 0):
                candidates.append(((rank[0], is_aligned, *rank[1:]), cells))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _rank_header(cells: Cells, index: int, link_indices: Sequence[int]) -> tuple[bool, bool, int] | None:
    """Return whether `cells` has a URI heading, whether it has a URI word, and its width. None if it is no header."""
    if index in link_indices or not any(cells):
        return None
    has_heading, width = _URI_COLUMNS.is_header(cells), sum(map(bool, cells))
    has_word = width > 1 and any(_URI_WORD.search(cell or "") for cell in cells)
    preceding_link_count = sum(link_index < index for link_index in link_indices)
    if has_heading or has_word:  # A title above the header can have a link.
        return (has_heading, has_word, width) if preceding_link_count <= 1 else None
    return (False, False, width) if link_indices and not preceding_link_count else None


def choose_link_column(columns: Mapping[str, Cells]) -> str:
    """Return the name of the column of links. A heading such as `url` decides only among columns with links."""
    names = list(columns)
    counts = {
        name: sum(bool(find_cell_links(cell)) for cell in islice(filter(None, cells), _SAMPLE_CELL_COUNT))
        for name, cells in columns.items()
    }
    headed = [names[index] for index in _URI_COLUMNS.locate(names).values()]
    named = [name for name in names if counts[name] and (name in headed or _URI_WORD.search(name))]
    best = max(named or [*headed, *names], key=counts.__getitem__)
    return next((name for name in headed if 2 * counts[name] >= counts[best]), best)
