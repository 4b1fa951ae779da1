"""Reads the links in the entries of BibTeX and RIS files."""

from collections.abc import Iterator, Mapping, Sequence

import rispy
from bibtexparser.entrypoint import parse_string
from bibtexparser.model import Entry, ParsingFailedBlock, String

from archivesift.links.reading.citations import Citation, to_citations
from archivesift.links.reading.finder import find_cell_links, find_links

_LINK_FIELDS = ("url", "urls", "howpublished", "doi")
"""In order of priority."""
_UNREAD_FIELDS = ("archiveurl", "abstract", "file")


def read_bibtex(source: str) -> Iterator[Citation]:
    """Yield the citations in `source`. Only the first one of each entry has an insertion offset."""
    position = 0
    for block in parse_string(source, parse_stack=[]).blocks:
        raw, location = block.raw or "", f"line {(block.start_line or 0) + 1}"
        if (start := source.find(raw, position)) >= 0:
            position = start + len(raw)
        entry = block.ignore_error_block if isinstance(block, ParsingFailedBlock) else block
        if isinstance(entry, Entry):
            fields: dict[str, list[str]] = {}
            for field in entry.fields:
                value = str(field.value)
                fields.setdefault(field.key.lower(), []).append(value[1:-1] if value[:1] in '{"' else value)
            offset = None if "archiveurl" in fields or start < 0 else start + raw.find(",") + 1
            for index, citation in enumerate(_read_fields(fields, "urldate", f"{location}, entry {entry.key}")):
                yield citation if index else citation._replace(insertion_offset=offset)
        elif isinstance(block, ParsingFailedBlock | String):
            yield from to_citations(raw, list(find_links(raw)), location)


def read_ris(source: str) -> Iterator[Citation]:
    # rispy would drop a last record that has no end tag, and split a URI at each semicolon.
    text = "\n".join([*source.splitlines(), "ER  - "])
    # It also raises `TypeError` for a continuation line after a repeated tag, unless the tag is a list.
    list_tags = list(rispy.TAG_KEY_MAPPING)
    records = rispy.loads(text, list_tags=list_tags, delimiter_tags_mapping={}, skip_unknown_tags=True)
    for number, record in enumerate(records, start=1):
        fields = {name: ["\n".join(value).strip()] for name, value in record.items() if isinstance(value, list)}
        yield from _read_fields(fields, "access_date", f"record {number}")


def _read_fields(fields: Mapping[str, Sequence[str]], date_field: str, location: str) -> Iterator[Citation]:
    """Yield each distinct link in `fields`, starting with those of `_LINK_FIELDS`."""
    date, seen_uris = next(iter(fields.get(date_field, ())), None), set[str]()
    for name in dict.fromkeys((*_LINK_FIELDS, *fields)):
        for value in fields.get(name, ()) if name not in _UNREAD_FIELDS else ():
            matches = find_cell_links(value) if name in _LINK_FIELDS else list(find_links(value, is_wrapped=True))
            for citation in to_citations(value, matches, location):
                if citation.link.uri_r not in seen_uris:
                    seen_uris.add(citation.link.uri_r)
                    yield citation._replace(date=date or citation.date)
